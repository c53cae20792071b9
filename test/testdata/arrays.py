"""NumPy's side of numpy_linux_test.go."""
import io
import itertools
import sys
from pathlib import Path

import numpy as np

TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128".split()


def sample(name):
    n = np.arange(60).reshape(3, 4, 5)
    return (n % 3 == 0 if name == "bool" else n + 0.5j if "complex" in name else n).astype(name)


def write(folder):
    """Writes each type in each format, order and byte order."""
    for i, (name, major, order, end) in enumerate(itertools.product(TYPES, (1, 2, 3), "CF", "<>")):
        with Path(folder, f"{name}-{i}.npy").open("wb") as file:
            array = sample(name).astype(np.dtype(name).newbyteorder(end), order=order)
            np.lib.format.write_array(file, array, version=(major, 0))


def check(folder):
    """Requires that grid has saved the very bytes that NumPy would."""
    for name in TYPES:
        want = io.BytesIO()
        np.save(want, sample(name))
        assert Path(folder, f"{name}.npy").read_bytes() == want.getvalue(), name


def heat(path, n, steps):
    """Repeats the work of examples/stencil."""
    n = int(n)
    cube = np.zeros((n, n, n))
    cube[: n // 2 + 1, : n // 3 + 1, : n // 4 + 1] = 100
    for _ in range(int(steps)):
        cube = sum(np.roll(cube, shift, (0, 1, 2)) for shift in itertools.product((-1, 0, 1), repeat=3)) / 27
    np.testing.assert_allclose(np.load(path), cube, rtol=1e-12)


{"write": write, "check": check, "heat": heat}[sys.argv[1]](*sys.argv[2:])

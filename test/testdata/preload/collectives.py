"""Collectives through mpi4py, which loads MPI late, against plain loops."""
import subprocess
import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size


def given(r):
    return np.arange(1000.0 * size) * (r + 1)


total = sum(given(r) for r in range(size))
out = np.empty_like(total)
world.Allreduce(given(rank), out)
assert (out == total).all()

out = given(rank)
world.Allreduce(MPI.IN_PLACE, out, MPI.MAX)
assert (out == given(size - 1)).all()

world.Alltoall(given(rank), out)
assert (out == np.concatenate([np.split(given(r), size)[rank] for r in range(size)])).all()

# Python objects travel pickled, in blocks of uneven length.
assert world.bcast({"from": rank}, root=1) == {"from": 1}
assert world.allgather("x" * rank) == ["x" * r for r in range(size)]
assert world.allreduce(rank) == sum(range(size))

assert subprocess.check_output(["sh", "-c", "echo child"]) == b"child\n"
world.Barrier()
sys.stdout.write(f"ok {rank} of {size}\n")

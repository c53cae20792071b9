package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// python is Debian's, for which python3-numpy is installed.
const python = "/usr/bin/python3"

func needNumPy(t *testing.T) {
	t.Helper()
	need(t, "NumPy, which scripts/install-mpi.sh installs", python, "-c", "import numpy")
}

func numpy(t *testing.T, args ...string) {
	t.Helper()
	out, err := exec.Command(python, append([]string{filepath.Join("testdata", "arrays.py")}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// reload loads each of NumPy's files of one type, checks its cells, and saves it under another name.
func reload[T comparable](ctx context.Context, c *runtime.Comm, folder, name string, of func(n int) T) error {
	a, err := grid.New[T](ctx, c, []int{3, 4, 5}, grid.Halo(1))
	if err != nil {
		return err
	}
	files, _ := filepath.Glob(filepath.Join(folder, name+"-*.npy"))
	lo, hi := a.Bounds()
	for _, file := range files {
		clear(a.View().Run(0))
		if err := a.Load(ctx, file); err != nil {
			return err
		}
		for n := range 60 {
			i, j, k := n/20, n/5%4, n%5
			if lo[0] <= i && i < hi[0] && lo[1] <= j && j < hi[1] && lo[2] <= k && k < hi[2] && *a.Elem(i, j, k) != of(n) {
				return fmt.Errorf("%s: cell %d is %v", file, n, *a.Elem(i, j, k))
			}
		}
	}
	if len(files) != 12 {
		return fmt.Errorf("NumPy wrote %d files of %s", len(files), name)
	}
	return a.Save(ctx, filepath.Join(folder, name+".npy"))
}

func convert[T int8 | int16 | int32 | int | uint8 | uint16 | uint32 | uint64 | float32 | float64](n int) T {
	return T(n)
}

func TestNumPyAndGridReadEachOthersFiles(t *testing.T) {
	t.Parallel()
	needNumPy(t)
	folder := t.TempDir()
	numpy(t, "write", folder)
	ranktest.Run(t, 4, func(ctx context.Context, c *runtime.Comm) error {
		return errors.Join(
			reload(ctx, c, folder, "bool", func(n int) bool { return n%3 == 0 }),
			reload(ctx, c, folder, "int8", convert[int8]), reload(ctx, c, folder, "uint8", convert[uint8]),
			reload(ctx, c, folder, "int16", convert[int16]), reload(ctx, c, folder, "uint16", convert[uint16]),
			reload(ctx, c, folder, "int32", convert[int32]), reload(ctx, c, folder, "uint32", convert[uint32]),
			reload(ctx, c, folder, "int64", convert[int]), reload(ctx, c, folder, "uint64", convert[uint64]),
			reload(ctx, c, folder, "float16", func(n int) datahandler.Float16 { return datahandler.NewFloat16(float32(n)) }),
			reload(ctx, c, folder, "float32", convert[float32]), reload(ctx, c, folder, "float64", convert[float64]),
			reload(ctx, c, folder, "complex64", func(n int) complex64 { return complex(float32(n), 0.5) }),
			reload(ctx, c, folder, "complex128", func(n int) complex128 { return complex(float64(n), 0.5) }),
		)
	})
	numpy(t, "check", folder)
}

// The stencil starts on processes that share memory, and goes on with all its traffic through MPI.
func TestNumPyAgreesWithTheRestartedStencil(t *testing.T) {
	t.Parallel()
	needNumPy(t)
	folder := t.TempDir()
	stencil := filepath.Join(folder, "stencil")
	build := exec.Command("go", "build", "-o", stencil, "../examples/stencil")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	j := start(t, tuttiRun, 4, stencil, "-n", "14", "-steps", "3", "-dir", folder)
	require.Zero(t, j.wait(), "%s", j)
	j = start(t, openMPI.onlyMPI(), 3, stencil, "-n", "14", "-steps", "6", "-dir", folder)
	require.Zero(t, j.wait(), "%s", j)
	require.Contains(t, j.String(), "from step 3 to 6")
	numpy(t, "heat", filepath.Join(folder, "step-000006.npy"), "14", "6")
}

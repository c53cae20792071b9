package grid_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func saving(path string) func(context.Context, *runtime.Comm, *grid.Array[int32]) error {
	return func(ctx context.Context, _ *runtime.Comm, a *grid.Array[int32]) error { return a.Save(ctx, path) }
}

// A limit on the size of files stands in for a full disk. Only the last rank's chunks pass it.
func TestOneRanksWriteErrorFailsAll(t *testing.T) {
	const chunk = 1 << 20 // the test's own log is a file too, and is shorter than the limit
	path := filepath.Join(t.TempDir(), "a.npy")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o666))
	grid.UseChunks(t, chunk)
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 5 * chunk / 2, Max: usual.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()
	errs, err := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[byte](ctx, c, []int{3, chunk})
		require.NoError(t, err)
		return a.Save(ctx, path)
	})
	require.NoError(t, err)
	for _, err := range errs {
		ranktest.RequireBlame(t, err, syscall.EFBIG, []int{2}, path)
	}
	requireOnly(t, path, []byte("old"))
}

func TestSaveKeepsLinksAndModes(t *testing.T) {
	shape, link, target := []int{5}, filepath.Join(t.TempDir(), "latest.npy"), filepath.Join(t.TempDir(), "a.npy")
	require.NoError(t, os.Symlink(target, link))
	require.Equal(t, make([]error, 2), withArray(t, 2, shape, saving(link)))
	require.NoError(t, os.Chmod(target, 0o440))
	require.Equal(t, make([]error, 2), withArray(t, 2, shape, saving(link)))
	requireOnly(t, target, numbered(shape, false, false))
	info, err := os.Stat(link)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o440), info.Mode())
}

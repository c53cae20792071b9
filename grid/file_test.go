package grid_test

import (
	"context"
	"encoding/binary"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/npy"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// numbered returns the file of an array of int32 in which each cell holds its number.
func numbered(shape []int, fortran, big bool) []byte {
	file := npy.Header{Type: npy.Type{Kind: 'i', Size: 4, BigEndian: big}, Fortran: fortran, Shape: shape}.Encode()
	order := map[bool]binary.AppendByteOrder{false: binary.LittleEndian, true: binary.BigEndian}[big]
	for i, at := 0, make([]int, len(shape)); ; i++ {
		rest := i
		for k := range shape {
			axis := map[bool]int{true: k, false: len(shape) - 1 - k}[fortran]
			at[axis], rest = rest%shape[axis], rest/shape[axis]
		}
		if rest > 0 {
			return file
		}
		file = order.AppendUint32(file, uint32(number(at, shape)))
	}
}

// withArray runs f on a numbered array with a halo, and returns each rank's error.
func withArray(t *testing.T, ranks int, shape []int, f func(context.Context, *runtime.Comm, *grid.Array[int32]) error) []error {
	errs, err := ranktest.Errors(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, shape, grid.Halo(1))
		require.NoError(t, err)
		fill(a, shape, 1)
		return f(ctx, c, a)
	})
	require.NoError(t, err)
	return errs
}

// requireOnly requires that a file has the given contents, and is alone in its folder.
func requireOnly(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, got)
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestRandomArraysAreSavedAndLoaded(t *testing.T) {
	random, path := rand.New(rand.NewPCG(3, 4)), filepath.Join(t.TempDir(), "a.npy")
	for i := range ranktest.Scale(24, 8) {
		shape, ranks := make([]int, 1+random.IntN(4)), 1+random.IntN(9)
		for axis := range shape {
			shape[axis] = 1 + random.IntN(20/len(shape))
		}
		grid.UseChunks(t, 8<<random.IntN(7))
		require.NoError(t, os.WriteFile(path, numbered(shape, i&1 == 1, i&2 == 2), 0o666))
		errs := withArray(t, ranks, shape, func(ctx context.Context, _ *runtime.Comm, a *grid.Array[int32]) error {
			fill(a, shape, -1)
			require.NoError(t, a.Load(ctx, path))
			require.Nil(t, wrong(a, 0, shape, 1), "shape %v on %d ranks", shape, ranks)
			return a.Save(ctx, path)
		})
		require.Equal(t, make([]error, ranks), errs)
		requireOnly(t, path, numbered(shape, false, false))
	}
}

func TestLoadNamesWhatIsWrongAndChangesNothing(t *testing.T) {
	shape, folder := []int{4, 6}, t.TempDir()
	good := numbered(shape, false, false)
	files := map[string][]byte{
		"shape is [6 4], but the array's is [4 6]":               numbered([]int{6, 4}, false, false),
		"type is float32, but the array's is int32":              npy.Header{Type: npy.Type{Kind: 'f', Size: 4}, Shape: shape}.Encode(),
		"truncated: its length is 223 bytes, but its header":     good[:len(good)-1],
		"too long: its length is 225 bytes, but its header call": append(slices.Clone(good), 0),
		"not a .npy file": []byte("1,2,3\n4,5,6\n"),
	}
	withArray(t, 3, shape, func(ctx context.Context, c *runtime.Comm, a *grid.Array[int32]) error {
		path := filepath.Join(folder, "a.npy")
		assert.ErrorIs(t, a.Load(ctx, filepath.Join(folder, "none.npy")), fs.ErrNotExist)
		assert.ErrorContains(t, a.Load(ctx, folder), "not a regular file")
		for _, says := range slices.Sorted(maps.Keys(files)) {
			if c.Rank() == 0 {
				require.NoError(t, os.WriteFile(path, files[says], 0o666))
			}
			ranktest.RequireError(t, a.Load(ctx, path), runtime.ErrArgument, path, says)
		}
		assert.Nil(t, wrong(a, 0, shape, 1))
		return nil
	})
}

func TestAFailedSaveLeavesTheOldFileAndAUsableArray(t *testing.T) {
	shape, folder := []int{4, 6}, t.TempDir()
	path := filepath.Join(folder, "a.npy")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o666))
	errs := withArray(t, 3, shape, func(ctx context.Context, c *runtime.Comm, a *grid.Array[int32]) error {
		assert.ErrorIs(t, a.Save(ctx, filepath.Join(folder, "none", "a.npy")), fs.ErrNotExist)
		assert.ErrorContains(t, a.Save(ctx, folder), "not a regular file")
		assert.ErrorIs(t, a.Save(ctx, path+strings.Repeat("x", c.Rank()%2)), runtime.ErrMismatch)
		ended, cancel := context.WithCancel(ctx)
		defer cancel()
		if c.Rank() == 2 {
			cancel()
		}
		assert.Error(t, a.Save(ended, path))

		pairs, err := grid.New[struct{ x, y float32 }](ctx, c, shape)
		require.NoError(t, err)
		ranktest.RequireError(t, pairs.Save(ctx, path), runtime.ErrArgument, "element type struct")
		if c.Rank() == 0 {
			requireOnly(t, path, []byte("old"))
		}
		return a.Save(ctx, path)
	})
	require.Equal(t, make([]error, 3), errs)
	requireOnly(t, path, numbered(shape, false, false))
}

package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

var described = Description{"int", "struct{ A []float64 }", 1, map[uint64]string{1 << 63: "cells\xff<"}}

// records returns, for each count, that many distinct records of about the given size.
func records(label string, size int, counts ...int) [][]string {
	all := make([][]string, len(counts))
	for rank, count := range counts {
		for i := range count {
			all[rank] = append(all[rank], fmt.Sprint(label, rank, i, strings.Repeat("x", size+i%7)))
		}
	}
	return all
}

func saveOn(ctx context.Context, c *runtime.Comm, dir string, own []string) error {
	return Save(ctx, c, dir, described, len(own), func(buf []byte, i int) ([]byte, error) { return append(buf, own[i]...), nil })
}

func save(t *testing.T, dir string, all [][]string) {
	t.Helper()
	ranktest.Run(t, len(all), func(ctx context.Context, c *runtime.Comm) error { return saveOn(ctx, c, dir, all[c.Rank()]) })
}

func tryLoad(t *testing.T, dir string, ranks int, want Description) ([][]string, []error) {
	t.Helper()
	all := make([][]string, ranks)
	errs, err := ranktest.Errors(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		return Load(ctx, c, dir, want, func(saved *Description, record []byte) error {
			if all[c.Rank()] == nil {
				require.Equal(t, described, *saved)
			}
			all[c.Rank()] = append(all[c.Rank()], string(record))
			return nil
		})
	})
	require.NoError(t, err)
	return all, errs
}

func load(t *testing.T, dir string, ranks int) [][]string {
	t.Helper()
	all, errs := tryLoad(t, dir, ranks, described)
	require.Equal(t, make([]error, ranks), errs)
	return all
}

func TestAnyNumberOfRanksLoads(t *testing.T) {
	for name, saved := range map[string][][]string{
		"uneven":      records("a", 3, 0, 17, 0, 1, 5),
		"many blocks": records("a", blockBytes/5, 23, 0, 2, 11, 1),
		"long":        records("a", 2*blockBytes, 2, 0, 0, 0, 1),
		"empty":       {{"", "a", ""}, nil, {""}, nil, nil},
		"none":        records("a", 0, 0, 0, 0, 0, 0),
	} {
		t.Run(name, func(t *testing.T) {
			dir, all := t.TempDir()+"/new/folder", slices.Concat(saved...)
			save(t, dir, saved)
			require.Equal(t, saved, load(t, dir, 5))
			for _, ranks := range []int{1, 2, 8} {
				loaded := load(t, dir, ranks)
				require.Equal(t, all, slices.Concat(loaded...))
				for _, own := range loaded {
					require.InDelta(t, float64(len(all))/float64(ranks), len(own), 0.99)
				}
			}
		})
	}
}

// requireRefusal requires that every rank's error is the same, and not that of no checkpoint.
func requireRefusal(t *testing.T, errs []error, kind error, says ...string) {
	t.Helper()
	for _, err := range errs {
		ranktest.RequireError(t, err, kind, says...)
		require.EqualError(t, err, errs[0].Error())
		require.NotErrorIs(t, err, fs.ErrNotExist)
	}
}

// files lists what is under dir, with generations' names replaced by "G".
func files(t *testing.T, dir string) (found []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if first, _, _ := strings.Cut(path, "/"); generationName.MatchString(first) {
			path = "G" + path[len(first):]
		}
		found = append(found, path)
		return err
	}))
	slices.Sort(found)
	return found[1:]
}

func currentPart(t *testing.T, dir string, rank int) string {
	m, err := folder(dir).current()
	require.NoError(t, err)
	return folder(dir).part(m.Generation, rank)
}

func TestDamageIsNamed(t *testing.T) {
	edit := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, change(data), 0o666))
		}
	}
	replace := func(old, with string) func(string) error {
		return edit(func(b []byte) []byte { return bytes.Replace(b, []byte(old), []byte(with), 1) })
	}
	halve := edit(func(b []byte) []byte { return b[:len(b)/2] })
	for _, damage := range []struct {
		manifest bool
		do       func(path string) error
		says     string
	}{
		{false, os.Remove, "missing"},
		{false, halve, "truncated"},
		{false, edit(func(b []byte) []byte { return append(b, 0) }), "damaged"},
		{false, replace("xx", "xy"), "checksum of bytes 0 to"},
		{false, edit(func(b []byte) []byte { b[len(b)-1]++; return b }), "checksum"},
		{false, func(path string) error { return os.Rename(filepath.Dir(path)+"/part-2", path) }, "checksum"},
		{true, os.Remove, "missing"},
		{true, halve, "truncated"},
		{true, replace(`"records": 4`, `"records": 3`), "checksum"},
		{true, replace(`"version": 1`, `"version": 2`), "later tutti"},
	} {
		dir := t.TempDir()
		save(t, dir, records("a", 9, 4, 4, 4))
		path := currentPart(t, dir, 1)
		if damage.manifest {
			path = folder(dir).manifest()
		}
		require.NoError(t, damage.do(path))
		_, errs := tryLoad(t, dir, 2, described)
		requireRefusal(t, errs, runtime.ErrArgument, path, damage.says)

		save(t, dir, records("b", 9, 1))
		require.Equal(t, records("b", 9, 1), load(t, dir, 1))
		require.Equal(t, []string{"G", "G/part-0", manifestName}, files(t, dir))
	}
}

func TestNoCheckpointIsErrNotExist(t *testing.T) {
	interrupted := t.TempDir()
	abandon(t, interrupted)
	for _, dir := range []string{t.TempDir(), t.TempDir() + "/none", interrupted} {
		_, errs := tryLoad(t, dir, 3, described)
		for _, err := range errs {
			ranktest.RequireError(t, err, fs.ErrNotExist, "no checkpoint", dir)
		}
	}
}

func TestOtherTypesAndMachinesAreRefused(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, records("a", 0, 1, 1))
	_, errs := tryLoad(t, dir, 3, Description{Index: "string", Element: described.Element, Encoding: 1})
	requireRefusal(t, errs, runtime.ErrMismatch, dir, "index was saved as int, but is now string")
	_, errs = tryLoad(t, dir, 3, Description{Index: "int", Element: "struct{ B int }", Encoding: 1})
	requireRefusal(t, errs, runtime.ErrMismatch, described.Element, "struct{ B int }")
	_, errs = tryLoad(t, dir, 3, Description{Index: "int", Element: described.Element, Encoding: 2})
	requireRefusal(t, errs, runtime.ErrArgument, "in encoding 1", "reads encoding 2")

	m, err := folder(dir).current()
	require.NoError(t, err)
	m.Machine = "16-bit big-endian"
	data, err := m.encode()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(folder(dir).manifest(), data, 0o666))
	_, errs = tryLoad(t, dir, 3, described)
	requireRefusal(t, errs, runtime.ErrArgument, m.Machine, machine())
}

func TestOneRanksErrorIsThatOfAll(t *testing.T) {
	dir, old := t.TempDir(), records("a", 0, 2, 2, 2)
	save(t, dir, old)
	before := files(t, dir)
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		var planted error
		if c.Rank() == 1 {
			planted = fmt.Errorf("planted: %w", syscall.ENOENT)
		}
		err := Save(ctx, c, dir, described, 3, func(buf []byte, _ int) ([]byte, error) { return buf, planted })
		ranktest.RequireBlame(t, err, syscall.ENOENT, []int{1}, "planted")
		err = Load(ctx, c, dir, described, func(*Description, []byte) error { return planted })
		ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{1}, "planted", "part-1")
		require.NotErrorIs(t, err, fs.ErrNotExist)
		return nil
	})
	require.Equal(t, before, files(t, dir))
	require.Equal(t, old, load(t, dir, 3))
}

func TestBadFoldersAreRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o666))
	for _, bad := range []struct {
		dirs []string
		kind error
		says []string
	}{
		{[]string{dir + "/a", dir + "/b"}, runtime.ErrMismatch, []string{dir + "/a", dir + "/b"}},
		{[]string{"", ""}, runtime.ErrArgument, []string{"empty"}},
		{[]string{dir + "/file", dir + "/file/"}, runtime.ErrArgument, []string{dir + "/file"}},
	} {
		for _, call := range []func(context.Context, *runtime.Comm, string) error{
			func(ctx context.Context, c *runtime.Comm, dir string) error { return saveOn(ctx, c, dir, nil) },
			func(ctx context.Context, c *runtime.Comm, dir string) error { return Load(ctx, c, dir, described, nil) },
		} {
			errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error { return call(ctx, c, bad.dirs[c.Rank()]) })
			for _, err := range errs {
				ranktest.RequireError(t, err, bad.kind, bad.says...)
			}
		}
	}
	require.Equal(t, []string{"file"}, files(t, dir))
}

func TestCancelledSaveLeavesTheOldCheckpoint(t *testing.T) {
	dir, old := t.TempDir(), records("a", 0, 2, 2)
	save(t, dir, old)
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return Save(ctx, c, dir, described, math.MaxInt, func(buf []byte, i int) ([]byte, error) {
			require.Less(t, i, blockBytes, "it goes on after the block")
			cancel()
			return buf, nil
		})
	})
	for _, err := range errs {
		require.ErrorIs(t, err, runtime.ErrCancelled)
	}
	require.Equal(t, old, load(t, dir, 2))
}

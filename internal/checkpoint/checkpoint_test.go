package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"strings"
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

package grid_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func refusal[T any](shape []int, opts ...grid.Option) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error {
		_, err := grid.New[T](ctx, c, shape, opts...)
		return err
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for says, main := range map[string]ranktest.Main{
		"has 0 axes":           refusal[int](nil),
		"has 33 axes":          refusal[int](make([]int, 33)),
		"at least one cell":    refusal[int]([]int{3, 0}),
		"of int is too large":  refusal[int]([]int{math.MaxInt, 4}),
		"width -1 is negative": refusal[int]([]int{3}, grid.Halo(-1)),
		"with a halo of":       refusal[int]([]int{3}, grid.Halo(math.MaxInt)),
		"periodic axis 1":      refusal[int]([]int{3}, grid.Periodic(0, 1)),
		"contains pointers":    refusal[string]([]int{3}),
	} {
		errs, err := ranktest.Errors(t, 2, main)
		require.NoError(t, err)
		for _, err := range errs {
			ranktest.RequireError(t, err, runtime.ErrArgument, "grid.New", says)
		}
	}
	require.ErrorIs(t, refusal[int]([]int{3})(t.Context(), nil), runtime.ErrArgument)
}

func TestRanksThatDisagreeAreToldHow(t *testing.T) {
	for says, other := range map[string]ranktest.Main{
		"shape [5 4]": refusal[int32]([]int{5, 4}),
		"float32":     refusal[float32]([]int{4, 5}),
		"Halo(-1)":    refusal[int32]([]int{4, 5}, grid.Halo(-1)),
		"Periodic[1]": refusal[int32]([]int{4, 5}, grid.Periodic(1)),
	} {
		errs, _ := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				return other(ctx, c)
			}
			return refusal[int32]([]int{4, 5})(ctx, c)
		})
		for _, err := range errs {
			ranktest.RequireError(t, err, runtime.ErrMismatch, says, "shape [4 5], Halo(0), Periodic[], int32")
		}
	}
}

func TestElemAndViewShareOneSlice(t *testing.T) {
	ranktest.Run(t, 4, func(ctx context.Context, c *runtime.Comm) error {
		a, err := grid.New[int32](ctx, c, []int{6, 5}, grid.Halo(2))
		require.NoError(t, err)
		lo, hi := a.Bounds()
		rest := a.View().Run(0)
		for at := range within(a, 2) {
			require.Same(t, &rest[0], a.Elem(at...))
			require.Same(t, &rest[0], a.View().Elem(at[0]-lo[0]+2, at[1]-lo[1]+2))
			rest = rest[1:]
		}
		assert.Empty(t, rest)
		assert.Panics(t, func() { a.Elem(lo[0], hi[1]+2) })
		assert.Panics(t, func() { a.Elem(lo[0]+1, lo[1]-3) })
		assert.Panics(t, func() { a.Elem(lo[0]) })

		require.NoError(t, a.Close())
		assert.ErrorIs(t, a.Exchange(ctx), runtime.ErrClosed)
		assert.ErrorIs(t, a.StartExchange(ctx).Wait(), runtime.ErrClosed)
		assert.ErrorIs(t, a.Load(ctx, "any.npy"), runtime.ErrClosed)
		return a.Close()
	})
}

package objgroup_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func TestAReductionThatIsNearlyLikeTheLastIsNotTakenForIt(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		reduce := func(number, n int, op collective.Op, opts ...collective.Option) []int64 {
			a.results = nil
			require.NoError(t, objgroup.Allreduce(ctx, a.Proxy, (*actor).Result, make([]int64, n), term(number, c.Rank(), n), op, opts...))
			require.NoError(t, c.Until(ctx, func() bool { return len(a.results) > 0 }))
			return a.results[0]
		}
		repeat := func() {
			for number := range 3 {
				require.Equal(t, totalOf(number, 2, 2), reduce(number, 2, collective.Sum))
			}
		}
		repeat()
		require.Equal(t, term(7, 1, 2), reduce(7, 2, collective.Max))
		repeat()
		require.Equal(t, totalOf(7, 2, 3), reduce(7, 3, collective.Sum))
		repeat()
		require.Equal(t, term(7, 0, 2), reduce(7, 2, collective.Func(func(left, _ int64) int64 { return left })))
		require.Equal(t, term(7, 1, 2), reduce(7, 2, collective.Func(func(_, right int64) int64 { return right })))
		repeat()
		x := make([]int64, 3)
		ranktest.RequireError(t, objgroup.Allreduce(ctx, a.Proxy, (*actor).Result, x[1:], x[:2], collective.Sum), runtime.ErrArgument, "overlap")
		repeat()
		return nil
	})
}

// A short message may go straight from the ring to its handler, whereas a long one is announced.
func TestAShortMessageDoesNotPassALongOne(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		sizes := []int{1, 2 << 20, 2, 200 << 10, 3, 300, 4}
		var got [][]byte
		a.onBytes = func(_ context.Context, b []byte) error {
			got = append(got, b)
			return nil
		}
		for round := range 5 {
			got = nil
			for i, size := range sizes {
				require.NoError(t, objgroup.Send(ctx, a.Proxy, 1-c.Rank(), (*actor).Bytes, bytes.Repeat([]byte{byte(round + i)}, size)))
			}
			for i, size := range sizes {
				require.NoError(t, c.Until(ctx, func() bool { return len(got) > i }))
				require.Len(t, got[i], size)
			}
			for i, size := range sizes { // the handler has kept them
				require.Equal(t, size, bytes.Count(got[i], []byte{byte(round + i)}))
			}
		}
		return nil
	})
}

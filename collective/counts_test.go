package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/runtime"
)

// unevenCall runs a collective in which rank i sends lengths[i] bytes to each receiver, or
// in ScatterV gets them. The root is 0.
type unevenCall func(ctx context.Context, c *runtime.Comm, lengths []int, opts ...collective.Option) ([]byte, error)

func blockOf(rank, n int) []byte { return slices.Repeat([]byte{byte(rank + 1)}, n) }

func withoutCounts(result []byte, _ []int, err error) ([]byte, error) { return result, err }

var unevenCalls = map[string]unevenCall{
	"AllgatherV": func(ctx context.Context, c *runtime.Comm, lengths []int, opts ...collective.Option) ([]byte, error) {
		return withoutCounts(collective.AllgatherV(ctx, c, nil, blockOf(c.Rank(), lengths[c.Rank()]), opts...))
	},
	"GatherV": func(ctx context.Context, c *runtime.Comm, lengths []int, opts ...collective.Option) ([]byte, error) {
		return withoutCounts(collective.GatherV(ctx, c, nil, blockOf(c.Rank(), lengths[c.Rank()]), 0, opts...))
	},
	"ScatterV": func(ctx context.Context, c *runtime.Comm, lengths []int, opts ...collective.Option) ([]byte, error) {
		var src []byte
		for rank, n := range lengths {
			src = append(src, blockOf(rank, n)...)
		}
		return collective.ScatterV(ctx, c, nil, src, lengths, 0, opts...)
	},
	"AlltoallV": func(ctx context.Context, c *runtime.Comm, lengths []int, opts ...collective.Option) ([]byte, error) {
		n := lengths[c.Rank()]
		return withoutCounts(collective.AlltoallV(ctx, c, nil, blockOf(c.Rank(), n*c.Size()), slices.Repeat([]int{n}, c.Size()), opts...))
	},
}

func TestCountsSpareTheirExchange(t *testing.T) {
	ranktest.Placements(t, 4, func(t *testing.T, run func(ranktest.Main)) {
		for name, call := range unevenCalls {
			run(func(ctx context.Context, c *runtime.Comm) error {
				for _, lengths := range [][]int{{1, 0, 3, 2}, {1, 0, 3, 2}, {5, 300_000, 0, 1 << 20}} {
					start := c.Traffic().Messages
					want, err := call(ctx, c, lengths)
					require.NoError(t, err)
					between := c.Traffic().Messages
					got, err := call(ctx, c, lengths, collective.Counts(lengths))
					require.NoError(t, err)
					requireSame(t, want, got, name)
					require.Equal(t, between-start, 2*(c.Traffic().Messages-between), name)
				}
				return nil
			})
		}
	})
}

func TestWrongCountsNameBothValues(t *testing.T) {
	const frame = transport.MaxPayload // a wrong count may be a whole number of frames off
	for name, call := range unevenCalls {
		for _, n := range [][2]int{{3, 4}, {4, 3}, {0, 1}, {1, 0}, {frame, 2 * frame}, {2 * frame, frame}, {2 << 20, 1}, {1, 2 << 20}} {
			for sender := range 2 { // the root's own block, and another
				lengths, stated := []int{2, 2}, []int{2, 2}
				lengths[sender], stated[sender] = n[0], n[1]
				receiver := 0
				if name == "ScatterV" {
					receiver = sender
				}
				errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
					if c.Rank() == receiver {
						return errorOf(call(ctx, c, lengths, collective.Counts(stated)))
					}
					return errors.Join(errorOf(call(ctx, c, lengths, collective.Counts(lengths))), collective.Barrier(ctx, c))
				})
				for _, err := range errs {
					ranktest.RequireError(t, err, runtime.ErrMismatch, fmt.Sprintf("sends %d elements to rank %d, whose Counts expect %d", n[0], receiver, n[1]))
				}
			}
		}
	}
}

func TestMistakesWithCounts(t *testing.T) {
	ones := []int{1, 1, 1, 1, 1}
	for name, call := range unevenCalls {
		with := func(opts ...collective.Option) ranktest.Main {
			return func(ctx context.Context, c *runtime.Comm) error {
				return errors.Join(errorOf(call(ctx, c, ones, opts...)), collective.Barrier(ctx, c))
			}
		}
		usual := with(collective.Counts(ones))
		requireAllFail(t, with(), usual, runtime.ErrMismatch, "rank 2 called "+name)
		requireAllFail(t, with(collective.Counts(ones), collective.Using(collective.Ring)), usual, runtime.ErrArgument, "needs algorithm direct")
		for says, counts := range map[string][]int{"0 counts for 5 ranks": nil, "from -1 to 1": {1, 1, 1, -1, 1}} {
			wrong := with(collective.Counts(counts))
			requireAllFail(t, wrong, wrong, runtime.ErrArgument, says)
		}
	}
	_, _, err := collective.AlltoallV[int](t.Context(), nil, nil, nil, nil, collective.Counts(nil))
	require.ErrorIs(t, err, runtime.ErrArgument)
}

// BenchmarkCounts times an AlltoallV of 8 bytes for each of 2 ranks.
func BenchmarkCounts(b *testing.B) {
	counts, src, dst := []int{1, 1}, make([]int64, 2), [2][]int64{make([]int64, 2, 16), make([]int64, 2, 16)}
	run := func(opts ...collective.Option) func(*testing.B) {
		return func(b *testing.B) {
			benchmarkRanks(b, 2, func(ctx context.Context, c *runtime.Comm) error {
				_, _, err := collective.AlltoallV(ctx, c, dst[c.Rank()], src, counts, opts...)
				return err
			})
		}
	}
	b.Run("exchanged", run())
	b.Run("known", run(collective.Counts(counts)))
}

package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
	b.Run("changing", func(b *testing.B) {
		var calls [2][16]int
		src := make([]int64, 16)
		benchmarkRanks(b, 2, func(ctx context.Context, c *runtime.Comm) error {
			call := &calls[c.Rank()][0]
			*call++
			_, _, err := collective.AllgatherV(ctx, c, dst[c.Rank()], src[:*call%7])
			return err
		})
	})
	b.Run("known", run(collective.Counts(counts)))
}

// TestCountsThatKeepChanging mixes empty, short and long blocks, so that a call leaves the
// fast path at every one of its steps.
func TestCountsThatKeepChanging(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 11} {
		ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
			run(func(ctx context.Context, c *runtime.Comm) error {
				random := rand.New(rand.NewPCG(1, uint64(ranks)))
				for range 400 / ranks {
					if err := randomUnevenCall(ctx, t, c, random); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

func randomUnevenCall(ctx context.Context, t *testing.T, c *runtime.Comm, random *rand.Rand) (err error) {
	kind, root, self := random.IntN(4), random.IntN(min(c.Size(), 2)), c.Rank()
	lengths := make([]int, c.Size()*c.Size())
	for i := range lengths {
		lengths[i] = random.IntN([]int{1, 4, 4, 90, 90, 700, 12_000}[random.IntN(7)])
	}
	block := func(from, to int) []int32 {
		if kind == 0 { // the same for all
			to = 0
		}
		elements := make([]int32, lengths[from*c.Size()+to])
		for i := range elements {
			elements[i] = int32(from<<24 | to<<16 | i)
		}
		return elements
	}
	var src, want, got []int32
	var sent, due, counts []int
	for peer := range c.Size() {
		src, sent = append(src, block(self, peer)...), append(sent, len(block(self, peer)))
		want, due = append(want, block(peer, self)...), append(due, len(block(peer, self)))
	}
	if kind == 2 {
		due = lengths[root*c.Size():][:c.Size()]
	}
	opts := []collective.Option{collective.Counts(due)}[:random.IntN(2)]
	switch dst := make([]int32, random.IntN(100)); kind {
	case 0:
		got, counts, err = collective.AllgatherV(ctx, c, dst, block(self, 0), opts...)
	case 1:
		if got, counts, err = collective.GatherV(ctx, c, dst, block(self, root), root, opts...); self != root {
			want, due = nil, nil
		}
	case 2:
		got, err = collective.ScatterV(ctx, c, dst, src, sent, root, opts...)
		want, due = block(root, self), nil
	default:
		got, counts, err = collective.AlltoallV(ctx, c, dst, src, sent, opts...)
	}
	if err == nil {
		require.True(t, slices.Equal(want, got), "kind %d on rank %d", kind, self)
		require.Equal(t, due, counts)
	}
	return err
}

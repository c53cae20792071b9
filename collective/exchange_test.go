package collective_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// pattern holds what each rank sends, and what it should get.
type pattern struct{ out, in []map[int][]int32 }

// randomPattern gives each rank up to that many partners, perhaps itself.
func randomPattern(seed uint64, ranks, partners int, lengths ...int) pattern {
	random, p := rand.New(rand.NewPCG(seed, 0)), pattern{}
	for range ranks {
		p.out, p.in = append(p.out, map[int][]int32{}), append(p.in, map[int][]int32{})
	}
	for from := range ranks {
		for _, to := range random.Perm(ranks)[:min(partners, ranks)] {
			block := make([]int32, lengths[random.IntN(len(lengths))])
			for i := range block {
				block[i] = random.Int32()
			}
			p.out[from][to], p.in[to][from] = block, block
		}
	}
	return p
}

func (p pattern) play(ctx context.Context, c *runtime.Comm) error {
	in, err := collective.Exchange(ctx, c, p.out[c.Rank()])
	if err != nil {
		return err
	}
	if !maps.EqualFunc(in, p.in[c.Rank()], slices.Equal) {
		return fmt.Errorf("rank %d got the wrong blocks", c.Rank())
	}
	return nil
}

func TestExchangeDelivers(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 7, 40} {
		patterns := []pattern{randomPattern(1, ranks, 0), randomPattern(2, ranks, 3, 0, 1, 500), randomPattern(3, ranks, ranks, 0, 1, 2)}
		if ranks < 5 {
			patterns = append(patterns, randomPattern(4, ranks, 3, 1, 40_000, ranktest.Scale(600_000, 300_000)))
		}
		ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
			run(func(ctx context.Context, c *runtime.Comm) error {
				for _, p := range slices.Concat(patterns, patterns[1:2]) {
					require.NoError(t, p.play(ctx, c))
				}
				return nil
			})
		})
	}
}

func TestExchangeSharesNoMemory(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		same := []int{c.Rank()}
		in, err := collective.Exchange(ctx, c, map[int][]int{0: same, 1: same, 2: same})
		same[0] = -1
		for _, block := range in {
			_ = append(block, -1)
		}
		require.Equal(t, map[int][]int{0: {0}, 1: {1}, 2: {2}}, in)
		return err
	})
}

func TestExchangeKeepsToItself(t *testing.T) {
	whole, half := randomPattern(1, 6, 2, 3), randomPattern(2, 3, 2, 3)
	ranktest.Run(t, 6, func(ctx context.Context, c *runtime.Comm) error {
		got := make([]int32, 3)
		wildcard, background := runtime.StartRecv(ctx, c, runtime.AnySource, runtime.AnyTag, got), c.Go(ctx, whole.play)
		part, err := c.Split(ctx, c.Rank()%2, -c.Rank())
		require.NoError(t, err)
		require.NoError(t, half.play(ctx, part))
		require.NoError(t, whole.play(ctx, c))
		require.NoError(t, runtime.Send(ctx, c, (c.Rank()+1)%6, 0, []int32{1, 2, 3}))
		require.NoError(t, wildcard.Wait())
		require.Equal(t, []int32{1, 2, 3}, got)
		return background.Wait()
	})
}

func exchangeOf[T any](out map[int][]T) ranktest.Main {
	return func(ctx context.Context, c *runtime.Comm) error { return errorOf(collective.Exchange(ctx, c, out)) }
}

func TestMistakesInExchangeFailEveryRank(t *testing.T) {
	usual := exchangeOf[int32](nil)
	requireAllFail(t, exchangeOf(map[int][]int32{5: {1}}), usual, runtime.ErrArgument, "rank 2", "rank 5 is out of range")
	requireAllFail(t, exchangeOf(map[int][]int32{-1: nil}), usual, runtime.ErrArgument, "rank -1 is out of range")
	requireAllFail(t, exchangeOf[float32](nil), usual, runtime.ErrMismatch, "Exchange(float32)", "Exchange(int32)")
	requireAllFail(t, exchangeOf[string](nil), exchangeOf[string](nil), runtime.ErrArgument, "pointers")
	requireAllFail(t, func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }, usual, runtime.ErrMismatch, "Barrier", "Exchange")
	requireAllFail(t, func(ctx context.Context, c *runtime.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return usual(ctx, c)
	}, usual, runtime.ErrCancelled)
	require.ErrorIs(t, usual(t.Context(), nil), runtime.ErrArgument)
}

// mostMessages returns the most that any rank sends in an exchange with 6 partners.
func mostMessages(t testing.TB, ranks int) int {
	p, sent := randomPattern(1, ranks, 6, 8), make([]int, ranks)
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		before := c.Traffic().Messages
		err := p.play(ctx, c)
		sent[c.Rank()] = int(c.Traffic().Messages - before)
		return err
	})
	return slices.Max(sent)
}

func TestMessagesOfExchangeGrowAsTheLogarithm(t *testing.T) {
	for _, ranks := range []int{64, ranktest.Size(1024, 256, 128)} {
		rounds, most := bits.Len(uint(ranks-1)), mostMessages(t, ranks)
		require.GreaterOrEqual(t, most, 6+rounds)
		require.LessOrEqual(t, most, 6+rounds+1, "%d ranks", ranks)
	}
}

func BenchmarkExchange(b *testing.B) {
	for _, ranks := range []int{2, 64, 256, 1024} {
		b.Run(fmt.Sprint(ranks), func(b *testing.B) {
			most := mostMessages(b, ranks)
			benchmarkRanks(b, ranks, randomPattern(1, ranks, 6, 8).play)
			b.ReportMetric(float64(most), "messages/rank")
		})
	}
}

// benchmarkRanks times a call that all ranks make, after a first that is not timed.
func benchmarkRanks(b *testing.B, ranks int, call ranktest.Main) {
	start, end := ranktest.NewMeeting(ranks), ranktest.NewMeeting(ranks)
	ranktest.Run(b, ranks, func(ctx context.Context, c *runtime.Comm) error {
		err := errors.Join(call(ctx, c), start.Join(ctx, b.ResetTimer))
		for i := 0; i < b.N && err == nil; i++ {
			err = call(ctx, c)
		}
		return errors.Join(err, end.Join(ctx, b.StopTimer))
	})
}

package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	goruntime "runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// scalingCalls are those whose cost to a rank grows with the logarithm of the ranks.
var scalingCalls = []struct {
	name string
	call ranktest.Main
}{
	{"allreduce", func(ctx context.Context, c *runtime.Comm) error {
		x := []int64{1}
		if err := collective.Allreduce(ctx, c, x, x, collective.Sum); err != nil || x[0] == int64(c.Size()) {
			return err
		}
		return fmt.Errorf("the sum of %d ones is %d", c.Size(), x[0])
	}},
	{"epoch", func(ctx context.Context, c *runtime.Comm) error { return c.Epoch(ctx, doNothing) }},
	{"split", func(ctx context.Context, c *runtime.Comm) error {
		half, err := c.Split(ctx, 2*c.Rank()/c.Size(), 0)
		return errors.Join(err, half.Close())
	}},
}

// BenchmarkScale reports the time from the start of Run until all ranks run, that
// of each call until all ranks have made it, and a rank's heap and stack at the start
// and after the calls.
func BenchmarkScale(b *testing.B) {
	const repeats = 5
	for _, ranks := range []int{256, 1024, 4096} {
		b.Run(fmt.Sprint(ranks), func(b *testing.B) {
			totals := map[string]float64{}
			for b.Loop() {
				meeting, before := ranktest.NewMeeting(ranks), ranktest.LiveBytes()
				weigh := func(unit string) { totals[unit] += float64((ranktest.LiveBytes() - before) / ranks) }
				began := time.Now()
				ranktest.Run(b, ranks, func(ctx context.Context, c *runtime.Comm) error {
					require.NoError(b, meeting.Join(ctx, func() {
						totals["start-ms"] += 1000 * time.Since(began).Seconds()
						weigh("start-B/rank")
					}))
					for _, s := range scalingCalls {
						require.NoError(b, s.call(ctx, c)) // the first call makes its plan
						require.NoError(b, meeting.Join(ctx, func() { began = time.Now() }))
						for range repeats {
							require.NoError(b, s.call(ctx, c))
						}
						require.NoError(b, meeting.Join(ctx, func() { totals[s.name+"-ms"] += 1000 * time.Since(began).Seconds() / repeats }))
					}
					return meeting.Join(ctx, func() { weigh("end-B/rank") })
				})
			}
			b.ReportMetric(0, "ns/op")
			for unit, total := range totals {
				b.ReportMetric(total/float64(b.N), unit)
			}
		})
	}
}

// bytesPerRank returns a rank's share of the live bytes once all have called main.
func bytesPerRank(t *testing.T, ranks int, main ranktest.Main) (bytes int) {
	meeting, before := ranktest.NewMeeting(ranks), ranktest.LiveBytes()
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		if err := main(ctx, c); err != nil {
			return err
		}
		return meeting.Join(ctx, func() { bytes = (ranktest.LiveBytes() - before) / ranks })
	})
	t.Logf("%d ranks: %d bytes each", ranks, bytes)
	return bytes
}

func TestARankSpendsLittleOnPeersThatItHasNotTalkedTo(t *testing.T) {
	few, many := 128, ranktest.Size(4096, 1024, 512)
	silent := func(context.Context, *runtime.Comm) error { return nil }
	require.Less(t, (bytesPerRank(t, many, silent)-bytesPerRank(t, few, silent))/(many-few), 256)
}

func TestMemoryPerRankAtMostDoublesWithManyMoreRanks(t *testing.T) {
	work := func(ctx context.Context, c *runtime.Comm) (err error) {
		for _, s := range scalingCalls {
			err = errors.Join(err, s.call(ctx, c))
		}
		return err
	}
	few, many := ranktest.Size(256, 128, 128), ranktest.Size(4096, 1024, 256)
	require.LessOrEqual(t, bytesPerRank(t, many, work), 2*bytesPerRank(t, few, work))
}

func TestMessagesPerRankGrowWithTheLogarithmOfTheRanks(t *testing.T) {
	ranks := ranktest.Size(4096, 256, 128)
	messages := make([]atomic.Int64, len(scalingCalls))
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		for i, s := range scalingCalls {
			before := c.Traffic().Messages
			require.NoError(t, s.call(ctx, c))
			messages[i].Add(c.Traffic().Messages - before)
		}
		return nil
	})
	for i, s := range scalingCalls {
		require.LessOrEqual(t, int(messages[i].Load())/ranks, 4*bits.Len(uint(ranks)), s.name)
	}
}

// Ranks that wait for long ask each other why. Traffic leaves that out, so the
// memory that it takes stands for it.
func TestWaitingForALateRankCausesNoStorm(t *testing.T) {
	ranks := ranktest.Size(4096, 512, 128)
	for _, s := range scalingCalls[:2] {
		t.Run(s.name, func(t *testing.T) {
			var allocated int
			meeting := ranktest.NewMeeting(ranks)
			ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				require.NoError(t, s.call(ctx, c))
				require.NoError(t, meeting.Join(ctx, func() {}))
				if c.Rank() == ranks/3 {
					before := ranktest.AllocatedBytes()
					time.Sleep(500 * time.Millisecond)
					allocated = ranktest.AllocatedBytes() - before
				}
				return s.call(ctx, c)
			})
			t.Logf("%d bytes allocated for each of %d ranks", allocated/ranks, ranks)
			require.Less(t, allocated/ranks, 64*kib)
		})
	}
}

func TestAnAlltoallOfOneElementAPeerNeedsLittleMemory(t *testing.T) {
	ranks := ranktest.Size(1024, 256, 128)
	before := ranktest.LiveBytes()
	peak := peakBytes(func() {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			dst, src := make([]int32, ranks), make([]int32, ranks)
			for peer := range src {
				src[peer] = int32(c.Rank()*ranks + peer)
			}
			require.NoError(t, collective.Alltoall(ctx, c, dst, src))
			for peer, got := range dst {
				if want := int32(peer*ranks + c.Rank()); got != want {
					return fmt.Errorf("got %d from rank %d, want %d", got, peer, want)
				}
			}
			return nil
		})
	})
	t.Logf("%d ranks: %d MiB", ranks, (peak-before)/mib)
	require.Less(t, (peak-before)/ranks, 512*kib)
}

// peakBytes samples the heap, garbage included, and the stacks while f runs.
func peakBytes(f func()) (peak int) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for running := true; running; {
			select {
			case <-stop:
				running = false
			case <-time.After(5 * time.Millisecond):
			}
			var stats goruntime.MemStats
			goruntime.ReadMemStats(&stats)
			peak = max(peak, int(stats.HeapAlloc+stats.StackInuse))
		}
	}()
	defer func() {
		close(stop)
		<-stopped
	}()
	f()
	return
}

package objgroup_test

import (
	"context"
	"errors"
	"flag"
	goruntime "runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

var floodSize = flag.Int("flood", 0, "how many messages to send to the slow handler, instead of a quick number")

func TestAFastSenderCannotExhaustASlowReceiver(t *testing.T) {
	messages := *floodSize
	if messages == 0 {
		messages = ranktest.Scale(1_000_000, 100_000)
	}
	var sent atomic.Int64
	var handled, furthestAhead int64
	var peak uint64
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onBytes = func(context.Context, []byte) error {
			if handled++; handled%10_000 == 1 {
				time.Sleep(5 * time.Millisecond)
				var stats goruntime.MemStats
				goruntime.ReadMemStats(&stats)
				peak, furthestAhead = max(peak, stats.HeapAlloc), max(furthestAhead, sent.Load()-handled)
			}
			return nil
		}
		goruntime.GC()
		// A goroutine that waits beside the handlers is no reason to let more in.
		last := runtime.StartRecv(ctx, c, c.Rank(), 0, []int{})
		last.Done()
		err := c.Epoch(ctx, func(ctx context.Context) (err error) {
			for payload := make([]byte, 64); c.Rank() == 0 && err == nil && sent.Add(1) <= int64(messages); {
				err = objgroup.Send(ctx, a.Proxy, 1, (*actor).Bytes, payload)
			}
			return err
		})
		return errors.Join(err, runtime.Send(ctx, c, c.Rank(), 0, []int{}), last.Wait())
	})
	t.Logf("%d messages: the sender was at most %d ahead, and both ranks' heap peaked at %.1f MiB", messages, furthestAhead, float64(peak)/(1<<20))
	require.EqualValues(t, messages, handled)
	require.Less(t, furthestAhead, int64(20_000))
	require.Less(t, peak, uint64(32<<20))
}

// A flood is several times what a receiver lets a sender get ahead.
const floodMessages, floodBytes = 160, 32 << 10

func (a *actor) flood(ctx context.Context, rank int) (err error) {
	payload := make([]byte, floodBytes)
	for i := 0; i < floodMessages && err == nil; i++ {
		err = objgroup.Send(ctx, a.Proxy, rank, (*actor).Bytes, payload)
	}
	return err
}

func (a *actor) countBytes() *int {
	count := new(int)
	a.onBytes = func(context.Context, []byte) error { *count++; return nil }
	return count
}

func TestHandlersThatAllFloodAtOnceDoNotDeadlock(t *testing.T) {
	patterns := map[string]func(rank, ranks int) []int{
		"a cycle":    func(rank, ranks int) []int { return []int{(rank + 1) % ranks} },
		"a chain":    func(rank, ranks int) []int { return []int{min(rank+1, ranks-1)} },
		"a lasso":    func(rank, ranks int) []int { return []int{max((rank+1)%ranks, 1)} },
		"both ways":  func(rank, ranks int) []int { return []int{(rank + 1) % ranks, (rank + ranks - 1) % ranks} },
		"all to all": func(_, ranks int) []int { return upTo(ranks) },
	}
	for name, targets := range patterns {
		t.Run(name, func(t *testing.T) {
			for _, ranks := range ranktest.Scale([]int{2, 3, 5}, []int{3}) {
				runActors(t, ranks, func(ctx context.Context, c *runtime.Comm, a *actor) error {
					count := a.countBytes()
					a.onNote = func(ctx context.Context, _ int) error {
						for _, rank := range targets(c.Rank(), ranks) {
							require.NoError(t, a.flood(ctx, rank))
						}
						return nil
					}
					require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, c.Rank(), 0) }))
					for sender := range ranks {
						for _, rank := range targets(sender, ranks) {
							if rank == c.Rank() {
								*count -= floodMessages
							}
						}
					}
					require.Zero(t, *count)
					return nil
				})
			}
		})
	}
}

func TestARankBlockedInTheLibraryQueuesAFlood(t *testing.T) {
	barrier := func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }
	for name, meet := range map[string]ranktest.Main{
		"a collective": barrier,
		"Wait":         func(ctx context.Context, c *runtime.Comm) error { return c.Go(ctx, barrier).Wait() },
		"Recv": func(ctx context.Context, c *runtime.Comm) error {
			_, err := runtime.SendRecv(ctx, c, (c.Rank()+1)%3, 0, []int{}, (c.Rank()+2)%3, 0, []int{})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
				count := a.countBytes()
				require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
					if c.Rank() < 2 {
						require.NoError(t, a.flood(ctx, c.Rank()+1))
					}
					return meet(ctx, c)
				}))
				require.Equal(t, min(c.Rank(), 1)*floodMessages, *count)
				return nil
			})
		})
	}
}

func TestAMessageGetsPastLettersThatNobodyReceivesYet(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		letter := make([]byte, 6<<20)
		if c.Rank() == 0 {
			require.NoError(t, runtime.Send(ctx, c, 1, 0, letter))
			return a.note(ctx, 1, 1)
		}
		// Rank 1 is never idle, since it keeps sending to itself.
		arrived := false
		a.onNote = func(ctx context.Context, n int) error {
			if a.notes, arrived = nil, arrived || n == 1; arrived {
				return nil
			}
			return a.note(ctx, 1, 0)
		}
		require.NoError(t, a.note(ctx, 1, 0))
		require.NoError(t, c.Until(ctx, func() bool { return arrived }))
		_, err := runtime.Recv(ctx, c, 0, 0, letter)
		return err
	})
}

func TestHandlersThatFloodThroughAGoroutineDoNotDeadlock(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		count := a.countBytes()
		a.onNote = func(ctx context.Context, _ int) error {
			done := make(chan error)
			go func() { done <- a.flood(ctx, 1-c.Rank()) }()
			return <-done
		}
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, c.Rank(), 0) }))
		require.Equal(t, floodMessages, *count)
		return nil
	})
}

// Of 6 ranks, rank 4 is a child of rank 0's and rank 5 a grandchild.
func TestASlowHandlerHoldsBackBroadcasts(t *testing.T) {
	for _, slow := range []int{4, 5} {
		for _, size := range []int{32 << 10, 1 << 20} {
			var sent atomic.Int64
			message, total := make([]byte, size), int64(ranktest.Scale(128<<20, 96<<20)/size)
			runActors(t, 6, func(ctx context.Context, c *runtime.Comm, a *actor) error {
				handled := int64(0)
				a.onBytes = func(ctx context.Context, _ []byte) error {
					handled++
					if c.Rank() == slow && handled == 1 {
						ranktest.AwaitStall(&sent)
						require.Less(t, sent.Load()*int64(size), int64(64<<20), "bytes ahead of rank %d", slow)
					}
					if c.Rank() == 0 && sent.Add(1) < total {
						return objgroup.Broadcast(ctx, a.Proxy, (*actor).Bytes, message)
					}
					return nil
				}
				require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
					if c.Rank() > 0 {
						return nil
					}
					return objgroup.Broadcast(ctx, a.Proxy, (*actor).Bytes, message)
				}))
				require.Equal(t, total, handled)
				return nil
			})
		}
	}
}

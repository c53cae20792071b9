package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// heldLimit is the most that a rank may hold while no waits form a cycle.
	heldLimit = 64 * mib
)

// stamp marks both ends of a message with a number.
func stamp(message []int32, n int) []int32 {
	message[0], message[len(message)-1] = int32(n), int32(n)
	return message
}

func checkStamp(message []int32, n int) error {
	if first, last := message[0], message[len(message)-1]; first != int32(n) || last != int32(n) {
		return fmt.Errorf("message %d begins with %d and ends with %d", n, first, last)
	}
	return nil
}

// recvStamped receives a message that must fill dst and be marked with n.
func recvStamped(ctx context.Context, c *runtime.Comm, from, tag int, dst []int32, n int) error {
	if _, err := runtime.Recv(ctx, c, from, tag, dst); err != nil {
		return err
	}
	return checkStamp(dst, n)
}

// A loopStep is one turn of a loop on three ranks, of which rank 1 is slow and
// rank 2 fast. all is three times as long as block.
type loopStep func(ctx context.Context, c *runtime.Comm, step int, block, all []int32) error

func gatherStep(ctx context.Context, c *runtime.Comm, step int, block, all []int32) error {
	if err := collective.Gather(ctx, c, all, stamp(block, step), 0); err != nil || c.Rank() != 0 {
		return err
	}
	return checkStamp(all[len(block):], step)
}

func fanInStep(ctx context.Context, c *runtime.Comm, step int, block, _ []int32) error {
	if c.Rank() != 0 {
		return runtime.Send(ctx, c, 0, 0, stamp(block, step))
	}
	return errors.Join(recvStamped(ctx, c, 1, 0, block, step), recvStamped(ctx, c, 2, 0, block, step))
}

// wildcardStep has rank 0 wait for any rank, the one that it holds back included.
// That is no cycle, since the slow rank can end the wait.
func wildcardStep(ctx context.Context, c *runtime.Comm, step int, block, _ []int32) error {
	if c.Rank() != 0 {
		return runtime.Send(ctx, c, 0, c.Rank(), stamp(block, step))
	}
	return errors.Join(recvStamped(ctx, c, runtime.AnySource, 1, block, step), recvStamped(ctx, c, 2, 2, block, step))
}

func pipelineStep(ctx context.Context, c *runtime.Comm, step int, block, _ []int32) error {
	switch c.Rank() {
	case 2:
		return runtime.Send(ctx, c, 0, 0, stamp(block, step))
	case 0:
		return errors.Join(recvStamped(ctx, c, 2, 0, block, step), runtime.Send(ctx, c, 1, 0, block))
	}
	return recvStamped(ctx, c, 0, 0, block, step)
}

func TestARankThatRunsAheadIsHeldBack(t *testing.T) {
	total := ranktest.Size(3000*mib, 128*mib, 96*mib)
	for name, loop := range map[string]struct {
		step  loopStep
		sizes []int
	}{
		"Gather":          {gatherStep, []int{mib, 4 * kib}},
		"sends to a root": {fanInStep, []int{4 * kib, 3 * mib}},
		"AnySource":       {wildcardStep, []int{3 * mib, mib}},
		"a pipeline":      {pipelineStep, []int{mib}},
	} {
		for _, size := range ranktest.Scale(loop.sizes, loop.sizes[:1]) {
			t.Run(fmt.Sprintf("%s/%d KiB", name, size/kib), func(t *testing.T) {
				ranktest.Placements(t, 3, func(t *testing.T, run func(ranktest.Main)) {
					require.LessOrEqual(t, heldBehindASlowRank(run, loop.step, size, total/size), heldLimit)
				})
			})
		}
	}
}

// heldBehindASlowRank returns what all ranks hold once a pause of the slow one has
// stopped the others.
func heldBehindASlowRank(run func(ranktest.Main), step loopStep, size, steps int) (held int) {
	var before int
	var progress atomic.Int64
	ready := ranktest.NewMeeting(3)
	run(func(ctx context.Context, c *runtime.Comm) error {
		block, all := make([]int32, size/4), make([]int32, 3*size/4)
		err := ready.Join(ctx, func() { before = ranktest.LiveBytes() })
		for i := 0; i < steps && err == nil; i++ {
			if c.Rank() == 1 && i == steps/8 {
				ranktest.AwaitStall(&progress)
				held = ranktest.LiveBytes() - before
			}
			err = step(ctx, c, i, block, all)
			progress.Add(1)
		}
		return err
	})
	return held
}

func TestAShortMessagePassesALongOneThatIsNotCopied(t *testing.T) {
	want := ramp(0, ranktest.Size(1024*mib, 128*mib, 48*mib)/4)
	ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
		dst := make([]int32, len(want))
		var before int
		var long *runtime.Request
		ready := ranktest.NewMeeting(2)
		run(func(ctx context.Context, c *runtime.Comm) error {
			require.NoError(t, ready.Join(ctx, func() { before = ranktest.AllocatedBytes() }))
			if c.Rank() == 0 {
				long = runtime.StartSend(ctx, c, 1, 0, want)
				require.NoError(t, runtime.Send(ctx, c, 1, 1, []int{1}))
				time.Sleep(50 * time.Millisecond) // the receiver is idle in the library
				require.NoError(t, runtime.Send(ctx, c, 1, 1, []int{2}))
				require.NoError(t, ready.Join(ctx, func() {}))
				return long.Wait()
			}
			for n := 1; n <= 2; n++ {
				got, _ := recvOne(t, ctx, c, 0, 1)
				require.Equal(t, n, got)
			}
			require.NoError(t, ready.Join(ctx, func() {}))
			select {
			case <-long.Done():
				return errors.New("the long message moved before it had a receive")
			default:
			}
			_, err := runtime.Recv(ctx, c, 0, 0, dst)
			require.Less(t, ranktest.AllocatedBytes()-before, 24*mib)
			return err
		})
		require.True(t, slices.Equal(want, dst))
	})
}

func TestMessagesWithOneTagKeepTheirOrderWhateverTheirLength(t *testing.T) {
	counts := []int{3 * mib, 1, mib / 4, 2, mib/4 + 1, 1, mib, mib, 16 * kib, 3 * mib, 1}
	ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
		run(func(ctx context.Context, c *runtime.Comm) (err error) {
			if c.Rank() == 0 {
				var requests []*runtime.Request
				for i, count := range counts {
					requests = append(requests, runtime.StartSend(ctx, c, 1, 0, stamp(make([]int32, count), i)))
				}
				return errors.Join(runtime.Send(ctx, c, 1, 1, []int{0}), waitAll(requests))
			}
			recvOne(t, ctx, c, 0, 1) // so that every message precedes its receive
			dst := make([]int32, slices.Max(counts))
			for i, count := range counts {
				status, err := runtime.Recv(ctx, c, 0, 0, dst)
				require.NoError(t, err)
				require.Equal(t, count, status.Count)
				require.NoError(t, checkStamp(dst[:count], i))
			}
			return nil
		})
	})
}

func waitAll(requests []*runtime.Request) (err error) {
	for _, r := range requests {
		err = errors.Join(err, r.Wait())
	}
	return err
}

func TestSendsPendingToAbsentRanksDelayNoOther(t *testing.T) {
	const waiter, rounds = 5, 100
	for _, pending := range []struct{ messages, size int }{{1, 16 * mib}, {16, mib}, {256, 64 * kib}} {
		t.Run(fmt.Sprintf("%d of %d KiB", pending.messages, pending.size/kib), func(t *testing.T) {
			ranktest.Placements(t, 6, func(_ *testing.T, run func(ranktest.Main)) {
				served := make(chan struct{})
				run(func(ctx context.Context, c *runtime.Comm) (err error) {
					long, short := make([]int32, pending.size/4), make([]int32, 64*kib/4)
					switch c.Rank() {
					case 0:
						var requests []*runtime.Request
						stamp(long, 7)
						for i := range 4 * pending.messages {
							requests = append(requests, runtime.StartSend(ctx, c, 1+i%4, 0, long))
						}
						for i := 0; i < rounds && err == nil; i++ {
							err = runtime.Send(ctx, c, waiter, 0, stamp(short, i))
						}
						return errors.Join(err, waitAll(requests))
					case waiter:
						defer close(served)
						for i := 0; i < rounds && err == nil; i++ {
							err = recvStamped(ctx, c, 0, 0, short, i)
						}
						return err
					}
					err = ranktest.Await(ctx, served, "the rank that waits has its messages")
					for i := 0; i < pending.messages && err == nil; i++ {
						err = recvStamped(ctx, c, 0, 0, long, 7)
					}
					return err
				})
			})
		})
	}
}

// closeOnRank1 returns a communicator that only rank 0 still has, and after which
// rank 1 has closed some more.
func closeOnRank1(t *testing.T, ctx context.Context, world *runtime.Comm, more int) *runtime.Comm {
	c, err := world.Split(ctx, 0, 0)
	require.NoError(t, err)
	if world.Rank() == 1 {
		require.NoError(t, c.Close())
	}
	for range more {
		later, err := world.Split(ctx, 0, 0)
		require.NoError(t, err)
		require.NoError(t, later.Close())
	}
	require.NoError(t, barrier(ctx, world))
	return c
}

func TestMessagesForAClosedCommunicatorAreLoggedAndFreed(t *testing.T) {
	sizes := slices.Concat([]int{4, 40 * mib}, slices.Repeat([]int{512 * kib}, 80), slices.Repeat([]int{kib}, 5000))
	message := make([]byte, slices.Max(sizes))
	for name, closed := range map[string]struct{ comms, more int }{
		"just closed": {1, 0}, "closed long ago": {1, 600}, "two in turn": {2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
				var logged journal
				defer log.SetOutput(log.Writer())
				log.SetOutput(&logged) // where slog's default logger writes
				var before, after int
				meeting := ranktest.NewMeeting(2)
				run(func(ctx context.Context, world *runtime.Comm) error {
					var comms []*runtime.Comm
					for range closed.comms {
						comms = append(comms, closeOnRank1(t, ctx, world, closed.more))
					}
					require.NoError(t, meeting.Join(ctx, func() { before = ranktest.LiveBytes() }))
					if world.Rank() == 0 {
						for i, size := range sizes {
							require.NoError(t, runtime.Send(ctx, comms[i%len(comms)], 1, 0, message[:size]))
						}
					}
					require.NoError(t, barrier(ctx, world))
					return meeting.Join(ctx, func() { after = ranktest.LiveBytes() })
				})
				require.Less(t, after-before, 16*mib)
				require.Equal(t, closed.comms, strings.Count(logged.String(), "a message was never received"))
			})
		})
	}
}

func TestABurstOfSmallMessagesLeavesLaterSendsAsTheyWere(t *testing.T) {
	allocationsAfter := func(burst int) (allocations float64) {
		ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
			message := make([]int32, 64*kib/4)
			for i := range burst {
				require.NoError(t, runtime.Send(ctx, c, 0, 0, stamp(message[:2], i)))
			}
			for i := range burst {
				require.NoError(t, recvStamped(ctx, c, 0, 0, message[:2], i))
			}
			var err error
			allocations = testing.AllocsPerRun(200, func() {
				err = errors.Join(err, runtime.Send(ctx, c, 0, 0, stamp(message, 1)), recvStamped(ctx, c, 0, 0, message, 1))
			})
			return err
		})
		return allocations
	}
	require.LessOrEqual(t, allocationsAfter(140_000), allocationsAfter(0))
}

func TestASendPastTheQueueLimitFailsByName(t *testing.T) {
	const limit = 32 * mib
	t.Setenv("TUTTI_QUEUE_LIMIT", "32MiB")
	for name, to := range map[string]int{"to oneself": 0, "in a cycle": 1} {
		for _, size := range []int{4 * kib, 2 * mib} {
			t.Run(fmt.Sprintf("%s/%d KiB", name, size/kib), func(t *testing.T) {
				var sent int
				var refusal error
				err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) error {
					for message := make([]byte, size); c.Rank() == 0 && sent < 4*limit; sent += size {
						if refusal = runtime.Send(ctx, c, to, 0, message); refusal != nil {
							return refusal
						}
					}
					return barrier(ctx, c)
				})
				ranktest.RequireError(t, refusal, runtime.ErrArgument, "has reached its limit of", "TUTTI_QUEUE_LIMIT")
				require.ErrorIs(t, err, runtime.ErrArgument)
				require.InDelta(t, limit, sent, limit/2)
			})
		}
	}
}

func TestTheQueueLimitCountsOnlyWhatIsStillHeld(t *testing.T) {
	t.Setenv("TUTTI_QUEUE_LIMIT", "32MiB")
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		message := make([]int32, mib/4)
		for range 3 {
			sent := 0
			for sent < 64 && runtime.Send(ctx, c, 0, 0, stamp(message, sent)) == nil {
				sent++
			}
			require.InDelta(t, 28, sent, 4)
			for i := range sent {
				require.NoError(t, recvStamped(ctx, c, 0, 0, message, i))
			}
		}
		return nil
	})
}

func TestAQueueLimitThatIsNoSizeIsRefused(t *testing.T) {
	t.Setenv("TUTTI_QUEUE_LIMIT", "plenty")
	ranktest.RequireError(t, ranktest.Try(t, 1, barrier), runtime.ErrArgument, "TUTTI_QUEUE_LIMIT", "plenty")
}

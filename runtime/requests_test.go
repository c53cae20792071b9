package runtime_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestABackgroundFunctionMaySendAfterItsRankHasReturned(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, world *runtime.Comm) error {
		if world.Rank() == 2 {
			time.Sleep(100 * time.Millisecond) // while rank 1 says that it has returned
		}
		world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			if err := collective.Barrier(ctx, c); err != nil || c.Rank() != 1 {
				return err
			}
			return runtime.Send(ctx, world, 0, 0, []int{1})
		})
		if world.Rank() == 0 {
			recvOne(t, ctx, world, 1, 0)
		}
		return nil
	})
}

func TestAReceiveFromAnyRankMayAwaitItsOwn(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			time.AfterFunc(100*time.Millisecond, func() { _ = runtime.Send(ctx, c, 0, 0, []int{1}) })
			recvOne(t, ctx, c, runtime.AnySource, 0)
		}
		return nil
	})
}

func TestAReceiveCancelledHalfWayLeavesItsMessage(t *testing.T) {
	const n = 4 << 20
	cancelled := make(chan struct{})
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			// A sender's handler runs under its rank's lock, so this stalls the message.
			return runtime.SendData(ctx, c, 0, 0, stalling{datahandler.Slice[int32](ramp(1, n)), n / 2, cancelled})
		}
		dst := make([]int32, n)
		_, err := runtime.Probe[int32](ctx, c, 1, 0)
		require.NoError(t, err)
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err = runtime.Recv(brief, c, 1, 0, dst)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		close(cancelled)
		clear(dst)
		_, err = runtime.Recv(ctx, c, 1, 0, dst)
		require.True(t, slices.Equal(ramp(1, n), dst))
		return err
	})
}

// stalling withholds one element until it is released.
type stalling struct {
	datahandler.Handler[int32]
	at       int
	released chan struct{}
}

func (s stalling) At(i int) int32 {
	if i == s.at {
		<-s.released
	}
	return s.Handler.At(i)
}

func TestALongForgottenBackgroundFunctionStillExplainsAWait(t *testing.T) {
	forgotten := make(chan struct{})
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		first := c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 0 {
				return nil
			}
			<-forgotten
			return collective.Broadcast(ctx, c, []int{1}, 0)
		})
		if c.Rank() == 0 {
			require.NoError(t, first.Wait())
			for range 600 {
				require.NoError(t, c.Go(ctx, func(context.Context, *runtime.Comm) error { return nil }).Wait())
			}
			close(forgotten)
		}
		return errors.Join(first.Wait(), barrier(ctx, c))
	})
	ranktest.RequireError(t, errs[1], runtime.ErrPeerFailed, "rank 0 returned from its background function")
}

func TestEachOfManyWatchedReceivesLearnsThatItsSenderIsGone(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		const many = 20
		if c.Rank() == 1 {
			recvOne(t, ctx, c, 0, 0)
			for range many {
				require.NoError(t, runtime.Send(ctx, c, 0, 0, []int{}))
			}
		}
		if c.Rank() > 0 {
			return nil
		}
		for range many {
			runtime.StartRecv(ctx, c, 1, 0, []int{}).Done()
		}
		vain := runtime.StartRecv(ctx, c, 2, 0, []int{})
		<-vain.Done()
		ranktest.RequireBlame(t, vain.Wait(), runtime.ErrPeerFailed, []int{2})
		return runtime.Send(ctx, c, 1, 0, []int{1})
	})
}

func TestWhatHasEndedIsNotKept(t *testing.T) {
	const rounds, remembered = 1500, 512 + 8
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		fail := func(context.Context) error { return errPlanted }
		for range rounds {
			runtime.StartSend(ctx, c, 1-c.Rank(), 0, []int{1}) // which nobody waits for
			recvOne(t, ctx, c, 1-c.Rank(), 0)
			require.Error(t, c.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error { return fail(ctx) }).Wait())
			require.Error(t, c.Epoch(ctx, fail))
			require.Error(t, c.LocalEpoch(ctx, fail))
		}
		require.NoError(t, barrier(ctx, c))
		kept := (*engine.Comm)(c).Stats()
		require.LessOrEqual(t, max(kept.Comms, kept.Epochs), remembered, "%+v", kept)
		require.Zero(t, kept.Requests)
		return nil
	})
}

func TestABusyRanksWatchedReceivesLearnThatTheirSenderIsGone(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		var requests []*runtime.Request
		for tag := 0; tag < 12 && c.Rank() == 0; tag++ {
			requests = append(requests, runtime.StartRecv(ctx, c, 1, tag, []int{}))
			requests[tag].Done()
		}
		for _, r := range requests {
			for ended := false; !ended; {
				require.NoError(t, runtime.Send(ctx, c, 0, 99, []int{1}))
				recvOne(t, ctx, c, 0, 99)
				select {
				case <-r.Done():
					ended = true
				case <-time.After(100 * time.Microsecond):
				}
			}
			ranktest.RequireBlame(t, r.Wait(), runtime.ErrPeerFailed, []int{1})
		}
		return nil
	})
}

// One after another, they would outlast the test's deadline.
func TestReceivesLeftAtTheEndFailTogether(t *testing.T) {
	err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		for tag := 0; tag < 5000 && c.Rank() == 0; tag++ {
			runtime.StartRecv(ctx, c, runtime.AnySource, tag, []int{})
		}
		return nil
	}, runtime.WarnAfter(warnAfter))
	ranktest.RequireError(t, err, runtime.ErrPeerFailed, "rank 1 returned")
}

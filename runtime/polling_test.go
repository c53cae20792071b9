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

func spin(r *runtime.Request) error {
	for {
		if done, err := r.Test(); done {
			return err
		}
	}
}

func TestPollingAloneCompletesEveryKindOfRequest(t *testing.T) {
	ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
		run(func(ctx context.Context, c *runtime.Comm) error {
			other, dst := 1-c.Rank(), make([]int32, manyFrames)
			receive := runtime.StartRecv(ctx, c, other, 0, dst)
			done, err := receive.Test()
			require.False(t, done)
			require.NoError(t, errors.Join(err, collective.Barrier(ctx, c)))
			require.NoError(t, spin(runtime.StartSend(ctx, c, other, 0, ramp(c.Rank(), manyFrames))))
			require.NoError(t, spin(receive))
			require.True(t, slices.Equal(ramp(other, manyFrames), dst))
			require.ErrorIs(t, spin(c.Go(ctx, func(context.Context, *runtime.Comm) error { return errPlanted })), errPlanted)
			return nil // and Run has no error left to return
		})
	})
}

func TestPollingFindsARankThatHasReturnedAndBreaksACycle(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		long := make([]byte, 9<<20)
		require.NoError(t, spin(runtime.StartSend(ctx, c, 1-c.Rank(), 0, long)))
		if _, err := runtime.Recv(ctx, c, 1-c.Rank(), 0, long); err != nil || c.Rank() == 1 {
			return err
		}
		ranktest.RequireBlame(t, spin(runtime.StartRecv(ctx, c, 1, 0, long)), runtime.ErrPeerFailed, []int{1}, "rank 1 returned")
		return nil
	})
}

func TestTryProbeNeverWaitsAndLeavesTheMessage(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other := 1 - c.Rank()
		status, ok, err := runtime.TryProbe[int32](c, runtime.AnySource, runtime.AnyTag)
		require.NoError(t, err)
		require.False(t, ok)
		require.NoError(t, errors.Join(collective.Barrier(ctx, c), runtime.Send(ctx, c, other, 4, ramp(0, 3))))
		for !ok {
			status, ok, err = runtime.TryProbe[int32](c, runtime.AnySource, runtime.AnyTag)
			require.NoError(t, err)
		}
		require.Equal(t, runtime.Status{Source: other, Tag: 4, Count: 3}, status)
		_, ok, err = runtime.TryProbe[float64](c, other, 4)
		require.False(t, ok)
		ranktest.RequireError(t, err, runtime.ErrMismatch, "sent int32")
		_, _, err = runtime.TryProbe[int32](c, -1, 4)
		ranktest.RequireError(t, err, runtime.ErrArgument, "TryProbe", "source -1 is out of range")
		_, err = runtime.Recv(ctx, c, other, 4, make([]int32, 3))
		return err
	})
}

func TestAnEmptyPollDoesNotAllocate(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		require.Zero(t, testing.AllocsPerRun(1000, func() {
			_, _, _ = runtime.TryProbe[int](c, 0, 0)
			_, _ = c.Poll(ctx)
		}))
		return nil
	})
}

func TestWaitAnyTakesRequestsInTheOrderInWhichTheyEnd(t *testing.T) {
	_, _, err := onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		for _, tag := range []int{2, 0, 1}[:3*c.Rank()] {
			time.Sleep(time.Second)
			require.NoError(t, runtime.Send(ctx, c, 0, tag, []int{tag}))
		}
		if c.Rank() == 1 {
			return nil
		}
		requests := make([]*runtime.Request, 5)
		for tag := range 3 {
			requests[tag] = runtime.StartRecv(ctx, c, 1, tag, []int{0})
		}
		requests[4] = c.Go(ctx, func(context.Context, *runtime.Comm) error {
			time.Sleep(1500 * time.Millisecond)
			return errPlanted
		})
		for i, want := range []int{2, 4, 0, 1, -1} {
			if i == 2 {
				time.Sleep(time.Minute)
			}
			index, err := runtime.WaitAny(requests...)
			require.Equal(t, want, index)
			require.Equal(t, want == 4, err != nil)
			requests[max(index, 0)] = nil
		}
		return nil
	})
	require.NoError(t, err)
}

func TestWaitAnyOutlastsOneOfItsSenders(t *testing.T) {
	_, _, err := onFakeClock(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			return nil
		} else if c.Rank() == 2 {
			time.Sleep(3 * time.Second)
			return runtime.Send(ctx, c, 0, 0, []int{1})
		}
		never := runtime.StartRecv(ctx, c, 1, 0, []int{0})
		defer never.Cancel()
		index, err := runtime.WaitAny(never, runtime.StartRecv(ctx, c, 2, 0, []int{0}))
		require.Equal(t, 1, index)
		return err
	})
	require.NoError(t, err)
}

func TestWaitAnyEndsInADeadlockAndWithItsJob(t *testing.T) {
	waitAny := func(ctx context.Context, c *runtime.Comm) error {
		_, err := runtime.WaitAny(runtime.StartRecv(ctx, c, 1-c.Rank(), 0, []int{0}), runtime.StartRecv(ctx, c, 1-c.Rank(), 1, []int{0}))
		return err
	}
	_, _, err := onFakeClock(t, 2, waitAny)
	ranktest.RequireError(t, err, runtime.ErrDeadlock, "with tag 0 at runtime/polling_test.go", "with tag 1")
	_, _, err = onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			return waitAny(context.WithoutCancel(ctx), c)
		}
		time.Sleep(time.Second)
		return errPlanted
	})
	require.ErrorIs(t, err, errPlanted)
}

func TestWaitAllWaitsForAllAndJoinsTheirErrors(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		got := []int{0}
		err := runtime.WaitAll(runtime.StartSend(ctx, c, 3, 0, []int{0}), nil, runtime.StartRecv(ctx, c, 0, 0, got),
			c.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error {
				return errors.Join(runtime.Send(ctx, c, 0, 0, []int{7}), errPlanted)
			}))
		require.ErrorIs(t, err, runtime.ErrArgument)
		require.ErrorIs(t, err, errPlanted)
		require.Equal(t, []int{7}, got)
		return runtime.WaitAll()
	})
}

func TestACancelledRequestIsNoErrorOfRuns(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other := 1 - c.Rank()
		waited, forgotten := runtime.StartRecv(ctx, c, other, 0, []int{0}), runtime.StartRecv(ctx, c, runtime.AnySource, 0, []int{0})
		function := c.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error { <-ctx.Done(); return ctx.Err() })
		for _, r := range []*runtime.Request{waited, forgotten, function, runtime.StartSend(ctx, c, 9, 0, []int{0})} {
			r.Cancel()
			r.Cancel()
		}
		ranktest.RequireError(t, waited.Wait(), runtime.ErrCancelled, "StartRecv")
		require.NoError(t, collective.Barrier(ctx, c))
		late := runtime.StartSend(ctx, c, other, 0, []int{5})
		x, _ := recvOne(t, ctx, c, other, 0)
		require.Equal(t, 5, x)
		late.Cancel()
		return late.Wait()
	}, runtime.Logger(discard))
}

func TestARequestOutlastsTheBackgroundFunctionThatStartedIt(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		var inner *runtime.Request
		var own context.Context
		require.NoError(t, c.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error {
			inner, own = runtime.StartRecv(ctx, c, 0, 0, []int{0}), ctx
			return nil
		}).Wait())
		require.NoError(t, own.Err())
		require.NoError(t, errors.Join(runtime.Send(ctx, c, 0, 0, []int{1}), inner.Wait()))
		require.Error(t, own.Err(), "the context is released")
		return nil
	})
}

func TestNoRankDoesNothing(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		chain := []int{runtime.NoRank, 0, 1, 2, runtime.NoRank}
		before, after, got := chain[c.Rank()], chain[c.Rank()+2], []int{-7}
		nothing := runtime.Status{Source: runtime.NoRank, Tag: runtime.AnyTag}
		status, err := runtime.SendRecv(ctx, c, after, 0, []int{c.Rank()}, before, 0, got)
		require.NoError(t, err)
		require.Equal(t, []int{-7, 0, 1}[c.Rank()], got[0])
		require.Equal(t, c.Rank() == 0, status == nothing)
		receive := runtime.StartRecv(ctx, c, runtime.NoRank, 0, got)
		require.Equal(t, nothing, receive.Status())
		text, status, err := runtime.RecvValue[string](ctx, c, runtime.NoRank, 0)
		require.Equal(t, nothing, status)
		require.Empty(t, text)
		return errors.Join(err, receive.Wait(), runtime.Send(ctx, c, runtime.NoRank, 0, got), runtime.StartSend(ctx, c, runtime.NoRank, 0, got).Wait())
	})
}

func TestADuplicateKeepsItsMessagesApartAndIsFreed(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		dup, err := c.Dup(ctx)
		require.NoError(t, err)
		require.Equal(t, [2]int{c.Rank(), 3}, [2]int{dup.Rank(), dup.Size()})
		next := (c.Rank() + 1) % 3
		require.NoError(t, errors.Join(runtime.Send(ctx, dup, next, 0, []int{1}), runtime.Send(ctx, c, next, 0, []int{2})))
		onWorld, _ := recvOne(t, ctx, c, runtime.AnySource, runtime.AnyTag)
		onDup, _ := recvOne(t, ctx, dup, runtime.AnySource, runtime.AnyTag)
		require.Equal(t, [3]int{2, 1, 3}, [3]int{onWorld, onDup, sumOf(t, ctx, dup, 1)})
		require.NoError(t, dup.Close())
		require.Equal(t, 3, sumOf(t, ctx, c, 1))
		require.Zero(t, (*engine.Comm)(c).Stats().Held)
		return nil
	})
}

func TestRecvAppendTakesAMessageOfAnyLength(t *testing.T) {
	lengths := []int{0, 5, manyFrames, 1}
	ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
		run(func(ctx context.Context, c *runtime.Comm) (err error) {
			var got, want []int32
			for tag, n := range lengths {
				if want = append(want, ramp(tag, n)...); c.Rank() == 1 {
					require.NoError(t, runtime.Send(ctx, c, 0, tag, ramp(tag, n)))
					continue
				}
				var status runtime.Status
				got, status, err = runtime.RecvAppend(ctx, c, runtime.AnySource, runtime.AnyTag, got)
				require.Equal(t, runtime.Status{Source: 1, Tag: tag, Count: n}, status)
				require.True(t, slices.Equal(want, got))
			}
			return err
		})
	})
}

func TestAnyValueTravels(t *testing.T) {
	type job struct {
		Name    string
		Weights map[string][]float64
		Err     error
	}
	type other struct{ Name string }
	sent := job{"mesh", map[string][]float64{"a": make([]float64, 500_000), "b": nil}, errPlanted}
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			ranktest.RequireError(t, runtime.SendValue(ctx, c, 0, 0, make(chan int)), runtime.ErrArgument, "cannot be sent")
			return errors.Join(runtime.SendValue(ctx, c, 0, 3, sent), runtime.SendValue(ctx, c, 0, 4, 2.5), runtime.Send(ctx, c, 0, 5, []float64{}))
		}
		status, err := runtime.Probe[job](ctx, c, 1, runtime.AnyTag)
		require.NoError(t, err)
		require.Equal(t, runtime.Status{Source: 1, Tag: 3, Count: 1}, status)
		_, _, err = runtime.RecvValue[other](ctx, c, 1, 3)
		ranktest.RequireError(t, err, runtime.ErrMismatch, "sent runtime_test.job", "expects runtime_test.other")
		got, _, err := runtime.RecvValue[job](ctx, c, 1, 3)
		require.NoError(t, err)
		require.EqualError(t, got.Err, errPlanted.Error())
		got.Err = sent.Err
		require.Equal(t, sent, got)
		x, _, err := runtime.RecvValue[float64](ctx, c, 1, 4)
		require.NoError(t, err)
		require.InDelta(t, 2.5, x, 0)
		_, _, err = runtime.RecvValue[float64](ctx, c, 1, 5)
		ranktest.RequireError(t, err, runtime.ErrMismatch, "sent 0 elements")
		_, err = runtime.Recv(ctx, c, 1, 5, []float64{})
		return err
	})
}

func TestStartedTransfersTakeAnyContainer(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other, src, dst := 1-c.Rank(), ramp(c.Rank(), 400_000), make([]int32, 400_000)
		swapped := func(s []int32) datahandler.Handler[int32] {
			h, err := datahandler.ConcatSlices(s[100:], s[:100])
			require.NoError(t, err)
			return h
		}
		err := runtime.WaitAll(runtime.StartSendData(ctx, c, other, 0, swapped(src)), runtime.StartRecvData(ctx, c, other, 0, swapped(dst)))
		require.True(t, slices.Equal(ramp(other, len(dst)), dst))
		return err
	})
}

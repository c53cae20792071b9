package runtime_test

import (
	"context"
	"errors"
	"maps"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// eachWaitingCall runs a parallel subtest for each of waitingCalls.
func eachWaitingCall(t *testing.T, test func(t *testing.T, name string, call func(context.Context, *runtime.Comm, int) error)) {
	for _, name := range slices.Sorted(maps.Keys(waitingCalls)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name, waitingCalls[name])
		})
	}
}

func TestAFailedRankCancelsAllAndRunReturnsItsError(t *testing.T) {
	for says, fail := range map[string]func() error{
		"planted failure":       func() error { return errPlanted },
		"panic: planted":        func() error { panic(errPlanted) },
		"its goroutine exited":  func() error { goruntime.Goexit(); return nil },
		"nil pointer dereferen": func() error { return errors.New(*(*string)(nil)) },
	} {
		var returned atomic.Int32
		err := ranktest.Try(t, 4, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 2 {
				return fail()
			}
			<-ctx.Done()
			assert.ErrorContains(t, context.Cause(ctx), says)
			time.Sleep(time.Millisecond)
			returned.Add(1)
			return errors.New("a later error")
		})
		require.ErrorContains(t, err, "rank 2: ")
		require.ErrorContains(t, err, says)
		require.NotContains(t, err.Error(), "later")
		require.EqualValues(t, 3, returned.Load())
	}
}

func TestAFailedRankEndsEveryCallWhateverItsContext(t *testing.T) {
	eachWaitingCall(t, func(t *testing.T, name string, call func(context.Context, *runtime.Comm, int) error) {
		errs := make([]error, 3)
		err := ranktest.Try(t, 3, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				time.Sleep(5 * time.Millisecond)
				return errPlanted
			}
			if c.Rank() == 2 {
				ctx = context.Background()
			}
			errs[c.Rank()] = call(ctx, c, 1)
			return errs[c.Rank()]
		})
		require.EqualError(t, err, "rank 1: planted failure")
		for _, err := range []error{errs[0], errs[2]} {
			ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{1}, name, "rank 1 failed")
			require.ErrorIs(t, err, errPlanted)
			require.ErrorIs(t, err, context.Canceled)
		}
	})
}

func TestAPanicInTheBackgroundEndsTheRun(t *testing.T) {
	err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		c.Go(ctx, func(_ context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				panic(errPlanted)
			}
			return nil
		})
		<-ctx.Done()
		return nil
	})
	ranktest.RequireBlame(t, err, errPlanted, []int{1}, "background function failed on rank 1", "failure_test.go")
}

func TestARankThatReturnsGivesThoseWaitingForItAnError(t *testing.T) {
	eachWaitingCall(t, func(t *testing.T, name string, call func(context.Context, *runtime.Comm, int) error) {
		errs, _ := ranktest.Errors(t, 5, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 3 {
				return nil
			}
			return call(ctx, c, 3)
		})
		for _, err := range slices.Delete(errs, 3, 4) {
			ranktest.RequireError(t, err, runtime.ErrPeerFailed, name, "rank 3 returned")
		}
	})
}

func TestAWildcardReceiveFailsOnlyWhenNoSenderIsLeft(t *testing.T) {
	_, _, err := onFakeClock(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		switch c.Rank() {
		case 0:
			recvOne(t, ctx, c, runtime.AnySource, 0)
			_, err := runtime.Recv(ctx, c, runtime.AnySource, 0, []int{0})
			ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{1, 2}, "ranks 1, 2 returned")
			require.ErrorIs(t, err, runtime.ErrDeadlock)
		case 1:
			time.Sleep(time.Minute)
			return runtime.Send(ctx, c, 0, 0, []int{1})
		}
		return nil
	})
	require.NoError(t, err)
}

func TestARankThatClosesGivesThoseWaitingForItAnError(t *testing.T) {
	eachWaitingCall(t, func(t *testing.T, name string, call func(context.Context, *runtime.Comm, int) error) {
		if name == "" {
			return // a rank may close a communicator whose copies are still to come
		}
		errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, world *runtime.Comm) error {
			c, err := world.Split(ctx, 0, 0)
			require.NoError(t, err)
			if c.Rank() == 0 {
				err = call(ctx, c, 1)
			}
			return errors.Join(err, c.Close(), collective.Barrier(ctx, world))
		})
		require.ErrorContains(t, errs[0], "rank 1")
		require.ErrorContains(t, errs[0], name)
	})
}

func TestARankThatClosesFailsACallBeforeTheOneThatItHearsOf(t *testing.T) {
	ahead := make(chan struct{})
	errs, _ := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			<-ahead
			return c.Close()
		}
		// Only rank 2 needs rank 1 in the first call, so rank 0 gets to the second.
		err := collective.Gather(ctx, c, make([]int, 3), []int{1}, 2)
		if c.Rank() == 0 {
			defer close(ahead)
			err = errors.Join(err, collective.Broadcast(ctx, c, []int{1}, 0))
		}
		return err
	})
	require.ErrorContains(t, errs[2], "rank 1")
}

func TestAWaitFindsItsFaultWhileOtherGoroutinesKeepTheRankBusy(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			return nil
		}
		busy, stop := context.WithCancel(ctx)
		var chatter sync.WaitGroup
		chatter.Go(func() {
			for busy.Err() == nil {
				_, _ = runtime.SendRecv(busy, c, 0, 1, []int{0}, 0, 1, []int{0})
				goruntime.Gosched()
			}
		})
		_, err := runtime.Recv(ctx, c, 1, 0, []int{0})
		stop()
		chatter.Wait()
		ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{1})
		return nil
	})
}

func TestADeadlineEndsEveryCallAndNamesTheRankThatSkippedIt(t *testing.T) {
	const ranks, skipper = 6, 4
	for name, call := range waitingCalls {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var waiting sync.WaitGroup
				waiting.Add(ranks - 1)
				errs, _ := ranktest.Errors(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
					if err := collective.Barrier(ctx, c); err != nil || c.Rank() == skipper {
						waiting.Wait()
						return err
					}
					defer waiting.Wait() // a rank that returned would be blamed for that
					defer waiting.Done()
					ctx, cancel := context.WithTimeout(ctx, time.Second)
					defer cancel()
					return call(ctx, c, skipper)
				})
				for _, err := range slices.Delete(errs, skipper, skipper+1) {
					ranktest.RequireBlame(t, err, runtime.ErrCancelled, []int{skipper}, name, "gave up waiting for rank 4")
					require.ErrorIs(t, err, context.DeadlineExceeded)
				}
			})
		})
	}
}

func TestACancelledContextEndsEveryCallAtOnce(t *testing.T) {
	eachWaitingCall(t, func(t *testing.T, name string, call func(context.Context, *runtime.Comm, int) error) {
		for ranks := 1; ranks <= 2; ranks++ {
			errs, _ := ranktest.Errors(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				ctx, cancel := context.WithCancel(ctx)
				cancel()
				return call(ctx, c, 0)
			})
			for _, err := range errs {
				ranktest.RequireError(t, err, context.Canceled, name)
				require.ErrorIs(t, err, runtime.ErrCancelled)
			}
		}
	})
}

func TestCancellingRunsContextEndsIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := runtime.Run(ctx, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			cancel()
		}
		return c.Until(ctx, func() bool { return false })
	}, runtime.Ranks(3))
	require.ErrorIs(t, err, context.Canceled)
}

func TestACollectiveCutShortLeavesItsBuffersAndFailsItsCommunicator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, n := range []int{1, 5000, 1_000_000} {
			gaveUp := make(chan struct{})
			ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
				c, err := world.Split(ctx, 0, 0)
				require.NoError(t, err)
				x := ramp(1, n)
				require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Max))
				if c.Rank() == 0 {
					brief, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
					defer cancel()
					require.ErrorIs(t, collective.Allreduce(brief, c, x, x, collective.Max), context.DeadlineExceeded)
					clear(x)
					close(gaveUp)
				} else {
					<-gaveUp
					if err := collective.Allreduce(ctx, c, x, x, collective.Max); err == nil {
						require.True(t, slices.Equal(ramp(1, n), x), "rank 0 had sent its part")
					}
				}
				require.NoError(t, collective.Barrier(ctx, world))
				require.ErrorIs(t, collective.Allreduce(ctx, c, x, x, collective.Max), runtime.ErrCancelled)
				require.ErrorIs(t, runtime.Send(ctx, c, 0, 0, x), runtime.ErrCancelled)
				require.True(t, c.Rank() == 1 || slices.Max(x) == 0)
				return nil
			})
		}
	})
}

func TestACallAfterRunIsAnError(t *testing.T) {
	for _, outcome := range []error{nil, errPlanted} {
		var world *runtime.Comm
		var kept context.Context
		err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			require.NoError(t, waitingCalls["Allreduce"](ctx, c, 0))
			if c.Rank() == 1 {
				return nil
			}
			world, kept = c, ctx
			return outcome
		})
		require.ErrorIs(t, err, outcome)
		want := map[error]error{nil: runtime.ErrClosed, errPlanted: errPlanted}[outcome]
		for _, ctx := range []context.Context{kept, t.Context()} {
			for name, call := range waitingCalls {
				ranktest.RequireError(t, call(ctx, world, 1), want, name)
			}
			require.ErrorIs(t, runtime.Send(ctx, world, 1, 0, []int{1}), want)
			require.ErrorIs(t, world.Until(ctx, func() bool { return false }), want)
		}
		require.NoError(t, world.Close())
	}
}

func TestAGoroutineLeftInACallIsReleasedWhenRunReturns(t *testing.T) {
	left := make(chan error, 1)
	ranktest.Run(t, 1, func(_ context.Context, c *runtime.Comm) error {
		go func() { left <- waitingCalls["Recv"](context.Background(), c, 0) }()
		return nil
	})
	require.ErrorIs(t, <-left, runtime.ErrClosed)
}

package objgroup_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// Repeat counts its calls in notes, which shows the race detector any two that run at once.
func (a *actor) Repeat(ctx context.Context, n int) ([]byte, error) {
	if err := a.Note(ctx, n); err != nil || n < 0 {
		return nil, errors.Join(err, errPlanted)
	}
	return bytes.Repeat([]byte{byte(n)}, n), nil
}

func (a *actor) repeat(ctx context.Context, rank, n int) ([]byte, error) {
	return objgroup.Call(ctx, a.Proxy, rank, (*actor).Repeat, n)
}

func TestManyGoroutinesCallWhileEpochsComeAndGo(t *testing.T) {
	const ranks, callers, each = 3, 40, 10
	ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
		run(withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			var workers sync.WaitGroup
			for caller := range callers {
				workers.Go(func() {
					for i := range each {
						n := []int{0, 1, 300, 70_000}[(caller+i)%4] + caller
						if caller+i == 0 {
							n = 9 << 20
						}
						reply, err := a.repeat(ctx, caller%ranks, n)
						assert.NoError(t, err)
						assert.Equal(t, n, bytes.Count(reply, []byte{byte(n)}))
					}
				})
			}
			for range 5 {
				require.NoError(t, c.Epoch(ctx, func(context.Context) error { return nil }))
			}
			release := runtime.Hold(ctx)
			go func() { workers.Wait(); release(nil) }()
			return nil
		}))
	})
}

func TestACallsErrorIsTheCallersAlone(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, n int) (err error) {
			if n == 1 {
				_, err = a.repeat(ctx, 0, 0)
			}
			return err
		}
		return c.Epoch(ctx, func(ctx context.Context) error {
			_, err := a.repeat(ctx, 1, -1)
			ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{1}, "actor.Repeat")
			require.ErrorIs(t, err, errPlanted)
			_, err = a.repeat(ctx, 1, 1)
			require.ErrorContains(t, err, "a handler may not")
			_, err = a.repeat(ctx, 2, 0)
			ranktest.RequireError(t, err, runtime.ErrArgument, "out of range")
			return nil
		})
	})
}

func TestCallsEndWithTheirEpochOrContextOrInADeadlock(t *testing.T) {
	for name, test := range map[string]struct {
		callee func(context.Context, *runtime.Comm) error
		limit  time.Duration
		want   error
	}{
		"epoch":    {func(context.Context, *runtime.Comm) error { time.Sleep(time.Second); return errPlanted }, 0, errPlanted},
		"context":  {func(context.Context, *runtime.Comm) error { time.Sleep(2 * time.Second); return nil }, time.Second, context.DeadlineExceeded},
		"deadlock": {func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }, 0, runtime.ErrDeadlock},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				errs := make([]error, 12)
				err := runtime.Run(t.Context(), withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
					return c.Epoch(ctx, func(ctx context.Context) error {
						if c.Rank() == 1 {
							return test.callee(ctx, c)
						}
						if test.limit > 0 {
							var cancel func()
							ctx, cancel = context.WithTimeout(ctx, test.limit)
							defer cancel()
						}
						var workers sync.WaitGroup
						for i := range errs {
							workers.Go(func() { _, errs[i] = a.repeat(ctx, 1, 0) })
						}
						workers.Wait()
						return nil
					})
				}), runtime.Ranks(2), runtime.WarnAfter(10*time.Second))
				require.Equal(t, test.limit > 0, err == nil, "%v", err)
				for _, err := range errs {
					require.ErrorIs(t, err, test.want)
				}
			})
		})
	}
}

func TestAHoldKeepsAnEpochOpenForAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, runtime.Run(t.Context(), withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			var outcome error
			a.onNote = func(ctx context.Context, n int) error {
				if n == 0 {
					return nil
				}
				release := runtime.Hold(ctx)
				go func() {
					<-time.After(3 * time.Second)
					release(errors.Join(a.note(ctx, (c.Rank()+1)%3, n-1), outcome))
					release(errors.New("a second release does nothing"))
				}()
				return nil
			}
			start := func(ctx context.Context) error { return a.note(ctx, c.Rank(), 2) }
			require.NoError(t, c.Epoch(ctx, start))
			require.Equal(t, []int{2, 1, 0}, a.notes)
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return c.LocalEpoch(ctx, start) }))
			require.Len(t, a.notes, 6)
			if c.Rank() == 1 {
				outcome = errPlanted
			}
			require.ErrorIs(t, c.Epoch(ctx, start), errPlanted)
			return collective.Barrier(ctx, c)
		}), runtime.Ranks(3), runtime.WarnAfter(4*time.Second), runtime.Logger(slog.New(slog.DiscardHandler))))
	})
}

func TestAHoldThatComesTooLateFailsTheRun(t *testing.T) {
	require.Panics(t, func() { runtime.Hold(t.Context()) })
	err := ranktest.Try(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		var kept context.Context
		err := c.Epoch(ctx, func(ctx context.Context) error { kept = ctx; return nil })
		runtime.Hold(kept)(nil)
		return err
	})
	ranktest.RequireError(t, err, runtime.ErrClosed, "Hold", "epoch has ended")
}

func TestPollRunsWhatHasArrivedAndNoMore(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, n int) error {
			handled, err := c.Poll(ctx)
			require.Zero(t, handled, "handlers never nest")
			if n > 0 {
				err = errors.Join(err, a.note(ctx, c.Rank(), n-1))
			}
			return err
		}
		require.NoError(t, a.note(ctx, c.Rank(), 2))
		for _, want := range []int{1, 1, 1, 0} {
			handled, err := c.Poll(ctx)
			require.NoError(t, err)
			require.Equal(t, want, handled)
		}
		got := 0
		a.onBytes = func(_ context.Context, b []byte) error { got = len(b); return nil }
		require.NoError(t, collective.Barrier(ctx, c))
		require.NoError(t, objgroup.Send(ctx, a.Proxy, 1-c.Rank(), (*actor).Bytes, make([]byte, 9<<20)))
		for got != 9<<20 {
			_, err := c.Poll(ctx)
			require.NoError(t, err)
		}
		return nil
	})
}

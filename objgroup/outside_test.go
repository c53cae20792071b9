package objgroup_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// These tests fail epochs whose work has reached ranks that are not, or not yet, in them.

func TestAFailureThatComesBackDuringAHandlerReachesItsEpoch(t *testing.T) {
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, _ int) error {
			for c.Rank() == 1 { // until it hears of the failure
				if objgroup.Send(ctx, a.Proxy, 2, (*actor).Bytes, make([]byte, 1<<19)) != nil {
					break
				}
			}
			return nil
		}
		a.onBytes = func(context.Context, []byte) error { return errPlanted }
		if c.Rank() == 0 {
			require.ErrorIs(t, c.LocalEpoch(ctx, func(ctx context.Context) error { return a.note(ctx, 1, 0) }), errPlanted)
		}
		return nil
	})
}

func TestARankRemembersAFailureUntilItEntersTheEpoch(t *testing.T) {
	handling, heard := make(chan struct{}), make(chan struct{})
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, _ int) error {
			close(handling)
			<-heard
			return a.note(ctx, 1, 0) // which rank 1 drops, and acknowledges
		}
		if began := time.Now(); c.Rank() == 1 {
			<-handling
			time.AfterFunc(20*time.Millisecond, func() { close(heard) })
			require.NoError(t, c.Until(ctx, func() bool { return time.Since(began) > 100*time.Millisecond }))
		} else if c.Rank() == 2 {
			require.NoError(t, c.Until(ctx, func() bool { return len(a.notes) > 0 }))
		}
		require.ErrorIs(t, c.Epoch(ctx, func(ctx context.Context) error {
			if c.Rank() > 0 {
				return nil
			}
			require.NoError(t, a.note(ctx, 2, 0))
			<-handling
			return errPlanted
		}), errPlanted)
		return nil
	})
}

func TestAFailedLocalEpochDropsItsOtherMessages(t *testing.T) {
	sent := make(chan struct{})
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(context.Context, int) error { <-sent; return errPlanted }
		if c.Rank() == 0 {
			require.ErrorIs(t, c.LocalEpoch(ctx, func(ctx context.Context) error {
				defer close(sent)
				for i := range 10 {
					require.NoError(t, a.note(ctx, 1, i))
				}
				return nil
			}), errPlanted)
		}
		require.NoError(t, c.Epoch(ctx, nothing))
		require.Len(t, a.notes, c.Rank())
		return nil
	})
}

func TestAFailedLocalEpochStopsWorkAmongOtherRanks(t *testing.T) {
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, n int) error {
			if n == 100 {
				_ = objgroup.Send(ctx, a.Proxy, 0, (*actor).Other, nil)
			}
			return a.note(ctx, 3-c.Rank(), n+1) // for ever
		}
		if c.Rank() == 0 {
			require.ErrorIs(t, c.LocalEpoch(ctx, func(ctx context.Context) error {
				require.NoError(t, a.note(ctx, 1, 0))
				require.NoError(t, c.Until(ctx, func() bool { return len(a.others) > 0 }))
				return errPlanted
			}), errPlanted)
		}
		require.NoError(t, c.Epoch(ctx, nothing))
		require.NoError(t, c.Epoch(ctx, nothing))
		handled, began := len(a.notes), time.Now()
		require.NoError(t, c.Until(ctx, func() bool { return time.Since(began) > 20*time.Millisecond }))
		require.Len(t, a.notes, handled)
		return nil
	})
}

func TestAFailedLocalEpochAbandonsAnotherRanksReduction(t *testing.T) {
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, _ int) error {
			require.NoError(t, a.sum(ctx, 0, 1))
			return objgroup.Send(ctx, a.Proxy, 0, (*actor).Other, nil)
		}
		if c.Rank() == 0 {
			require.ErrorIs(t, c.LocalEpoch(ctx, func(ctx context.Context) error {
				require.NoError(t, a.note(ctx, 1, 0))
				require.NoError(t, c.Until(ctx, func() bool { return len(a.others) > 0 }))
				return errPlanted
			}), errPlanted)
		}
		return nil
	})
}

func TestOnlyTheRankThatSkippedAReduceIsBlamed(t *testing.T) {
	for _, skips := range []int{0, 3} {
		runActors(t, 7, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			err := c.Epoch(ctx, func(ctx context.Context) error {
				if c.Rank() == skips {
					return nil
				}
				return objgroup.Reduce(ctx, a.Proxy, (*actor).Result, make([]int64, 1), []int64{1}, collective.Sum, 0)
			})
			ranktest.RequireBlame(t, err, runtime.ErrMismatch, []int{skips}, "never started")
			return nil
		})
	}
}

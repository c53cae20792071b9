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

func TestAReturnedRankRunsHandlersWhileItsRequestsArePending(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		if c.Rank() == 1 {
			require.NoError(t, c.LocalEpoch(ctx, func(ctx context.Context) error { return a.note(ctx, 0, 0) }))
		}
		c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) })
		return nil
	})
}

func TestAReturnedRanksHandlerMayStillSend(t *testing.T) {
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, _ int) error {
			if c.Rank() == 1 {
				return runtime.Send(ctx, c, 0, 0, []int{7})
			}
			time.Sleep(100 * time.Millisecond) // while rank 1 says that it has returned
			return a.note(ctx, 1, 0)
		}
		if c.Rank() > 0 {
			return nil
		}
		require.NoError(t, a.note(ctx, 2, 0))
		_, err := runtime.Recv(ctx, c, 1, 0, make([]int, 1))
		return err
	})
}

func TestAHandlerMayNotWaitForAReceive(t *testing.T) {
	runActors(t, 1, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		r := runtime.StartRecv(ctx, c, 0, 0, make([]int, 1))
		a.onNote = func(context.Context, int) error { return r.Wait() }
		err := c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, 0, 0) })
		ranktest.RequireError(t, err, runtime.ErrArgument, "Wait", "a handler may not")
		require.NoError(t, runtime.Send(ctx, c, 0, 0, []int{1}))
		return r.Wait()
	})
}

// The receiver's own goroutine is outside the library throughout.
func TestAPendingReceiveOnlyTricklesWindows(t *testing.T) {
	const windows = 15 // of which the reserve and the outbox take 12
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onBytes = func(context.Context, []byte) error { return nil }
		if c.Rank() == 1 {
			<-runtime.StartRecv(ctx, c, 0, 0, []int{}).Done()
			return nil
		}
		began := time.Now()
		for range windows {
			require.NoError(t, objgroup.Send(ctx, a.Proxy, 1, (*actor).Bytes, make([]byte, 1<<20)))
		}
		require.Greater(t, time.Since(began), 200*time.Millisecond, "each of the others waits 100 ms")
		return runtime.Send(ctx, c, 1, 0, []int{})
	})
}

func TestACommunicatorSplitInTheBackgroundServesGroupsLater(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		var sub *runtime.Comm
		require.NoError(t, world.Go(ctx, func(ctx context.Context, c *runtime.Comm) (err error) {
			sub, err = c.Split(ctx, 0, 0)
			return err
		}).Wait())
		return newActor(t, ctx, sub, "late").Destroy(ctx)
	})
}

func TestStatusInAHandlerFailsAPendingReceive(t *testing.T) {
	runActors(t, 1, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		r := runtime.StartRecv(ctx, c, 0, 0, make([]int, 1))
		a.onNote = func(context.Context, int) error { r.Status(); return nil }
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, 0, 0) }))
		ranktest.RequireError(t, r.Wait(), runtime.ErrArgument, "Status", "a handler may not")
		return nil
	})
}

func TestAReturnedRankRunsHandlersWhileAHandlersRequestIsPending(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		if c.Rank() == 0 {
			a.onNote = func(_ context.Context, n int) error {
				if n == 0 {
					runtime.StartRecv(ctx, c, 1, 1, []int{})
				}
				return nil
			}
			runtime.StartRecv(ctx, c, 1, 0, []int{})
			return nil
		}
		for n := range 2 {
			require.NoError(t, c.LocalEpoch(ctx, func(ctx context.Context) error { return a.note(ctx, 0, n) }))
			require.NoError(t, runtime.Send(ctx, c, 0, n, []int{}))
			time.Sleep(20 * time.Millisecond) // for rank 0 to see that request end
		}
		return nil
	})
}

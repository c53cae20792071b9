package objgroup_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// branch has each note above zero cause two more, on random ranks. A note of n
// thus ends in 2^(n+1) - 1 calls, which it counts.
func branch(a *actor, calls *atomic.Int64) {
	random := rand.New(rand.NewPCG(uint64(a.Comm().Rank()), 1))
	a.onNote = func(ctx context.Context, depth int) error {
		calls.Add(1)
		for range min(2*depth, 2) {
			if err := a.note(ctx, random.IntN(a.Comm().Size()), depth-1); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestAnEpochEndsOnlyWhenAllThatItCausedIsHandled(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 8} {
		var calls atomic.Int64
		runActors(t, ranks, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			branch(a, &calls)
			want := 0
			for round := range 40 {
				depth := round % 8
				require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
					if c.Rank() != round%ranks {
						return nil
					}
					return a.note(ctx, 0, depth)
				}))
				want += 2<<depth - 1
				require.EqualValues(t, want, calls.Load())
				require.NoError(t, collective.Barrier(ctx, c))
			}
			return nil
		})
	}
}

func TestAnEpochRunsNoHandlerOfTheNext(t *testing.T) {
	runActors(t, 4, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		for round := range 300 {
			a.notes = nil
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				return objgroup.Broadcast(ctx, a.Proxy, (*actor).Note, round)
			}))
			require.Equal(t, []int{round, round, round, round}, a.notes)
		}
		return nil
	})
}

func TestHandlersRunOnlyWhereTheProgramAsks(t *testing.T) {
	actors := make([]*actor, 3)
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		actors[c.Rank()] = a
		depth := 0
		a.onNote = func(ctx context.Context, n int) error {
			depth++
			defer func() { depth-- }()
			require.Equal(t, 1, depth, "handlers nest")
			if n == 1 {
				return a.note(ctx, c.Rank(), 2)
			}
			return nil
		}
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			require.NoError(t, objgroup.Broadcast(ctx, a.Proxy, (*actor).Note, 1))
			require.NoError(t, collective.Barrier(ctx, c))
			_, err := runtime.SendRecv(ctx, c, (c.Rank()+1)%3, 0, []int{1}, runtime.AnySource, 0, []int{0})
			require.Empty(t, a.notes)
			return err
		}))
		require.ElementsMatch(t, []int{1, 1, 1, 2, 2, 2}, a.notes)

		a.notes = nil
		require.NoError(t, a.note(ctx, (c.Rank()+1)%3, 1))
		require.NoError(t, collective.Barrier(ctx, c))
		require.Empty(t, a.notes)
		return nil
	})
	for _, a := range actors {
		require.Equal(t, []int{1, 2}, a.notes, "Run is the outermost epoch")
	}
}

func TestUntilStopsAsSoonAsItsConditionHolds(t *testing.T) {
	const hops = 1000
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, n int) error {
			if n == hops-1 {
				return nil
			}
			return a.note(ctx, 1-c.Rank(), n+1)
		}
		if c.Rank() == 1 {
			require.NoError(t, a.note(ctx, 0, 0))
		}
		for handled := range hops/2 + 1 {
			require.NoError(t, c.Until(ctx, func() bool { return len(a.notes) >= handled }))
			require.Len(t, a.notes, handled)
		}
		return nil
	})
}

func TestUntilSeesAConditionThatNoHandlerSets(t *testing.T) {
	var set atomic.Bool
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			_, err := runtime.Recv(ctx, c, 1, 0, []int{})
			set.Store(true)
			return err
		}
		return c.Until(ctx, func() bool { return runtime.Send(ctx, c, 0, 0, []int{}) == nil && set.Load() })
	})
}

func TestEpochsNest(t *testing.T) {
	var inner, outer atomic.Int64
	runActors(t, 4, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		b := newActor(t, ctx, c, "outer")
		branch(a, &inner)
		branch(b, &outer)
		require.NoError(t, c.Epoch(ctx, func(outside context.Context) error {
			for round := range 5 {
				require.NoError(t, c.Epoch(outside, func(ctx context.Context) error {
					require.NoError(t, b.note(outside, 0, 6))
					return a.note(ctx, 1, 4)
				}))
				require.EqualValues(t, (round+1)*4*31, inner.Load())
				require.NoError(t, collective.Barrier(ctx, c))
			}
			return nil
		}))
		require.EqualValues(t, 5*4*127, outer.Load())
		return nil
	})
}

func TestAnEpochDoesNotWaitForAnothersMessages(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		stop := false
		a.onNote = func(ctx context.Context, n int) error {
			if a.notes = nil; stop {
				return nil
			}
			return a.note(ctx, n, n) // for ever, on one rank
		}
		require.NoError(t, a.note(ctx, c.Rank(), c.Rank()))
		require.NoError(t, c.Epoch(ctx, nothing))
		stop = true
		return nil
	})
}

func TestALocalEpochFollowsItsMessagesToOtherRanks(t *testing.T) {
	calls := make([]atomic.Int64, 5)
	ranktest.Run(t, len(calls), func(ctx context.Context, c *runtime.Comm) error {
		groups := make([]*actor, c.Size())
		for rank := range groups {
			groups[rank] = newActor(t, ctx, c, "for one rank's epochs")
			branch(groups[rank], &calls[rank])
		}
		for round := range 5 + c.Rank() {
			require.NoError(t, c.LocalEpoch(ctx, func(ctx context.Context) error { return groups[c.Rank()].note(ctx, round%5, 6) }))
			require.EqualValues(t, (round+1)*127, calls[c.Rank()].Load())
		}
		return nil
	})
}

func TestAHandlerOutsideItsEpochMaySendAfterItsRankWasAcknowledged(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		if c.Rank() == 1 {
			a.onNote = func(ctx context.Context, n int) error {
				if n == 2 { // a message that follows the acknowledgement of the first reply
					r := runtime.StartRecv(ctx, c, 0, 0, []int{})
					<-r.Done()
					require.NoError(t, r.Wait())
				}
				return a.note(ctx, 0, n)
			}
			return nil
		}
		require.NoError(t, c.LocalEpoch(ctx, func(ctx context.Context) error {
			return errors.Join(a.note(ctx, 1, 1), a.note(ctx, 1, 2),
				c.Until(ctx, func() bool { return len(a.notes) == 1 }), runtime.Send(ctx, c, 1, 0, []int{}))
		}))
		require.Equal(t, []int{1, 2}, a.notes)
		return nil
	})
}

func TestASubcommunicatorsEpochFollowsItsMessagesOutside(t *testing.T) {
	var calls [2]atomic.Int64
	ranktest.Run(t, 5, func(ctx context.Context, world *runtime.Comm) error {
		groups := []*actor{newActor(t, ctx, world, "even"), newActor(t, ctx, world, "odd")}
		branch(groups[0], &calls[0])
		branch(groups[1], &calls[1])
		parity := world.Rank() % 2
		c, err := world.Split(ctx, parity, 0)
		require.NoError(t, err)
		for round := range 10 {
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return groups[parity].note(ctx, round%5, 5) }))
			require.EqualValues(t, (round+1)*c.Size()*63, calls[parity].Load())
			require.NoError(t, collective.Barrier(ctx, c))
		}
		return nil
	})
}

func TestMessagesThatArriveBeforeTheirEpochHoldItOpen(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		for range 100 {
			// Rank 0 sends the moment that it has the group, which others may not yet.
			a := newActor(t, ctx, c, "fresh")
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				if c.Rank() > 0 {
					return nil
				}
				return objgroup.Broadcast(ctx, a.Proxy, (*actor).Note, 1)
			}))
			require.Equal(t, []int{1}, a.notes)
			require.NoError(t, a.Destroy(ctx))
		}
		return nil
	})
}

func TestTheEpochTravelsInDerivedContexts(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		var kept context.Context
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			kept = context.WithoutCancel(ctx)
			return a.note(kept, 1-c.Rank(), 1)
		}))
		require.Equal(t, []int{1}, a.notes)
		ranktest.RequireError(t, a.note(kept, 0, 2), runtime.ErrClosed, "epoch has ended")
		return nil
	})
}

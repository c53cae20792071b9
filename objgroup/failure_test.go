package objgroup_test

import (
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

var waysToFail = map[string]func() error{
	"an error": func() error { return errPlanted },
	"a panic":  func() error { panic(errPlanted) },
}

func TestAFailedHandlerFailsItsEpochOnAllRanksAndNoLaterOne(t *testing.T) {
	for _, fail := range waysToFail {
		runActors(t, 4, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			a.onNote = func(ctx context.Context, n int) error {
				if c.Rank() == 2 && len(a.notes) == 50 {
					return fail()
				}
				return a.note(ctx, (c.Rank()+1)%4, n) // only the failure ends this
			}
			err := c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, 0, 0) })
			ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{2}, `"actors"`, "actor.Note", "rank 2")
			require.ErrorIs(t, err, errPlanted)

			a.onNote, a.notes = nil, nil
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, 3-c.Rank(), 1) }))
			require.Equal(t, []int{1}, a.notes)
			return nil
		})
	}
}

func TestAHandlerThatFailsOutsideAnyEpochFailsRun(t *testing.T) {
	for _, fail := range waysToFail {
		err := ranktest.Try(t, 3, withActors(t, func(ctx context.Context, _ *runtime.Comm, a *actor) error {
			a.onResult = func(context.Context, []int64) error { return fail() }
			return objgroup.Reduce(ctx, a.Proxy, (*actor).Result, []int64{0}, []int64{1}, collective.Sum, 1)
		}))
		ranktest.RequireBlame(t, err, errPlanted, []int{1}, "tutti: Run: handler actor.Result")
	}
}

func TestAHandlerFarAwayFailsALocalEpoch(t *testing.T) {
	runActors(t, 4, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(ctx context.Context, n int) error {
			if c.Rank() == 3 {
				return errPlanted
			}
			return a.note(ctx, c.Rank()+1, n)
		}
		if c.Rank() == 0 {
			err := c.LocalEpoch(ctx, func(ctx context.Context) error { return a.note(ctx, 1, 0) })
			ranktest.RequireBlame(t, err, errPlanted, []int{3}, "tutti: LocalEpoch: handler actor.Note")
		}
		return nil
	})
}

func TestAnEpochsFunctionFailsItOnAllRanks(t *testing.T) {
	inside := map[string]func(context.Context, *runtime.Comm) error{
		"returned": func(context.Context, *runtime.Comm) error { return nil },
		"in Until": func(ctx context.Context, c *runtime.Comm) error { return c.Until(ctx, func() bool { return false }) },
		"in a collective": func(ctx context.Context, c *runtime.Comm) error {
			return collective.Barrier(ctx, c)
		},
		"in an inner epoch": func(ctx context.Context, c *runtime.Comm) error { return c.Epoch(ctx, nothing) },
	}
	for name, others := range inside {
		t.Run(name, func(t *testing.T) {
			errs, _ := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
				return c.Epoch(ctx, func(ctx context.Context) error {
					if c.Rank() == 1 {
						return errPlanted
					}
					return others(ctx, c)
				})
			})
			require.Same(t, errPlanted, errs[1])
			for _, err := range []error{errs[0], errs[2]} {
				ranktest.RequireBlame(t, err, errPlanted, []int{1}, "rank 1")
			}
		})
	}
}

func TestRanksThatNestEpochsDifferentlyGetAnError(t *testing.T) {
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		return c.Epoch(ctx, func(ctx context.Context) error {
			if c.Rank() == 0 {
				return nil
			}
			return c.Epoch(ctx, nothing)
		})
	})
	for _, err := range errs {
		ranktest.RequireError(t, err, runtime.ErrMismatch, "rank 0 called Epoch", "rank 1 called Epoch(at depth 2)")
	}
}

func TestAHandlerMayNotWaitForOtherRanks(t *testing.T) {
	runActors(t, 2, func(outer context.Context, world *runtime.Comm, a *actor) error {
		sub, err := world.Split(outer, 0, 0)
		require.NoError(t, err)
		a.onNote = func(own context.Context, _ int) error {
			for _, ctx := range []context.Context{own, outer, context.Background()} {
				for _, c := range []*runtime.Comm{world, sub} {
					_, split := c.Split(ctx, 0, 0)
					_, recv := runtime.Recv(ctx, c, 0, 0, []int{0})
					_, made := objgroup.New(ctx, c, "inside", new(actor))
					for _, err := range []error{
						split, recv, made, collective.Barrier(ctx, c), a.Destroy(ctx),
						c.Epoch(ctx, nothing), c.LocalEpoch(ctx, nothing), c.Until(ctx, func() bool { return true }),
					} {
						ranktest.RequireError(t, err, runtime.ErrArgument, "a handler may not")
					}
				}
			}
			return nil
		}
		require.NoError(t, world.Epoch(outer, func(ctx context.Context) error { return a.note(ctx, 0, 0) }))
		require.NoError(t, collective.Barrier(outer, sub))
		return a.note(outer, 1, 0)
	})
}

func TestOtherGoroutinesMayWaitWhileAHandlerRuns(t *testing.T) {
	runActors(t, 1, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		a.onNote = func(context.Context, int) error {
			result := make(chan error)
			go func() {
				_, err := runtime.SendRecv(ctx, c, 0, 0, []int{1}, 0, 0, []int{0})
				result <- err
			}()
			return <-result
		}
		return c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, 0, 0) })
	})
}

func TestABackgroundFunctionMayNotUseGroups(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, world *runtime.Comm, a *actor) error {
		return world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			_, made := objgroup.New(ctx, c, "behind", new(actor))
			for _, err := range []error{made, a.note(ctx, 0, 0), a.sum(ctx, 0, 1), a.Destroy(ctx), c.Epoch(ctx, nothing), world.Epoch(ctx, nothing)} {
				ranktest.RequireError(t, err, runtime.ErrArgument, "started by Go")
			}
			return nil
		}).Wait()
	})
}

func TestGroupsMadeInOppositeOrderAreAnErrorWithBothNames(t *testing.T) {
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		_, err := objgroup.New(ctx, c, []string{"mesh", "particles"}[c.Rank()], new(actor))
		return err
	})
	for _, err := range errs {
		ranktest.RequireBlame(t, err, runtime.ErrMismatch, []int{0, 1}, "objgroup.New", `"mesh"`, `"particles"`)
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, _ *actor) error {
		_, err := objgroup.New[actor](ctx, c, "empty", nil)
		ranktest.RequireError(t, err, runtime.ErrArgument, `"empty" is nil`)
		_, err = objgroup.New(ctx, c, strings.Repeat("x", 1025), new(actor))
		ranktest.RequireError(t, err, runtime.ErrArgument, "the limit is 1024")
		_, err = objgroup.New(ctx, c, "typo", new(actor), objgroup.Requires("Note", "Nose"))
		ranktest.RequireError(t, err, runtime.ErrArgument, "no exported method Nose")
		return newActor(t, ctx, c, "after all that").note(ctx, 0, 1)
	})
}

func TestAMessageToADestroyedGroupIsAnErrorWithItsName(t *testing.T) {
	runActors(t, 2, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		err := c.Epoch(ctx, func(ctx context.Context) error {
			require.NoError(t, a.note(ctx, 1, 0))
			return a.Destroy(ctx)
		})
		ranktest.RequireBlame(t, err, runtime.ErrClosed, []int{1}, `group "actors"`, "destroyed")
		for _, err := range []error{a.note(ctx, 0, 0), a.sum(ctx, 0, 1), a.Destroy(ctx)} {
			ranktest.RequireError(t, err, runtime.ErrClosed, `group "actors" is destroyed`)
		}
		require.Empty(t, a.notes)
		return nil
	})
}

func TestClosingACommunicatorFreesItsGroups(t *testing.T) {
	runActors(t, 3, func(ctx context.Context, world *runtime.Comm, ofWorld *actor) error {
		c, err := world.Dup(ctx)
		require.NoError(t, err)
		a := newActor(t, ctx, c, "orphan")
		require.NoError(t, world.Epoch(ctx, func(ctx context.Context) error { return a.sum(ctx, 0, 2) }))
		require.NoError(t, errors.Join(c.Close(), world.Close()))
		ranktest.RequireError(t, a.note(ctx, 0, 0), runtime.ErrClosed, `"orphan"`, "with its communicator")
		require.NoError(t, a.Destroy(ctx))
		object := weak.Make(a)
		goruntime.GC()
		require.Nil(t, object.Value())
		return ofWorld.note(ctx, 0, 0)
	})
}

func TestAReductionThatSomeRanksNeverStartFailsTheEpoch(t *testing.T) {
	absent := []int{1, 3}
	start := func(ctx context.Context, a *actor, x []int64) error {
		if slices.Contains(absent, a.Comm().Rank()) {
			return nil
		}
		return objgroup.Allreduce(ctx, a.Proxy, (*actor).Result, x, x, collective.Sum, collective.Key(7))
	}
	says := []string{"ranks 1, 3 never started", "actor.Result", `"actors"`, "key 7"}
	runActors(t, 5, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		x := make([]int64, 100_000)
		err := c.Epoch(ctx, func(ctx context.Context) error { return start(ctx, a, x) })
		ranktest.RequireBlame(t, err, runtime.ErrMismatch, absent, says...)
		clear(x) // the race detector sees it if the library still has x
		return c.Epoch(ctx, func(ctx context.Context) error { return a.sum(ctx, 0, 1) })
	})
	err := ranktest.Try(t, 5, withActors(t, func(ctx context.Context, _ *runtime.Comm, a *actor) error {
		return start(ctx, a, []int64{1})
	}))
	ranktest.RequireBlame(t, err, runtime.ErrMismatch, absent, says...)
}

func TestAReductionAwaitedAloneFailsOnceTheOthersHaveReturned(t *testing.T) {
	waits := map[string]actorMain{
		"Until": func(ctx context.Context, c *runtime.Comm, a *actor) error {
			require.NoError(t, a.sum(ctx, 0, 1))
			return c.Until(ctx, func() bool { return len(a.results) > 0 })
		},
		"LocalEpoch": func(ctx context.Context, c *runtime.Comm, a *actor) error {
			return c.LocalEpoch(ctx, func(ctx context.Context) error { return a.sum(ctx, 0, 1) })
		},
	}
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			err := ranktest.Try(t, 2, withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
				if c.Rank() == 1 {
					return nil
				}
				return wait(ctx, c, a)
			}), runtime.WarnAfter(100*time.Millisecond))
			ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{1}, "rank 1 returned", "actor.Result")
		})
	}
}

func TestRanksThatDisagreeOnAReductionFailTheEpoch(t *testing.T) {
	type call struct {
		n, root   int
		op        collective.Op
		algorithm collective.Algorithm
	}
	usual := call{10, 0, collective.Sum, collective.Tree}
	for difference, odd := range map[string]call{
		"length":    {100_000, 0, collective.Sum, collective.Tree},
		"root":      {10, 1, collective.Sum, collective.Tree},
		"op":        {10, 0, collective.Max, collective.Tree},
		"algorithm": {10, 0, collective.Sum, collective.Rabenseifner},
	} {
		for ranks := 2; ranks <= 5; ranks++ {
			runActors(t, ranks, func(ctx context.Context, c *runtime.Comm, a *actor) error {
				own := usual
				if c.Rank() == 1 {
					own = odd
				}
				err := c.Epoch(ctx, func(ctx context.Context) error {
					x := make([]int64, own.n)
					return objgroup.Reduce(ctx, a.Proxy, (*actor).Result, x, x, own.op, own.root, collective.Using(own.algorithm))
				})
				ranktest.RequireError(t, err, runtime.ErrMismatch, "disagree on the "+difference, "rank 1 called", "actor.Result")
				require.Empty(t, a.results)
				return nil
			})
		}
	}
}

func TestABadArgumentToAReductionLeavesNoRankWaiting(t *testing.T) {
	overlapping := func(ctx context.Context, a *actor) {
		x := make([]int64, 3)
		err := objgroup.Allreduce(ctx, a.Proxy, (*actor).Result, x[1:], x[:2], collective.Sum)
		ranktest.RequireError(t, err, runtime.ErrArgument, "overlap")
	}
	runActors(t, 3, func(ctx context.Context, c *runtime.Comm, a *actor) error {
		overlapping(ctx, a) // on all ranks, it does no harm
		time.Sleep(time.Duration(c.Rank()) * 20 * time.Millisecond)
		require.NoError(t, a.sum(ctx, 0, 2))
		require.NoError(t, c.Until(ctx, func() bool { return len(a.results) == 1 }))

		err := c.Epoch(ctx, func(ctx context.Context) error {
			if c.Rank() == 1 {
				overlapping(ctx, a)
			} else {
				require.NoError(t, a.sum(ctx, 0, 2))
			}
			return c.Until(ctx, func() bool { return len(a.results) == 2 })
		})
		ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{1}, "overlap")
		return nil
	})
}

func TestCancellationEndsEveryWaitOfAGroup(t *testing.T) {
	waits := map[string]actorMain{
		"objgroup.New": func(ctx context.Context, c *runtime.Comm, _ *actor) error {
			_, err := objgroup.New(ctx, c, "second", new(actor))
			return err
		},
		"objgroup.Destroy": func(ctx context.Context, _ *runtime.Comm, a *actor) error { return a.Destroy(ctx) },
		"objgroup.Send": func(ctx context.Context, _ *runtime.Comm, a *actor) (err error) {
			for err == nil {
				err = objgroup.Send(ctx, a.Proxy, 2, (*actor).Other, make([]int64, 1<<15))
			}
			return err
		},
		"LocalEpoch": func(ctx context.Context, c *runtime.Comm, a *actor) error {
			return c.LocalEpoch(ctx, func(ctx context.Context) error { return a.note(ctx, 2, 0) })
		},
	}
	giveUp := func(wait func(context.Context, *runtime.Comm, *actor) error, patience time.Duration) error {
		ended := make(chan struct{})
		errs, _ := ranktest.Errors(t, 4, withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			if c.Rank() > 0 {
				<-ended
				return nil
			}
			defer close(ended)
			brief, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return wait(brief, c, a)
		}))
		require.ErrorIs(t, errs[0], context.DeadlineExceeded)
		return errs[0]
	}
	for name, wait := range waits {
		err := giveUp(wait, 50*time.Millisecond)
		if !strings.Contains(err.Error(), "waiting") { // on a busy machine, the wait had not begun
			err = giveUp(wait, 5*time.Second)
		}
		ranktest.RequireError(t, err, runtime.ErrCancelled, name, "gave up waiting for rank")
		if name == "objgroup.Send" || name == "LocalEpoch" {
			ranktest.RequireBlame(t, err, runtime.ErrCancelled, []int{2})
		}
	}
}

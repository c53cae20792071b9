package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

const warnAfter = 100 * time.Millisecond

// onFakeClock runs main without a deadline, and returns Run's error, its log and its duration.
func onFakeClock(t *testing.T, ranks int, main ranktest.Main) (log string, took time.Duration, err error) {
	t.Helper()
	var text strings.Builder
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		hang, began := time.AfterFunc(10*time.Minute, cancel), time.Now()
		err = runtime.Run(ctx, main, runtime.Ranks(ranks), runtime.WarnAfter(warnAfter), runtime.Logger(slog.New(slog.NewTextHandler(&text, nil))))
		took = time.Since(began)
		require.True(t, hang.Stop(), "the ranks hung: %v\n%s", err, &text)
	})
	return text.String(), took, err
}

// errand is an object whose handler does what a test says.
type errand struct{ do func(context.Context) error }

func (e *errand) Do(ctx context.Context, _ int) error { return e.do(ctx) }

func (e *errand) Summed(context.Context, []int) error { return e.do(context.Background()) }

// withErrand gives f the means to have a rank's handler call do.
func withErrand(ctx context.Context, c *runtime.Comm, do func(context.Context) error, f func(ask func(context.Context, int) error) error) error {
	p, err := objgroup.New(ctx, c, "errands", &errand{do})
	if err != nil {
		return err
	}
	return f(func(ctx context.Context, rank int) error { return objgroup.Send(ctx, p, rank, (*errand).Do, 0) })
}

func recv(ctx context.Context, c *runtime.Comm, from, tag int) error {
	_, err := runtime.Recv(ctx, c, from, tag, []int{0})
	return err
}

func twoCommunicators(ctx context.Context, c *runtime.Comm, f func(both [2]*runtime.Comm) error) error {
	other, err := c.Split(ctx, 0, 0)
	if err != nil {
		return err
	}
	return f([2]*runtime.Comm{c, other})
}

// deadlocks are between two ranks.
var deadlocks = map[string]struct {
	main ranktest.Main
	says []string
}{
	"Recv against Recv": {func(ctx context.Context, c *runtime.Comm) error { return recv(ctx, c, 1-c.Rank(), 7) },
		[]string{"rank 0 waits in Recv on world for rank 1 with tag 7 at runtime/deadlock_test.go:", "rank 1 waits in Recv on world for rank 0"}},
	"from any rank": {func(ctx context.Context, c *runtime.Comm) error {
		return recv(ctx, c, runtime.AnySource, runtime.AnyTag)
	},
		[]string{"for any rank with tag AnyTag"}},
	"the wrong tag": {func(ctx context.Context, c *runtime.Comm) error {
		return errors.Join(runtime.Send(ctx, c, 1-c.Rank(), 5, []int{1}), recv(ctx, c, 1-c.Rank(), 6))
	}, []string{"with tag 6", "(unreceived: tag 5 from rank 1)"}},
	"the wrong tag on a long message": {func(ctx context.Context, c *runtime.Comm) error {
		runtime.StartSend(ctx, c, 1-c.Rank(), 5, make([]byte, 9<<20))
		return recv(ctx, c, 1-c.Rank(), 6)
	}, []string{"(unreceived: tag 5 from rank 0)"}},
	"the wrong communicator": {func(ctx context.Context, c *runtime.Comm) error {
		return twoCommunicators(ctx, c, func(both [2]*runtime.Comm) error {
			return errors.Join(runtime.Send(ctx, both[1], 1-c.Rank(), 5, []int{1}), recv(ctx, c, 1-c.Rank(), 5))
		})
	}, []string{"(unreceived: tag 5 from rank 0 on world.Split(0))"}},
	"Recv against Barrier": {func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			return recv(ctx, c, 1, 0)
		}
		return collective.Barrier(ctx, c)
	}, []string{"rank 1 waits in Barrier on world for rank 0 at runtime/deadlock_test.go:"}},
	"opposite orders": {func(ctx context.Context, c *runtime.Comm) error {
		return twoCommunicators(ctx, c, func(both [2]*runtime.Comm) error { return collective.Barrier(ctx, both[c.Rank()]) })
	}, []string{"Barrier on world for rank 1", "Barrier on world.Split(0) for rank 0"}},
	"requests": {func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			return runtime.StartRecv(ctx, c, 1, 0, []int{0}).Wait()
		}
		return c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }).Wait()
	}, []string{"StartRecv on world for rank 1 with tag 0 at runtime/deadlock_test.go:", "Barrier on world.Go#1"}},
	"through a WaitGroup": {func(ctx context.Context, c *runtime.Comm) (err error) {
		var workers sync.WaitGroup
		workers.Go(func() { err = recv(ctx, c, 1-c.Rank(), 0) })
		workers.Wait()
		return err
	}, nil},
	"LocalEpoch against Barrier": {func(ctx context.Context, c *runtime.Comm) error {
		return withErrand(ctx, c, func(context.Context) error { return nil }, func(ask func(context.Context, int) error) error {
			if c.Rank() == 1 {
				return collective.Barrier(ctx, c)
			}
			return c.LocalEpoch(ctx, func(ctx context.Context) error { return ask(ctx, 1) })
		})
	}, []string{"rank 0 waits in LocalEpoch on world for rank 1 at runtime/deadlock_test.go:"}},
	"a handler waits for a goroutine's collective": {func(ctx context.Context, c *runtime.Comm) error {
		return twoCommunicators(ctx, c, func(both [2]*runtime.Comm) error {
			return withErrand(ctx, c, func(ctx context.Context) error {
				done := make(chan error)
				go func() { done <- collective.Barrier(ctx, both[1]) }()
				return <-done
			}, func(ask func(context.Context, int) error) error {
				return c.Epoch(ctx, func(ctx context.Context) error { return ask(ctx, 0) })
			})
		})
	}, []string{"rank 0 waits in Barrier on world.Split(0)", "rank 1 waits in Epoch on world for rank 0"}},
}

func TestADeadlockIsAnErrorByWarnAfter(t *testing.T) {
	for name, d := range deadlocks {
		t.Run(name, func(t *testing.T) {
			var errs [2]error
			_, took, err := onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				errs[c.Rank()] = d.main(ctx, c)
				return errs[c.Rank()]
			})
			ranktest.RequireError(t, err, runtime.ErrDeadlock, append(d.says, "deadlock of ranks 0, 1")...)
			require.ErrorIs(t, errs[0], runtime.ErrDeadlock)
			require.ErrorIs(t, errs[1], runtime.ErrDeadlock)
			require.LessOrEqual(t, took, warnAfter)
		})
	}
}

func TestAWaitForARankThatHasReturnedNamesWhatItSent(t *testing.T) {
	_, _, err := onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			return runtime.Send(ctx, c, 0, 5, []int{1})
		}
		return recv(ctx, c, 1, 6)
	})
	ranktest.RequireError(t, err, runtime.ErrDeadlock, "rank 1 returned", "with tag 6 at runtime/deadlock_test.go:", "(unreceived: tag 5 from rank 1)")
}

func TestRanksThatOnlyPollAreInNoCycle(t *testing.T) {
	log, _, err := onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		listener := runtime.StartRecv(ctx, c, runtime.AnySource, 0, []int{0})
		defer listener.Cancel()
		for range 1000 {
			time.Sleep(time.Millisecond)
			if done, err := listener.Test(); done {
				return err
			}
		}
		return nil
	})
	require.NoError(t, err)
	require.NotContains(t, log, "wait for each other")
}

func TestOnlyTheRanksOfADeadlockFailWhileOthersWaitOrCompute(t *testing.T) {
	_, _, err := onFakeClock(t, 5, func(ctx context.Context, c *runtime.Comm) error {
		switch c.Rank() {
		case 1, 3:
			began := time.Now()
			ranktest.RequireBlame(t, recv(ctx, c, 4-c.Rank(), 0), runtime.ErrDeadlock, []int{1, 3})
			require.LessOrEqual(t, time.Since(began), warnAfter)
			return runtime.Send(ctx, c, c.Rank()-1, 0, []int{1})
		case 0, 2:
			return recv(ctx, c, c.Rank()+1, 0)
		}
		time.Sleep(time.Minute)
		return nil
	})
	require.NoError(t, err)
}

func TestALargeDeadlockTakesFewQuestions(t *testing.T) {
	ranks := ranktest.Size(4096, 256, 64)
	for name, from := range map[string]func(int) int{
		"ring": func(rank int) int { return (rank + 1) % ranks }, "any": func(int) int { return runtime.AnySource },
	} {
		t.Run(name, func(t *testing.T) {
			before := ranktest.AllocatedBytes()
			_, _, err := onFakeClock(t, ranks, func(ctx context.Context, c *runtime.Comm) error { return recv(ctx, c, from(c.Rank()), 0) })
			ranktest.RequireError(t, err, runtime.ErrDeadlock, fmt.Sprintf("and so on for %d more", ranks-16))
			require.Less(t, (ranktest.AllocatedBytes()-before)/ranks, 4<<20, "bytes a rank")
		})
	}
}

func TestACycleInDoubtIsLoggedAndGoesOn(t *testing.T) {
	for doubt, wait := range map[string]func(context.Context, *runtime.Comm) error{
		"has a deadline": func(ctx context.Context, c *runtime.Comm) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			require.ErrorIs(t, recv(ctx, c, 1, 0), context.DeadlineExceeded)
			return nil
		},
		"has a goroutine that could still act, at runtime/deadlock_test.go:": func(ctx context.Context, c *runtime.Comm) error {
			go func() {
				<-time.After(time.Second)
				_ = runtime.Send(ctx, c, 0, 0, []int{1})
			}()
			return recv(ctx, c, runtime.AnySource, 0)
		},
		"is in Until": func(ctx context.Context, c *runtime.Comm) error {
			began := time.Now()
			return c.Until(ctx, func() bool { return time.Since(began) > time.Second })
		},
	} {
		log, _, err := onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				return recv(ctx, c, 0, 3)
			}
			return errors.Join(wait(ctx, c), runtime.Send(ctx, c, 1, 3, []int{1}))
		})
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(log, "ranks wait for each other"), log)
		require.Contains(t, log, "rank 1 waits in Recv on world for rank 0 with tag 3 at runtime/deadlock_test.go:")
		require.Contains(t, log, "; but rank 0 "+doubt)
		require.Regexp(t, `still waiting" rank=1 call=Recv comm=world for="rank 0" waited=\S+ tag=3 at=runtime/deadlock_test.go:\d+ meanwhile="rank 0 waits`, log)
	}
}

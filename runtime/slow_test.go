package runtime_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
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

var slowWorkloads = flag.Int("slow", 50, "how many correct workloads to run on a fake clock; a tenth as many have a deadlock")

var discard = slog.New(slog.DiscardHandler)

// delays are the ways in which a goroutine can be slow.
var delays = []func(time.Duration){
	time.Sleep,
	func(d time.Duration) { <-time.After(d) },
	func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-make(chan int):
		}
	},
	func(d time.Duration) {
		var sleeper sync.WaitGroup
		sleeper.Go(func() { time.Sleep(d) })
		sleeper.Wait()
	},
}

// slowPrograms are correct on two ranks, however long delay takes.
var slowPrograms = map[string]func(ctx context.Context, c *runtime.Comm, delay func()) error{
	"a rank awaits its own goroutine": func(ctx context.Context, c *runtime.Comm, delay func()) error {
		if c.Rank() == 1 {
			return nil
		}
		go func() {
			delay()
			_ = runtime.Send(ctx, c, 0, 0, []int{1})
		}()
		return recv(ctx, c, runtime.AnySource, 0)
	},
	"a background function sends after its rank has returned": func(ctx context.Context, c *runtime.Comm, delay func()) error {
		if c.Rank() == 0 {
			return recv(ctx, c, 1, 0)
		}
		c.Go(ctx, func(ctx context.Context, _ *runtime.Comm) error {
			delay()
			return runtime.Send(ctx, c, 0, 0, []int{1})
		})
		return nil
	},
	"a returned rank's handler starts an awaited reduction": func(ctx context.Context, c *runtime.Comm, delay func()) error {
		e, summed := new(errand), false
		p, err := objgroup.New(ctx, c, "errands", e)
		sum := func(ctx context.Context) error {
			e.do = func(context.Context) error { summed = true; return nil }
			return objgroup.Allreduce(ctx, p, (*errand).Summed, []int{0}, []int{1}, collective.Sum)
		}
		if e.do = func(ctx context.Context) error { delay(); return sum(ctx) }; err != nil || c.Rank() == 1 {
			return err
		}
		return errors.Join(objgroup.Send(ctx, p, 1, (*errand).Do, 0), sum(ctx), c.Until(ctx, func() bool { return summed }))
	},
	"a listener begins to wait during a handler": func(ctx context.Context, c *runtime.Comm, delay func()) error {
		handling, heard := make(chan struct{}), make(chan error, 1)
		go func() {
			<-handling
			heard <- recv(ctx, c, 1-c.Rank(), 0)
		}()
		err := withErrand(ctx, c, func(context.Context) error {
			close(handling)
			delay()
			return nil
		}, func(ask func(context.Context, int) error) error {
			return c.Epoch(ctx, func(ctx context.Context) error { return ask(ctx, c.Rank()) })
		})
		return errors.Join(err, runtime.Send(ctx, c, 1-c.Rank(), 0, []int{1}), <-heard)
	},
	"a handler fails during another's": func(ctx context.Context, c *runtime.Comm, delay func()) error {
		return withErrand(ctx, c, func(context.Context) error {
			if c.Rank() == 1 {
				time.Sleep(time.Millisecond)
				return errPlanted
			}
			delay()
			return nil
		}, func(ask func(context.Context, int) error) error {
			if err := c.Epoch(ctx, func(ctx context.Context) error { return ask(ctx, c.Rank()) }); !errors.Is(err, errPlanted) {
				return fmt.Errorf("the first epoch gave %w", err)
			}
			return c.Epoch(ctx, func(ctx context.Context) error { return ask(ctx, 0) })
		})
	},
}

func TestASlowProgramIsOnlySlow(t *testing.T) {
	for name, program := range slowPrograms {
		for way, delay := range delays {
			t.Run(fmt.Sprint(name, way), func(t *testing.T) {
				_, _, err := onFakeClock(t, 2, func(ctx context.Context, c *runtime.Comm) error {
					return program(ctx, c, func() { delay(3 * time.Second) })
				})
				require.NoError(t, err)
			})
		}
	}
}

func TestAGoroutineFromBeforeRunMayAct(t *testing.T) {
	for _, delay := range delays {
		synctest.Test(t, func(t *testing.T) {
			work := make(chan *runtime.Comm)
			go func() {
				c := <-work
				delay(3 * time.Second)
				_ = runtime.Send(t.Context(), c, 0, 0, []int{1})
			}()
			require.NoError(t, runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
				work <- c
				return recv(ctx, c, 0, 0)
			}, runtime.WarnAfter(warnAfter), runtime.Logger(discard)))
		})
	}
}

func TestRanksMayWaitForEachOtherOnAWaitGroup(t *testing.T) {
	var ready sync.WaitGroup
	ready.Add(1)
	err := runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
		switch c.Rank() {
		case 0:
			go func() {
				ready.Wait()
				_ = runtime.Send(ctx, c, 0, 0, []int{1})
			}()
			return recv(ctx, c, 0, 0)
		default:
			time.Sleep(warnAfter)
			ready.Done()
			return nil
		}
	}, runtime.Ranks(2), runtime.WarnAfter(warnAfter/8), runtime.Logger(discard))
	require.NoError(t, err)
}

func slowWorkload(seed uint64, c *runtime.Comm) *workload {
	var lock sync.Mutex
	own := rand.New(rand.NewPCG(seed, uint64(100+c.Rank())))
	return &workload{comm: c, random: rand.New(rand.NewPCG(seed, 1)), longOdds: 100, slow: func() {
		lock.Lock()
		odds, way, d := own.IntN(30), own.IntN(len(delays)), time.Millisecond<<own.IntN(13)
		lock.Unlock()
		if odds == 0 {
			delays[way](d)
		}
	}}
}

func TestSlowWorkloadsNeverFail(t *testing.T) {
	for seed := range uint64(*slowWorkloads) {
		_, _, err := onFakeClock(t, 1+int(seed%5), func(ctx context.Context, c *runtime.Comm) error { return slowWorkload(seed, c).run(ctx, 6) })
		require.NoError(t, err, "seed %d", seed)
	}
}

// At some step, a few ranks receive from each other in a ring, each in its own way.
func TestEachPlantedDeadlockIsReportedWithItsRanks(t *testing.T) {
	ways := []func(context.Context, *runtime.Comm, int, int) error{
		recv,
		func(ctx context.Context, c *runtime.Comm, from, tag int) error {
			return runtime.StartRecv(ctx, c, from, tag, []int{0}).Wait()
		},
		func(ctx context.Context, c *runtime.Comm, from, tag int) error {
			_, err := runtime.Probe[int](ctx, c, from, tag)
			return err
		},
		func(ctx context.Context, c *runtime.Comm, from, tag int) error {
			return c.LocalEpoch(ctx, func(ctx context.Context) error { return recv(ctx, c, from, tag) })
		},
	}
	for seed := range uint64(*slowWorkloads / 10) {
		random := rand.New(rand.NewPCG(seed, 0))
		ranks, step := 2+random.IntN(5), random.IntN(6)
		ring := random.Perm(ranks)[:2+random.IntN(ranks-1)]
		_, _, err := onFakeClock(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
			w, at, countdown := slowWorkload(seed, world), slices.Index(ring, world.Rank()), step
			w.sabotage = func(ctx context.Context, c *runtime.Comm) error {
				if c == world {
					countdown--
				}
				if c != world || countdown >= 0 || at < 0 {
					return nil
				}
				return ways[(int(seed)+at)%len(ways)](ctx, c, ring[(at+1)%len(ring)], 1<<30)
			}
			return w.run(ctx, 6)
		})
		ranktest.RequireBlame(t, err, runtime.ErrDeadlock, slices.Sorted(slices.Values(ring)), "with tag 1073741824 at runtime/")
	}
}

package runtime_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	goruntime "runtime"
	"runtime/debug"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

var (
	soakSize = flag.Int("soak", 0, "how many operations each rank of the soak makes, instead of a quick number")
	seeds    = flag.Int("seeds", 1, "how many random workloads to run on each layout of ranks")
)

func TestRandomWorkloads(t *testing.T) {
	for seed := range uint64(*seeds) {
		for i, hosts := range [][]int{{0}, {0, 0}, {0, 0, 0}, {0, 0, 0, 0, 0, 0, 0}, {0, 1}, {0, 1, 0, 2, 1}} {
			t.Run(fmt.Sprint(seed, hosts), func(t *testing.T) {
				t.Parallel()
				main := func(ctx context.Context, c *runtime.Comm) error {
					w := workload{
						comm: c, longOdds: 30,
						random: rand.New(rand.NewPCG(seed, uint64(i))), jitter: rand.New(rand.NewPCG(seed, uint64(100+c.Rank()))),
					}
					return w.run(ctx, ranktest.Scale(250, 80))
				}
				if len(hosts) > 1 && hosts[1] > 0 {
					ranktest.RunOnHosts(t, hosts, main)
				} else {
					ranktest.Run(t, len(hosts), main)
				}
			})
		}
	}
}

// sabotages are what one rank may do in the middle of a workload. cancel ends the
// context of that rank alone.
var sabotages = []func(ctx context.Context, c *runtime.Comm, cancel func()) error{
	func(context.Context, *runtime.Comm, func()) error { return errPlanted },
	func(_ context.Context, c *runtime.Comm, _ func()) error { return c.Close() },
	func(ctx context.Context, c *runtime.Comm, _ func()) error {
		return collective.Broadcast(ctx, c, []int{1}, -1)
	},
	func(ctx context.Context, c *runtime.Comm, _ func()) error {
		return collective.Broadcast(ctx, c, []int{1}, c.Rank())
	},
	func(_ context.Context, _ *runtime.Comm, cancel func()) error {
		time.AfterFunc(200*time.Microsecond, cancel)
		return nil
	},
}

// certainSabotages is how many of them, from the first on, always end in an error.
const certainSabotages = 3

// Half of the trials hide their errors from Run, so that the other ranks must
// find out by themselves.
func TestRandomWorkloadsWithAFault(t *testing.T) {
	for seed := range uint64(*seeds * ranktest.Scale(60, 20)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			ranks, countdown, hidden := 2+random.IntN(4), random.IntN(40), random.IntN(2) == 0
			kind, culprit, errs := int(seed)%len(sabotages), random.IntN(ranks), make([]error, ranks)
			err := ranktest.Try(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				ctx, cancel := context.WithCancel(ctx)
				t.Cleanup(cancel)
				w := workload{comm: c, random: rand.New(rand.NewPCG(seed, 1)), longOdds: 20}
				if c.Rank() == culprit {
					w.sabotage = func(ctx context.Context, c *runtime.Comm) error {
						if countdown--; countdown != -1 {
							return nil
						}
						return sabotages[kind](ctx, c, cancel)
					}
				}
				if errs[c.Rank()] = w.run(ctx, 60); hidden {
					return nil
				}
				return errs[c.Rank()]
			})
			if err = errors.Join(append(errs, err)...); err != nil || kind < certainSabotages {
				require.Error(t, err)
				require.NotRegexp(t, errWrong.Error()+"|panic|malformed", err.Error())
			}
		})
	}
}

// footprint is what the process holds.
type footprint struct {
	heapMiB                 float64
	goroutines, descriptors int
}

// timers is how many goroutines may come and go: each rank's timer may be running.
const timers = 3

// measureFootprint first lets the goroutines whose requests have ended exit. It waits for
// as many as the middle of the history had.
func measureFootprint(history []footprint) footprint {
	if middle := (len(history) + 1) / 2; middle < len(history) {
		for deadline := time.Now().Add(10 * time.Second); goruntime.NumGoroutine() > history[middle].goroutines+timers && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	}
	goroutines := goruntime.NumGoroutine()
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	open, _ := os.ReadDir("/proc/self/fd") // none where there is no such folder
	return footprint{float64(stats.HeapAlloc) / (1 << 20), goroutines, len(open)}
}

func TestSoak(t *testing.T) {
	const stages = 10
	operations := *soakSize
	if operations == 0 {
		operations = ranktest.Scale(50_000, 10_000)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	profiling := pprof.StartCPUProfile(io.Discard) == nil // unless the test is being profiled anyway
	if profiling {
		defer pprof.StopCPUProfile()
	}
	var history []footprint
	require.NoError(t, runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
		w := workload{comm: c, random: rand.New(rand.NewPCG(1, 1)), longOdds: 500}
		for fewest := []int{0}; fewest[0] < operations; {
			require.NoError(t, w.run(ctx, 100))
			stage := fewest[0] * stages / operations
			require.NoError(t, collective.Allreduce(ctx, c, fewest, []int{w.operations}, collective.Min))
			if c.Rank() == 0 && fewest[0]*stages/operations > stage {
				if profiling { // afresh, as the profiler keeps every stack that it has seen
					pprof.StopCPUProfile()
					require.NoError(t, pprof.StartCPUProfile(io.Discard))
				}
				history = append(history, measureFootprint(history))
				f := history[len(history)-1]
				t.Logf("%9d operations: %.1f MiB live, %d goroutines, %d descriptors", fewest[0], f.heapMiB, f.goroutines, f.descriptors)
			}
			require.NoError(t, barrier(ctx, c))
		}
		// Of all the communicators, streams, groups and epochs, only the latest are remembered.
		kept := (*engine.Comm)(c).Stats()
		require.LessOrEqual(t, kept.Comms, 512+8)
		require.LessOrEqual(t, kept.Objects, 512)
		require.LessOrEqual(t, kept.Epochs, 1)
		require.Zero(t, kept.Requests)
		return nil
	}, runtime.Ranks(3)))

	// The bounded caches and pools fill in the first half.
	middle, last := history[len(history)/2], history[len(history)-1]
	require.Less(t, last.heapMiB, middle.heapMiB+8)
	require.LessOrEqual(t, last.goroutines, middle.goroutines+timers)
	require.Equal(t, middle.descriptors, last.descriptors)
}

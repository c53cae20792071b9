package collective_test

import (
	"bytes"
	"context"
	"math"
	goruntime "runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// allocatedBy returns the objects and bytes that the whole process allocates
// while all ranks call f.
func allocatedBy(t *testing.T, ctx context.Context, c *runtime.Comm, f func()) (objects, bytes uint64) {
	var before, after goruntime.MemStats
	for _, stats := range []*goruntime.MemStats{&before, &after} {
		require.NoError(t, collective.Barrier(ctx, c))
		if c.Rank() == 0 {
			goruntime.ReadMemStats(stats)
		}
		require.NoError(t, collective.Barrier(ctx, c))
		if stats == &before {
			f()
		}
	}
	return after.Mallocs - before.Mallocs, after.TotalAlloc - before.TotalAlloc
}

// On a real clock, a rank that is descheduled for long would make the others probe, which allocates.
func TestWarmCallsOnSlicesDoNotAllocate(t *testing.T) { synctest.Test(t, warmCallsDoNotAllocate) }

func warmCallsDoNotAllocate(t *testing.T) {
	const calls = 40
	for _, ranks := range []int{2, 3} {
		for _, n := range []int{1, 500, ranktest.Scale(20_000, 2000)} {
			ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				dst, src := make([]int64, n*ranks), make([]int64, n*ranks)
				next, previous := (c.Rank()+1)%ranks, (c.Rank()+ranks-1)%ranks
				names, all := []string{"Barrier", "Func", "Using", "SendRecv", "Send and Recv"}, []func() error{
					func() error { return collective.Barrier(ctx, c) },
					func() error { return collective.Allreduce(ctx, c, dst, src, addInt64) },
					func() error {
						return collective.Allreduce(ctx, c, dst, src, collective.Avg, collective.Using(collective.Ring))
					},
					func() error { _, err := runtime.SendRecv(ctx, c, next, 0, src, previous, 0, dst); return err },
					func() error {
						err := runtime.Send(ctx, c, next, 0, src)
						if err == nil {
							err = collective.Barrier(ctx, c) // so that the message comes before its receive
						}
						if err == nil {
							_, err = runtime.Recv(ctx, c, previous, 0, dst)
						}
						return err
					},
				}
				for _, kind := range regular {
					tr := trial{kind, ranks, 1, n}
					all, names = append(all, tr.bound(ctx, c)), append(names, kind.String())
				}
				for i, call := range all {
					// Pools fill in the first tries.
					fewest := []uint64{math.MaxUint64}
					for try := 0; try < 20 && fewest[0] > 0; try++ {
						objects, _ := allocatedBy(t, ctx, c, func() {
							for range calls {
								if err := call(); err != nil {
									require.NoError(t, err)
								}
							}
						})
						fewest[0] = min(fewest[0], objects/(calls/4))
						require.NoError(t, collective.Broadcast(ctx, c, fewest, 0))
					}
					require.Zero(t, fewest[0], "%s of %d elements on %d ranks", names[i], n, ranks)
				}
				return nil
			})
		}
	}
}

var addInt64 = collective.Func(add[int64])

// bound returns the trial's call on buffers of its own.
func (tr trial) bound(ctx context.Context, c *runtime.Comm) func() error {
	all, _ := tr.expect()
	dst, src := tr.buffers(c.Rank(), all[c.Rank()], false)
	return func() error { return tr.call(ctx, c, dst, src, collective.Option{}) }
}

// All that a rank allocates, freed or not, bounds what it holds at once.
func TestALongAllreduceNeedsLittleMemoryBeyondItsBuffers(t *testing.T) {
	for _, ranks := range []int{2, 5} {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			x := make([]datahandler.BFloat16, ranktest.Scale(16<<20, 1<<20)) // whose accumulators are twice as large
			_, total := allocatedBy(t, ctx, c, func() {
				for _, a := range []collective.Algorithm{nil, collective.RecursiveDoubling, collective.Rabenseifner, collective.Ring, collective.Tree} {
					require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(a)))
				}
			})
			if c.Rank() == 0 {
				t.Logf("%d ranks allocated %.1f MiB each", ranks, float64(total)/float64(ranks<<20))
				require.LessOrEqual(t, total, uint64(ranks*16<<20))
			}
			return nil
		})
	}
}

func TestAnyAlignmentWorks(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		for _, n := range []int{1, 63, 5000} {
			for offset := range 9 {
				store := bytes.Repeat([]byte{0xee}, 2*n+160)
				dst, src := store[offset+c.Rank():][:n], store[n+80+3*offset:][:n]
				want := bytes.Clone(store)
				for i := range src {
					src[i] = byte(i + c.Rank())
					want[n+80+3*offset+i], want[offset+c.Rank()+i] = src[i], byte(3*i+3)
				}
				require.NoError(t, collective.Allreduce(ctx, c, dst, src, collective.Sum))
				requireSame(t, want, store, n, offset)
			}
		}
		return nil
	})
}

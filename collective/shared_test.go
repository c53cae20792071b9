package collective_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/oracle"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestCollectivesOnSharedSlices(t *testing.T) {
	for _, kind := range regular {
		for ranks := 2; ranks <= 4; ranks++ {
			tr := trial{kind, ranks, 1, 20_011}
			all, want := tr.expect()
			ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				arena, err := runtime.Alloc[int64](c, 2*ranks*tr.count+1)
				require.NoError(t, err)
				defer runtime.Free(c, arena)
				for i, a := range algorithms(kind) {
					for _, inPlace := range []bool{false, true} {
						free := arena[1:]
						dst, src := tr.buffersFrom(c.Rank(), all[c.Rank()], inPlace, func(s []int64) []int64 {
							if c.Rank() == 2 && i%2 == 0 { // ordinary slices mix with shared ones
								return slices.Clone(s)
							}
							shared := free[:copy(free, s)]
							free = free[len(s):]
							return shared
						})
						require.NoError(t, tr.call(ctx, c, dst, src, collective.Using(a)))
						got := slices.Clone(dst)
						clear(arena) // no peer may still be reading
						if want[c.Rank()] != nil {
							requireSame(t, want[c.Rank()], got, fmt.Sprintf("%+v, %s, in place %v", tr, nameOf(a), inPlace))
						}
					}
				}
				return nil
			})
		}
	}
}

func TestCancelledLenderNeverYieldsWrongData(t *testing.T) {
	if goruntime.GOOS != "linux" {
		t.Skip("slices are shared on Linux only")
	}
	synctest.Test(t, func(t *testing.T) {
		overwritten := make(chan struct{})
		errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			x, err := runtime.Alloc[int64](c, 8192)
			require.NoError(t, err)
			if c.Rank() == 1 {
				<-overwritten
				return collective.Broadcast(ctx, c, x, 0)
			}
			defer close(overwritten)
			defer func() { x[0] = 1 }()
			ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
			defer cancel()
			return collective.Broadcast(ctx, c, x, 0) // a copied message would not have to wait
		})
		ranktest.RequireError(t, errs[0], context.DeadlineExceeded, "rank 1")
		ranktest.RequireError(t, errs[1], runtime.ErrCancelled, "rank 0")
	})
}

func TestAllreduceInMemory(t *testing.T) {
	// The longer one is written past the caches.
	for _, shape := range []struct{ ranks, count int }{{2, 9_001}, {3, 100_003}, {7, 20_000}, {2, 5<<20 + 3}} {
		all := inputs(shape.ranks, shape.count, drawFloat32)
		want := oracle.Reduce(all, nil, add)
		ranktest.Run(t, shape.ranks, func(ctx context.Context, c *runtime.Comm) error {
			src, dst := all[c.Rank()], make([]float32, shape.count)
			for _, dst := range [][]float32{dst, src} {
				require.NoError(t, collective.Allreduce(ctx, c, dst, src, collective.Sum))
				require.Equal(t, "in-memory", collective.LastAlgorithm(c))
				requireSame(t, want, dst)
			}
			return nil
		})
	}
}

// Peers work in a rank's buffers. The race detector sees any that still does after
// the rank has given up, and the sums show any that used what it then wrote.
func TestCancelledRankGetsItsBuffersBack(t *testing.T) {
	for delay := time.Duration(0); delay < 3*time.Millisecond; delay += 100 * time.Microsecond {
		errs, _ := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
			src, dst := slices.Repeat([]int32{1}, 300_000), make([]int32, 300_000)
			want := slices.Repeat([]int32{3}, len(dst))
			require.NoError(t, collective.Barrier(ctx, c))
			if c.Rank() == 1 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, delay)
				defer cancel()
			}
			for {
				if err := collective.Allreduce(ctx, c, dst, src, collective.Sum); err != nil {
					clear(src)
					clear(dst)
					time.Sleep(time.Millisecond)
					requireSame(t, src, dst)
					return err
				}
				requireSame(t, want, dst)
			}
		})
		for _, err := range errs {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
	}
}

func TestAllocatedSlicesAreOrdinary(t *testing.T) {
	var kept []float64
	ranktest.Run(t, 1, func(_ context.Context, c *runtime.Comm) (err error) {
		_, err = runtime.Alloc[*int](c, 1)
		ranktest.RequireError(t, err, runtime.ErrArgument, "pointers")
		for _, n := range []int{-1, 1 << 39, 1 << 62} {
			_, err = runtime.Alloc[int16](c, n)
			require.ErrorIs(t, err, runtime.ErrArgument)
		}
		for range 50 { // pages that were given back come back zeroed
			kept, err = runtime.Alloc[float64](c, 10_000)
			require.NoError(t, err)
			require.Zero(t, kept[9_999])
			kept[9_999] = 7
			goruntime.GC()
		}
		return nil
	})
	goruntime.GC()
	require.InDelta(t, 7, kept[9_999], 0)
}

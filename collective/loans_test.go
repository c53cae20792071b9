package collective_test

import (
	"bytes"
	"context"
	"os"
	goruntime "runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// Rank 1 has a frame reserved for the sum when it finds that a loan was recalled.
// That happens here more often than the rank has buffers.
func TestRecalledLoansCostNoBuffers(t *testing.T) {
	if goruntime.GOOS != "linux" {
		t.Skip("slices are shared on Linux only")
	}
	synctest.Test(t, func(t *testing.T) {
		const count = 8192
		recalled := make(chan struct{})
		ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
			src, err := runtime.Alloc[int64](world, count)
			require.NoError(t, err)
			dst, ring := make([]int64, count), collective.Using(collective.Ring)
			for range 40 {
				c, err := world.Split(ctx, 0, 0)
				require.NoError(t, err)
				if world.Rank() == 0 {
					brief, cancel := context.WithTimeout(ctx, 3*time.Millisecond)
					err = collective.Allreduce(brief, c, dst, src, collective.Sum, ring)
					cancel()
					recalled <- struct{}{}
				} else {
					<-recalled
					err = collective.Allreduce(ctx, c, dst, src, collective.Sum, ring)
				}
				require.ErrorIs(t, err, runtime.ErrCancelled)
				require.NoError(t, c.Close())
			}
			ones := slices.Repeat([]int64{1}, count)
			if world.Rank() == 1 {
				copy(dst, ones)
			}
			require.NoError(t, collective.Broadcast(ctx, world, dst, 1))
			requireSame(t, ones, dst)
			return nil
		})
	})
}

// With a mapping for each pair, 256 goroutine ranks would have more than Linux
// allows a process.
func TestManyGoroutineRanksNeedFewMappings(t *testing.T) {
	if goruntime.GOOS != "linux" {
		t.Skip("slices are shared on Linux only")
	}
	const ranks = 65
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		src, err := runtime.Alloc[int64](c, 2048)
		require.NoError(t, err)
		require.NoError(t, collective.Allgather(ctx, c, make([]int64, ranks*len(src)), src))
		if c.Rank() == 0 {
			maps, err := os.ReadFile("/proc/self/maps")
			require.NoError(t, err)
			require.Less(t, bytes.Count(maps, []byte("memfd:tutti")), ranks*ranks/4)
		}
		return collective.Barrier(ctx, c)
	})
}

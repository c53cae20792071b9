//go:build amd64 && !race

package collective_test

import (
	"bytes"
	"context"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/ranktest/suite"
	"github.com/tutti/tutti/runtime"
)

// TestMoreElementsThanAnInt32Counts needs 4 GiB, and far more under the race detector.
func TestMoreElementsThanAnInt32Counts(t *testing.T) {
	suite.OnlyLong(t)
	t.Parallel()
	defer debug.FreeOSMemory()
	const period = 1 << 20 / 251 * 251
	tile := func(factor int) []byte {
		b := make([]byte, period)
		for i := range b {
			b[i] = byte(i % 251 * factor)
		}
		return b
	}
	length := int64(1<<31 + 5)
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		store, own, want := make([]byte, length), tile(c.Rank()+1), tile(6)
		for at := 0; at < len(store); at += period {
			copy(store[at:], own)
		}
		x := unsafe.Slice((*int8)(unsafe.Pointer(&store[0])), len(store)) // bytes compare faster
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum))
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(collective.Rabenseifner)))
		for at := 0; at < len(store); at += period {
			require.True(t, bytes.HasPrefix(want, store[at:min(at+period, len(store))]), "from element %d", at)
		}
		return nil
	})
}

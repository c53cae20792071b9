package preload

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/mpi"
)

func TestGrowingCallsKeepLittleScratch(t *testing.T) {
	const longest = 8 << 20
	kept, total := map[*byte]bool{}, 0
	for size := 1; size <= longest; size += size/16 + 1 {
		b := scratch(size)
		require.Len(t, b, size)
		if !kept[&b[0]] {
			kept[&b[0]], total = true, total+cap(b)
		}
		mpi.Free(b)
	}
	require.Less(t, total, 2*longest)
}

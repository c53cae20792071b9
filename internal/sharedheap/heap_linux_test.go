package sharedheap

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// twoRanks returns two heaps in one file.
func twoRanks(t *testing.T) (owner, peer *Heap) {
	file, err := NewFile()
	require.NoError(t, err)
	open := func() (*os.File, error) { return file, nil }
	owner, peer = New(open, 0), New(open, 1)
	t.Cleanup(func() {
		peer.Close()
		require.NoError(t, file.Close())
	})
	return owner, peer
}

func TestPeerFindsEveryLiveAllocation(t *testing.T) {
	owner, peer := twoRanks(t)
	random := rand.New(rand.NewPCG(1, 2))
	var live [][]byte
	for round := range 200 {
		x, err := owner.Alloc(Smallest + random.IntN(3*page))
		require.NoError(t, err)
		require.Zero(t, x[len(x)-1])
		x[len(x)-1] = byte(round + 1)
		if live = append(live, x); random.IntN(3) > 0 {
			i := random.IntN(len(live))
			first := unsafe.Pointer(&live[i][0])
			owner.Free(first)
			require.Equal(t, -1, owner.Offset(first, 1))
			live = slices.Delete(live, i, i+1)
		}
		for _, x := range live {
			last := &x[len(x)-1]
			view, err := peer.View(0, owner.Offset(unsafe.Pointer(last), 1), 1)
			require.NoError(t, err)
			require.Equal(t, *last, view[0])
			require.Equal(t, -1, owner.Offset(unsafe.Pointer(last), page+1))
		}
	}
	for _, x := range live {
		owner.Free(unsafe.Pointer(&x[0]))
	}
	require.False(t, owner.InUse())
}

func TestSharingStopsBeforeTheMappingsRunOut(t *testing.T) {
	owner, _ := twoRanks(t)
	blocks.Add(mostBlocks - 1) // those of other heaps
	defer blocks.Add(1 - mostBlocks)
	for range 2 {
		x, err := owner.Alloc(Smallest)
		require.NoError(t, err)
		_, err = owner.Alloc(Smallest)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		owner.Free(unsafe.Pointer(&x[0]))
	}
}

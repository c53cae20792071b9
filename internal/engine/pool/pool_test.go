package pool

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachClassWastesAtMostAFifth(t *testing.T) {
	want := 0
	for least := 0; least <= Limit; want++ {
		class, size := classOf(least)
		require.Equal(t, want, class)
		require.True(t, size >= least && (class == 0 || 5*(size-least) <= size), "%d bytes take %d", least, size)
		class, _ = classOf(size)
		require.Equal(t, want, class)
		least = size + 1
	}
	require.Equal(t, classes, want)
}

func TestLargeBuffersAreRecycledAfterABurstOfSmallOnes(t *testing.T) {
	var p Bytes
	burst := make([][]byte, Limit/1024+100)
	for i := range burst {
		burst[i] = p.Get(1000)
	}
	for _, b := range burst {
		p.Put(b)
	}
	require.Equal(t, Limit, p.held)

	large := p.Get(1 << 20)
	p.Put(large)
	require.LessOrEqual(t, p.held, Limit)
	again := p.Get(1<<20 - 1)
	require.Len(t, again, 1<<20-1)
	require.Same(t, &large[0], &again[0])
}

func TestOutsizedBuffersAreNotKept(t *testing.T) {
	var p Bytes
	p.Put(nil)
	p.Put(p.Get(Limit + 1))
	require.Zero(t, p.held)
}

func TestRecordsAreClearedByPutAlone(t *testing.T) {
	var p Records[int]
	record := new(7)
	p.Keep(record)
	require.Equal(t, 7, *p.Get())
	p.Put(record)
	require.Same(t, record, p.Get())
	require.Zero(t, *record)
	for range 2 * spareRecords {
		p.Put(new(int))
	}
	require.Len(t, p.free, spareRecords)
}

package memory

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/sharedheap"
)

// patchy has an address for every other run of five elements.
type patchy []int32

func (p patchy) Run(i int) (unsafe.Pointer, int) {
	if i/5%2 == 1 {
		return nil, 0
	}
	return unsafe.Pointer(&p[i]), 5 - i%5
}

func (p patchy) Pack(dst unsafe.Pointer, i, n int)   { copy(unsafe.Slice((*int32)(dst), n), p[i:]) }
func (p patchy) Unpack(src unsafe.Pointer, i, n int) { copy(p[i:], unsafe.Slice((*int32)(src), n)) }

func TestReadAndWriteTouchOnlyTheirElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	store, want := make([]int32, 40), make([]int32, 40)
	for step := range 400 {
		m, i := Of(store), random.IntN(len(store))
		if step%2 == 1 {
			m = Memory{Len: len(store), Scattered: patchy(store)}
		}
		n := random.IntN(len(store) - i + 1)
		values, read := make([]int32, n+1), make([]int32, n+1)
		for j := range n {
			values[j] = random.Int32()
		}
		copy(want[i:], values[:n])
		m.Write(Of(values).Base, i, n, 4, step%4 < 2)
		require.Equal(t, want, store)
		m.Read(Of(read).Base, i, n, 4, false)
		require.Equal(t, values, read)
	}
}

func TestOverlapAgreesWithIntervals(t *testing.T) {
	var b [8]byte
	for i := range 4 * 4 * 4 * 4 {
		dst, src, dstBytes, srcBytes := i%4, i/4%4, i/16%4, i/64
		gap, overlap := Overlap(Start(b[dst:]), Start(b[src:]), dstBytes, srcBytes)
		require.Equal(t, dst-src, gap)
		require.Equal(t, max(dst, src) < min(dst+dstBytes, src+srcBytes), overlap)
	}
}

func TestOrdinaryMemoryIsInNoHeap(t *testing.T) {
	m := Of(make([]byte, sharedheap.Smallest))
	require.Equal(t, -1, m.InHeap(nil, 1))
}

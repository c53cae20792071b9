package blocks

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKnownDivisions(t *testing.T) {
	for _, c := range []struct{ shape, parts []int }{
		{[]int{64, 64, 64}, []int{2, 1, 1}},
		{[]int{64, 64, 64}, []int{3, 2, 2}},
		{[]int{1000, 10}, []int{16, 1}},
		{[]int{10, 1000}, []int{1, 16}},
		{[]int{4096, 4096, 4096}, []int{32, 32, 32}},
		{[]int{2, 3}, []int{2, 3}},
		{[]int{2, 3}, []int{1, 7}},
		{[]int{1}, []int{5}},
	} {
		assert.Equal(t, c.parts, Divide(c.shape, product(c.parts)).Parts, "shape %v", c.shape)
	}
}

func TestNoDivisionCutsLess(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		ranks := 1 + random.IntN(48)
		x, y, z := ranks+random.IntN(200), ranks+random.IntN(200), ranks+random.IntN(200)
		cut := func(i, j, k int) int { return (i-1)*y*z + (j-1)*x*z + (k-1)*x*y }
		least := math.MaxInt
		for i := 1; i <= ranks; i++ {
			for j := 1; i*j <= ranks; j++ {
				if ranks%(i*j) == 0 {
					least = min(least, cut(i, j, ranks/(i*j)))
				}
			}
		}
		d, cells := Divide([]int{x, y, z}, ranks), 0
		require.Equal(t, least, cut(d.Parts[0], d.Parts[1], d.Parts[2]))
		for rank := range ranks {
			cells += d.Block(rank).Len()
		}
		require.Equal(t, x*y*z, cells)
	}
}

func TestEachPeerIsInOneSwap(t *testing.T) {
	for ranks, peers := range map[int]int{1: 0, 2: 1, 8: 7, 27: 26, 32768: 26} {
		h := Divide([]int{256, 256, 256}, ranks).Halo(ranks/2, 1, []bool{true, true, true})
		assert.Len(t, h.Swaps, peers)
	}
}

func TestChunksAreFewAndTileTheFile(t *testing.T) {
	const limit, ranks = 1000, 7
	for _, shape := range [][]int{{5}, {12345}, {3, 1001}, {1001, 3}, {9, 40, 30}, {50, 2, 501}} {
		for _, fortran := range []bool{false, true} {
			chunks, cells, n := NewChunks(shape, fortran, limit, ranks), 0, 0
			for rank := range ranks {
				for round := range chunks.Rounds() {
					if b, before, ok := chunks.Of(rank, round); ok {
						require.Equal(t, cells, before)
						require.LessOrEqual(t, b.Len(), limit)
						cells, n = cells+b.Len(), n+1
					}
				}
			}
			assert.Equal(t, product(shape), cells)
			assert.LessOrEqual(t, n, 1+3*cells/limit)
		}
	}
}

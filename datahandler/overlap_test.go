package datahandler_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	dh "github.com/tutti/tutti/datahandler"
)

type relation struct {
	offset         int
	block, overlap bool
}

func relate[T any](a, b dh.Handler[T]) (r relation) {
	r.offset, r.block, r.overlap = dh.Overlap(a, b)
	return r
}

// naive relates handlers whose elements are their own addresses.
func naive(a, b []int) relation {
	if !slices.ContainsFunc(b, func(x int) bool { return slices.Contains(a, x) }) {
		return relation{}
	}
	if i := slices.Index(a, b[0]); i >= 0 && i+len(b) <= len(a) && slices.Equal(a[i:i+len(b)], b) {
		return relation{i, true, true}
	}
	return relation{overlap: true}
}

func randomHandler(r *rand.Rand, data []int) dh.Handler[int] {
	switch r.IntN(4) {
	case 0:
		return dh.Slice[int](data).Split(randomRange(r, len(data)))
	case 1:
		if c, err := dh.NewConcat(randomHandler(r, data), randomHandler(r, data)); err == nil {
			return c
		}
	}
	return randomView(r, data)
}

func TestOverlapMatchesNaive(t *testing.T) {
	r, data := rand.New(rand.NewPCG(3, 4)), numbered(60)
	for i := range 20_000 {
		a, b := randomHandler(r, data), randomHandler(r, data)
		if i%4 == 0 {
			b = a.Split(randomRange(r, a.Len()))
		}
		if v, ok := a.(*dh.View[int]); ok && i%4 == 1 && len(v.Shape()) > 0 {
			axis := r.IntN(len(v.Shape()))
			sub := func() dh.Handler[int] {
				start, end := randomRange(r, v.Shape()[axis])
				return v.Sub(axis, start, end)
			}
			a, b = sub(), sub()
		}
		ca, cb := contents(a), contents(b)
		require.Equal(t, naive(ca, cb), relate(a, b), "%v and %v", ca, cb)
	}
}

func TestOverlapWithoutAddresses(t *testing.T) {
	o, x := &opaque{numbered(3)}, dh.Slice[int](numbered(4))
	assert.Equal(t, relation{0, true, true}, relate(o, o))
	assert.Equal(t, relation{}, relate(o, &opaque{numbered(3)}))
	assert.Equal(t, relation{}, relate(x, o))
	mixed := must(dh.NewConcat(o, x))
	assert.Equal(t, relation{1, true, true}, relate(mixed, mixed.Split(1, 5)))
}

func TestOverlapByPartOfAnElement(t *testing.T) {
	bytes := make([]byte, 16)
	pairs := func(from, n int) dh.Slice[[2]byte] { return unsafe.Slice((*[2]byte)(bytes[from:]), n) }
	assert.Equal(t, relation{overlap: true}, relate(pairs(0, 4), pairs(1, 2)))
	assert.Equal(t, relation{overlap: true}, relate(pairs(0, 4), pairs(7, 2)))
}

func TestCommonOverlapChecksDoNotAllocate(t *testing.T) {
	m := must(dh.NewView(numbered(600), dh.RowMajor, 100, 6))
	x, bucket := dh.Slice[int](numbered(100)), must(dh.ConcatSlices(numbered(3), numbered(4)))
	for _, pair := range [][2]dh.Handler[int]{
		{x, x[10:20]}, {m, x}, {m.Index(1, 0), x}, {m.Index(1, 4), m.Index(1, 1)}, {m.Index(1, 2), m.Index(1, 2)},
		{m.Sub(1, 0, 3), m.Sub(1, 3, 6)}, {bucket, bucket}, {bucket, must(dh.ConcatSlices(numbered(7), numbered(1)))},
		{m.Index(1, 3), bucket}, {bucket, m.Index(1, 3)}, {m.Index(1, 3), m.Index(1, 3).Sub(0, 50, 70)},
		{m.Sub(1, 0, 3), m.Sub(1, 0, 3).Sub(0, 50, 70)},
		{&opaque{x}, &opaque{x}}, {x, &opaque{x}},
	} {
		assert.Zero(t, testing.AllocsPerRun(5, func() { dh.Overlap(pair[0], pair[1]) }), "%T and %T", pair[0], pair[1])
	}
}

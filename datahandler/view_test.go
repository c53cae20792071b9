package datahandler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	dh "github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/datahandler/handlertest"
)

func identity(i int) int { return i }

// numbered returns a slice in which each element is its own index.
func numbered(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func contents(h dh.Handler[int]) []int {
	s := make([]int, h.Len())
	for i := range s {
		s[i] = h.At(i)
	}
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func randomRange(r *rand.Rand, n int) (start, end int) {
	a, b := r.IntN(n+1), r.IntN(n+1)
	return min(a, b), max(a, b)
}

// randomView derives a view from one of the shapes of 60 elements.
func randomView(r *rand.Rand, data []int) *dh.View[int] {
	shape := [][]int{{60}, {6, 10}, {10, 6}, {3, 4, 5}, {2, 1, 5, 6}}[r.IntN(5)]
	v := must(dh.NewView(data, dh.Layout(r.IntN(2)), shape...))
	for range r.IntN(4) {
		if shape = v.Shape(); len(shape) == 0 {
			break
		}
		axis := r.IntN(len(shape))
		start, end := randomRange(r, shape[axis])
		switch choice := r.IntN(5); {
		case choice == 0:
			v = v.As(dh.Layout(r.IntN(2)))
		case choice == 1:
			v = v.Split(randomRange(r, v.Len())).(*dh.View[int])
		case choice == 2 && start < shape[axis]:
			v = v.Index(axis, start)
		default:
			v = v.Sub(axis, start, end)
		}
	}
	return v
}

func TestSliceConforms(t *testing.T) {
	assert.NoError(t, handlertest.Check(make(dh.Slice[int], 20), identity))
}

func TestViewsConformAndSpareTheirNeighbours(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		data := numbered(60)
		v := randomView(r, data)
		own := contents(v)
		require.NoError(t, handlertest.Check(v, func(i int) int { return -1 - i }))
		for _, i := range own {
			require.Negative(t, data[i])
			data[i] = i
		}
		require.Equal(t, numbered(60), data)
	}
}

func TestViewIndexing(t *testing.T) {
	right := must(dh.NewView(numbered(24), dh.RowMajor, 2, 3, 4))
	left := must(dh.NewView(numbered(24), dh.ColumnMajor, 2, 3, 4))
	assert.Equal(t, 1*12+2*4+1, *right.Elem(1, 2, 1))
	assert.Equal(t, 1+2*2+1*6, *left.Elem(1, 2, 1))
	assert.Equal(t, []int{5, 6, 17, 18}, contents(right.Index(1, 1).Sub(1, 1, 3)))
	assert.Equal(t, []int{8, 9, 14, 15}, contents(left.Index(1, 1).Sub(1, 1, 3)))
	assert.Equal(t, []int{8, 14, 9, 15}, contents(left.Index(1, 1).Sub(1, 1, 3).As(dh.RowMajor)))

	part := right.Index(2, 0).Split(2, 5).(*dh.View[int])
	assert.Equal(t, []int{3}, part.Shape())
	assert.Equal(t, 12, *part.Elem(1))
	assert.Equal(t, 16, *part.Index(0, 2).Elem())

	for _, outside := range []func(){
		func() { right.Elem(0, 3, 0) }, func() { right.Elem(0) }, func() { right.Sub(1, 2, 4) },
		func() { part.At(3) }, func() { part.At(-1) }, func() { part.Pack(make([]int, 3), 1) },
	} {
		assert.Panics(t, outside)
	}
}

func TestViewRuns(t *testing.T) {
	data := numbered(800)
	m := must(dh.NewView(data, dh.RowMajor, 4, 200))
	assert.Same(t, &data[200], &m.Sub(0, 1, 3).Run(0)[0])
	assert.Len(t, m.Sub(0, 1, 3).Run(0), 400)
	assert.Len(t, must(dh.NewView(data[:6], dh.ColumnMajor, 2, 3)).Run(1), 5)
	assert.Len(t, m.Sub(1, 0, 150).Run(160), 140)
	assert.Nil(t, m.Sub(1, 0, 3).Run(0))
	assert.Nil(t, m.Index(1, 0).Run(0))
	assert.NoError(t, handlertest.Check(m.Sub(1, 0, 150), identity))
}

func TestBadViewsAreRefused(t *testing.T) {
	for _, c := range []struct {
		shape, strides []int
		want           string
	}{
		{[]int{2, 3}, []int{1}, "each axis needs one stride"},
		{[]int{-1}, []int{1}, "negative or too large"},
		{[]int{math.MaxInt, 2}, []int{1, 1}, "negative or too large"},
		{[]int{2}, []int{-1}, "a stride is negative"},
		{[]int{3}, []int{6}, "12 elements are too few"},
		{[]int{3}, []int{math.MaxInt}, "12 elements are too few"},
		{[]int{2}, []int{0}, "reaches an element twice"},
		{[]int{3, 3}, []int{2, 1}, "reaches an element twice"},
	} {
		_, err := dh.NewStrided(numbered(12), dh.RowMajor, c.shape, c.strides)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := dh.NewView(numbered(12), dh.RowMajor, 2, 5)
	assert.ErrorContains(t, err, "shape [2 5] has 10 elements, but the slice has 12")
	_, err = dh.NewView(numbered(12), 3, 4, 3)
	assert.ErrorContains(t, err, "neither RowMajor nor ColumnMajor")

	woven := must(dh.NewStrided(numbered(12), dh.RowMajor, []int{3, 2}, []int{2, 3}))
	assert.Equal(t, []int{0, 3, 2, 5, 4, 7}, contents(woven))
}

func BenchmarkPack(b *testing.B) {
	m := must(dh.NewView(make([]float64, 1024*40), dh.RowMajor, 1024, 40))
	for _, columns := range []int{1, 2, 32} {
		b.Run(fmt.Sprint(columns, " columns"), func(b *testing.B) {
			v, buf := m.Sub(1, 0, columns), make([]float64, 1024*columns)
			b.SetBytes(int64(8 * len(buf)))
			for b.Loop() {
				v.Pack(buf, 0)
			}
		})
	}
}

func TestShortStridesTouchNothingElse(t *testing.T) {
	shortStrides(t, func(i int) float32 { return float32(i) })
	shortStrides(t, func(i int) int64 { return int64(i) << 31 })
	shortStrides(t, func(i int) int16 { return int16(i) })
	shortStrides(t, func(i int) [3]int32 { return [3]int32{int32(i), 1, int32(-i)} })
	shortStrides(t, func(i int) string { return fmt.Sprint(i) })
}

// shortStrides compares Pack and Unpack with At and Set, on rows so close that a vector holds several.
func shortStrides[T comparable](t *testing.T, value func(int) T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 400 {
		width, rows := 1+r.IntN(5), r.IntN(70)
		stride := width + r.IntN(12)
		plane := rows*stride + r.IntN(3)
		var arrays [2][]T
		var views [2]*dh.View[T]
		for i := range arrays {
			for j := range 2*plane + 40 {
				arrays[i] = append(arrays[i], value(j))
			}
			views[i] = must(dh.NewStrided(arrays[i][17:], dh.RowMajor, []int{2, rows, width}, []int{plane, stride, 1}))
		}
		start, end := randomRange(r, views[0].Len())
		packed := make([]T, end-start+20)
		want := make([]T, len(packed))
		views[0].Pack(packed[:end-start], start)
		for i := start; i < end; i++ {
			want[i-start] = views[1].At(i)
			views[1].Set(i, value(-i))
		}
		require.Equal(t, want, packed)
		for i := start; i < end; i++ {
			packed[i-start] = value(-i)
		}
		views[0].Unpack(start, packed[:end-start])
		require.Equal(t, arrays[1], arrays[0])
	}
}

package datahandler_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	dh "github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/datahandler/handlertest"
)

// opaque is a handler with only the four methods.
type opaque struct{ s []int }

func (o *opaque) Len() int                             { return len(o.s) }
func (o *opaque) At(i int) int                         { return o.s[i] }
func (o *opaque) Set(i, v int)                         { o.s[i] = v }
func (o *opaque) Split(start, end int) dh.Handler[int] { return &opaque{o.s[start:end]} }

func TestConcatConforms(t *testing.T) {
	long, column := numbered(200), must(dh.NewView(numbered(12), dh.RowMajor, 4, 3)).Index(1, 2)
	inner := must(dh.ConcatSlices([]int{-1}, nil, long))
	c := must(dh.NewConcat(column, dh.Slice[int]{}, inner, &opaque{[]int{-2, -3}}))

	assert.Len(t, c.Parts(), 4)
	assert.Equal(t, slices.Concat([]int{2, 5, 8, 11, -1}, long, []int{-2, -3}), contents(c))
	assert.Nil(t, c.Run(4), "a short part")
	assert.Same(t, &long[1], &c.Run(6)[0])
	assert.NoError(t, handlertest.Check(c, identity))
	assert.NoError(t, handlertest.Check(must(dh.NewConcat[int]()), identity))
}

// wrapper has Run, but is not a Slice and has no Pack.
type wrapper struct{ dh.Slice[int] }

func (w wrapper) Split(start, end int) dh.Handler[int] { return wrapper{w.Slice[start:end]} }

func TestConcatOfWrappersConforms(t *testing.T) {
	c := must(dh.NewConcat(wrapper{numbered(5)}, wrapper{numbered(3)}))
	assert.NoError(t, handlertest.Check(c, identity))
}

func TestConcatRefusesSharedMemory(t *testing.T) {
	x, o := numbered(10), &opaque{[]int{1}}
	_, err := dh.ConcatSlices(x[:3], nil, x[3:6], x[8:], x[5:7])
	assert.ErrorContains(t, err, "parts 2 and 4 of the concatenation share memory")
	_, err = dh.NewConcat(o, dh.Slice[int](x), o)
	assert.ErrorContains(t, err, "parts 0 and 2 of")
	_, err = dh.NewConcat(o, nil)
	assert.ErrorContains(t, err, "part 1 of the concatenation is nil")
}

func BenchmarkConcat(b *testing.B) {
	bucket := func() *dh.Concat[float32] {
		parts := make([][]float32, 4096)
		for i := range parts {
			parts[i] = make([]float32, 16)
		}
		return must(dh.ConcatSlices(parts...))
	}
	c, other := bucket(), bucket()
	b.Run("Pack", func(b *testing.B) {
		buf := make([]float32, c.Len())
		for b.Loop() {
			c.Pack(buf, 0)
		}
	})
	b.Run("Overlap", func(b *testing.B) {
		for b.Loop() {
			dh.Overlap(c, other)
		}
	})
}

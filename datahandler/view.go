package datahandler

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Layout is the order in which a [View] numbers its elements. Collectives pair
// elements by number, so the views in one collective should agree in layout.
type Layout uint8

const (
	// RowMajor counts the last index fastest, as Go, C and Kokkos's LayoutRight do.
	RowMajor Layout = iota
	// ColumnMajor counts the first index fastest, as Fortran and LayoutLeft do.
	ColumnMajor
)

// fastestFirst returns the axes of a view, from the one that counts fastest.
func (l Layout) fastestFirst(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	if l == RowMajor {
		slices.Reverse(axes)
	}
	return axes
}

// View presents part of a slice as an array of any number of dimensions, each with
// its own stride. It shares the slice's memory, as do the views derived from it.
// Like slicing, its methods panic on an index that is out of range.
type View[T any] struct {
	data   []T // from the array's first element to its last
	layout Layout
	shape  []int
	// strides is nil after Split, which leaves one axis with no single stride.
	strides []int
	// loops are the axes, fastest first, joined where their elements are evenly
	// spaced. There are at least two.
	loops []loop
	// The view is elements start to start+n-1 of what the loops visit.
	start, n int
}

type loop struct{ n, stride int }

// NewView presents data, which holds exactly the elements of the given shape in
// the order of layout.
func NewView[T any](data []T, layout Layout, shape ...int) (*View[T], error) {
	n, err := product(shape)
	if err != nil {
		return nil, err
	}
	if n != len(data) {
		return nil, fmt.Errorf("datahandler: shape %v has %d elements, but the slice has %d", shape, n, len(data))
	}
	strides, stride := make([]int, len(shape)), 1
	for _, axis := range layout.fastestFirst(len(shape)) {
		strides[axis] = stride
		stride *= shape[axis]
	}
	return NewStrided(data, layout, shape, strides)
}

// NewStrided presents the elements data[i*strides[0] + j*strides[1] + ...] for all
// indices within shape. Strides may not be negative, nor reach an element twice.
func NewStrided[T any](data []T, layout Layout, shape, strides []int) (*View[T], error) {
	if layout > ColumnMajor {
		return nil, fmt.Errorf("datahandler: layout %d is neither RowMajor nor ColumnMajor", layout)
	}
	n, err := product(shape)
	if err != nil {
		return nil, err
	}
	if err := checkStrides(shape, strides, n, len(data)); err != nil {
		return nil, fmt.Errorf("datahandler: shape %v with strides %v: %w", shape, strides, err)
	}
	v := newView(data, 0, layout, slices.Clone(shape), append([]int{}, strides...))
	if v.revisits() {
		return nil, fmt.Errorf("datahandler: shape %v with strides %v reaches an element twice", shape, strides)
	}
	return v, nil
}

func product(shape []int) (int, error) {
	n := 1
	for _, extent := range shape {
		if extent < 0 || (extent > 0 && n > math.MaxInt/extent) {
			return 0, fmt.Errorf("datahandler: shape %v is negative or too large", shape)
		}
		n *= extent
	}
	return n, nil
}

func checkStrides(shape, strides []int, n, available int) error {
	if len(strides) != len(shape) {
		return errors.New("each axis needs one stride")
	}
	if slices.ContainsFunc(strides, func(stride int) bool { return stride < 0 }) {
		return errors.New("a stride is negative")
	}
	if n == 0 {
		return nil
	}
	short := fmt.Errorf("the slice's %d elements are too few", available)
	if n > available {
		return short
	}
	room := available - 1
	for axis, stride := range strides {
		if stride > 0 && shape[axis]-1 > room/stride {
			return short
		}
		room -= (shape[axis] - 1) * stride
	}
	return nil
}

// newView keeps shape and strides, which must fit data from element first on.
func newView[T any](data []T, first int, layout Layout, shape, strides []int) *View[T] {
	v := &View[T]{layout: layout, shape: shape, strides: strides, n: 1}
	last := first
	for _, axis := range layout.fastestFirst(len(shape)) {
		next, top := loop{shape[axis], strides[axis]}, len(v.loops)-1
		v.n *= next.n
		last += (next.n - 1) * next.stride
		switch {
		case next.n <= 1:
		case top >= 0 && v.loops[top].n*v.loops[top].stride == next.stride:
			v.loops[top].n *= next.n
		default:
			v.loops = append(v.loops, next)
		}
	}
	for len(v.loops) < 2 {
		v.loops = append(v.loops, loop{1, 1})
	}
	if v.n > 0 {
		v.data = data[first : last+1]
	}
	return v
}

// revisits reports whether two elements have one address. They cannot if each
// stride steps over all that the smaller ones span; otherwise it has to look.
func (v *View[T]) revisits() bool {
	span, nested := 0, true
	for _, l := range slices.SortedFunc(slices.Values(v.loops), func(a, b loop) int { return a.stride - b.stride }) {
		nested = nested && (l.n == 1 || l.stride > span)
		span += (l.n - 1) * l.stride
	}
	if nested {
		return false
	}
	seen := make([]bool, len(v.data))
	for i := range v.n {
		offset := v.offset(i)
		if seen[offset] {
			return true
		}
		seen[offset] = true
	}
	return false
}

// Shape returns the extent of each axis.
func (v *View[T]) Shape() []int { return slices.Clone(v.shape) }

// Elem returns the address of the element with the given index on each axis.
func (v *View[T]) Elem(index ...int) *T {
	if len(index) != len(v.shape) {
		panic(fmt.Sprintf("datahandler: %d indices for shape %v", len(index), v.shape))
	}
	if v.strides == nil {
		return &v.data[v.offset(index[0])]
	}
	offset := 0
	for axis, i := range index {
		checkRange(i, i+1, v.shape[axis])
		offset += i * v.strides[axis]
	}
	return &v.data[offset]
}

// Sub returns the view in which one axis is narrowed to indices start to end-1.
func (v *View[T]) Sub(axis, start, end int) *View[T] {
	checkRange(start, end, v.shape[axis])
	if v.strides == nil {
		return v.window(start, end)
	}
	shape := v.Shape()
	shape[axis] = end - start
	return newView(v.data, start*v.strides[axis], v.layout, shape, v.strides)
}

// Index returns the view, of one axis fewer, in which that axis is fixed at i.
// For a matrix, Index(0, i) is a row and Index(1, i) a column.
func (v *View[T]) Index(axis, i int) *View[T] {
	checkRange(i, i+1, v.shape[axis])
	if v.strides == nil {
		return newView(v.data, v.offset(i), v.layout, nil, []int{})
	}
	without := func(s []int) []int { return slices.Delete(slices.Clone(s), axis, axis+1) }
	return newView(v.data, i*v.strides[axis], v.layout, without(v.shape), without(v.strides))
}

// As returns the same array, numbered in the order of layout. It moves no data,
// and lets a column-major array be reduced with row-major ones.
func (v *View[T]) As(layout Layout) *View[T] {
	if v.strides == nil {
		return v
	}
	return newView(v.data, 0, layout, v.shape, v.strides)
}

func checkRange(start, end, n int) {
	if start < 0 || end < start || end > n {
		panic(fmt.Sprintf("datahandler: range [%d:%d] is outside length %d", start, end, n))
	}
}

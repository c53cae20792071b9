package grid_test

import (
	"iter"
	"slices"

	"github.com/tutti/tutti/grid"
)

// within yields the coordinates of a rank's block and of margin cells round it, in row-major order.
func within[T any](a *grid.Array[T], margin int) iter.Seq[[]int] {
	lo, hi := a.Bounds()
	var walk func(at []int, yield func([]int) bool) bool
	walk = func(at []int, yield func([]int) bool) bool {
		axis := len(at)
		if axis == len(lo) {
			return yield(at)
		}
		for i := lo[axis] - margin; i < hi[axis]+margin; i++ {
			if !walk(append(at, i), yield) {
				return false
			}
		}
		return true
	}
	return func(yield func([]int) bool) { walk(make([]int, 0, len(lo)), yield) }
}

// number returns a cell's place in row-major order, from 1, or 0 if it is outside the array.
func number(at, shape []int, periodic ...int) (n int) {
	for axis, i := range at {
		if slices.Contains(periodic, axis) {
			i = (i%shape[axis] + shape[axis]) % shape[axis]
		}
		if i < 0 || i >= shape[axis] {
			return 0
		}
		n = n*shape[axis] + i
	}
	return n + 1
}

// fill sets each cell of the block to its number times a factor.
func fill(a *grid.Array[int32], shape []int, factor int) {
	for at := range within(a, 0) {
		*a.Elem(at...) = int32(number(at, shape) * factor)
	}
}

// wrong returns the first cell within margin that does not hold its number times a factor, or nil.
func wrong(a *grid.Array[int32], margin int, shape []int, factor int, periodic ...int) []int {
	for at := range within(a, margin) {
		if int(*a.Elem(at...)) != number(at, shape, periodic...)*factor {
			return at
		}
	}
	return nil
}

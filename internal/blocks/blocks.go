// Package blocks is the geometry of an array that is divided among ranks: who has which
// block, who fills whose halo, and which part of a file is which box. It is pure.
package blocks

import (
	"cmp"
	"slices"
)

// Box is the cells from Lo up to, but not including, Hi on each axis.
type Box struct{ Lo, Hi []int }

// Shape returns the extent of each axis.
func (b Box) Shape() []int {
	shape := make([]int, len(b.Lo))
	for axis := range shape {
		shape[axis] = b.Hi[axis] - b.Lo[axis]
	}
	return shape
}

// Len returns the number of cells.
func (b Box) Len() int { return product(b.Shape()) }

// Clone returns a box that shares no memory with b.
func (b Box) Clone() Box { return Box{slices.Clone(b.Lo), slices.Clone(b.Hi)} }

// Intersect returns the cells that are in both boxes, if there are any.
func (b Box) Intersect(other Box) (both Box, ok bool) {
	for axis := range b.Lo {
		if max(b.Lo[axis], other.Lo[axis]) >= min(b.Hi[axis], other.Hi[axis]) {
			return Box{}, false
		}
	}
	both = b.Clone()
	for axis := range b.Lo {
		both.Lo[axis], both.Hi[axis] = max(b.Lo[axis], other.Lo[axis]), min(b.Hi[axis], other.Hi[axis])
	}
	return both, true
}

func product(extents []int) int {
	n := 1
	for _, extent := range extents {
		n *= extent
	}
	return n
}

// Division cuts each axis of Shape into Parts, whose lengths differ by one at most. Ranks
// number the blocks with the last axis fastest.
type Division struct{ Shape, Parts []int }

// Divide returns the division with the fewest empty blocks, and of those the one with the
// least surface. In a tie it cuts the earlier axes, whose faces have the longer rows.
func Divide(shape []int, ranks int) Division {
	type choice struct {
		parts           []int
		filled, surface int
	}
	var divisors []int
	for n := ranks; n > 0; n-- {
		if ranks%n == 0 {
			divisors = append(divisors, n)
		}
	}
	// best[n] is the best way to cut the axes after this one into n blocks.
	best, cells := map[int]choice{1: {filled: 1}}, product(shape)
	for _, extent := range slices.Backward(shape) {
		next := map[int]choice{}
		for _, n := range divisors {
			for _, parts := range divisors {
				rest, ok := best[n/parts]
				if !ok || n%parts != 0 {
					continue
				}
				filled := min(parts, extent)
				c := choice{filled: filled * rest.filled, surface: filled*(cells/extent) + rest.surface}
				if cmp.Or(cmp.Compare(next[n].filled, c.filled), cmp.Compare(c.surface, next[n].surface)) < 0 {
					c.parts = append([]int{parts}, rest.parts...)
					next[n] = c
				}
			}
		}
		best = next
	}
	return Division{shape, best[ranks].parts}
}

// start returns where a part begins when n cells are cut into parts, the longer ones first.
func start(n, parts, part int) int { return part*(n/parts) + min(part, n%parts) }

// span returns the cells of one part of an axis.
func (d Division) span(axis, part int) (lo, hi int) {
	return start(d.Shape[axis], d.Parts[axis], part), start(d.Shape[axis], d.Parts[axis], part+1)
}

// owner returns the part of an axis that has a cell.
func (d Division) owner(axis, cell int) int {
	short, longer := d.Shape[axis]/d.Parts[axis], d.Shape[axis]%d.Parts[axis]
	if cell < longer*(short+1) {
		return cell / (short + 1)
	}
	return (cell - longer) / short
}

// position returns which part of each axis a rank has.
func (d Division) position(rank int) []int {
	at := make([]int, len(d.Parts))
	for axis, parts := range slices.Backward(d.Parts) {
		at[axis], rank = rank%parts, rank/parts
	}
	return at
}

// Block returns a rank's cells. No block is larger than rank 0's.
func (d Division) Block(rank int) Box {
	b := Box{make([]int, len(d.Shape)), make([]int, len(d.Shape))}
	for axis, part := range d.position(rank) {
		b.Lo[axis], b.Hi[axis] = d.span(axis, part)
	}
	return b
}

// Owners calls visit with each rank that has cells of b, which is not empty, and those cells.
func (d Division) Owners(b Box, visit func(rank int, cells Box)) {
	var walk func(axis, rank int)
	walk = func(axis, rank int) {
		if axis == len(d.Shape) {
			cells, _ := d.Block(rank).Intersect(b)
			visit(rank, cells)
			return
		}
		for part := d.owner(axis, b.Lo[axis]); part <= d.owner(axis, b.Hi[axis]-1); part++ {
			walk(axis+1, rank*d.Parts[axis]+part)
		}
	}
	walk(0, 0)
}

package blocks

import "slices"

// Chunks cuts an array into boxes that are each one stretch of its file, and deals them to
// ranks, so that a rank's chunks follow each other.
type Chunks struct {
	shape   []int // slowest axis first
	fortran bool
	ranks   int
	// A chunk has one index on the axes before axis, one of its parts, and all of the rest.
	axis, parts int
	n           int
}

// NewChunks returns chunks of at most limit cells. In Fortran's order the first index counts fastest.
func NewChunks(shape []int, fortran bool, limit, ranks int) Chunks {
	c := Chunks{shape: slices.Clone(shape), fortran: fortran, ranks: ranks}
	if fortran {
		slices.Reverse(c.shape)
	}
	for product(c.shape[c.axis+1:]) > limit {
		c.axis++
	}
	step := limit / product(c.shape[c.axis+1:])
	c.parts = (c.shape[c.axis] + step - 1) / step
	c.n = product(c.shape[:c.axis]) * c.parts
	return c
}

// Rounds returns the most chunks that a rank has.
func (c Chunks) Rounds() int { return start(c.n, c.ranks, 1) }

// Of returns a rank's chunk in a round, if it has one, and how many cells precede it in the file.
func (c Chunks) Of(rank, round int) (b Box, before int, ok bool) {
	i := start(c.n, c.ranks, rank) + round
	if i >= start(c.n, c.ranks, rank+1) {
		return Box{}, 0, false
	}
	b = Box{make([]int, len(c.shape)), slices.Clone(c.shape)}
	extent, part, line := c.shape[c.axis], i%c.parts, i/c.parts
	b.Lo[c.axis], b.Hi[c.axis] = start(extent, c.parts, part), start(extent, c.parts, part+1)
	before = (line*extent + b.Lo[c.axis]) * product(c.shape[c.axis+1:])
	for axis, extent := range slices.Backward(c.shape[:c.axis]) {
		b.Lo[axis], b.Hi[axis], line = line%extent, line%extent+1, line/extent
	}
	if c.fortran {
		slices.Reverse(b.Lo)
		slices.Reverse(b.Hi)
	}
	return b, before, true
}

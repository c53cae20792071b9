package blocks

import (
	"maps"
	"slices"
)

// Halo is how one rank's halo is filled: first the wraps, in order, and then the swaps.
// Boxes are in global coordinates, which run past the ends of a periodic axis.
type Halo struct {
	Wraps []Wrap
	Swaps []Swap
}

// Wrap fills the halo of a periodic axis that is not cut, from the rank's own cells.
type Wrap struct {
	Axis int
	// Across is its extent on the other axes.
	Across Box
	Runs   []Run
}

// Run copies N cells along an axis.
type Run struct{ Dst, Src, N int }

// Swap is what goes to one rank and comes from another. Either may be nothing.
// To and From lie at opposite
// offsets from the rank, and all ranks list their swaps in the same order of offsets, so
// they may also be made one at a time. A halo that reaches round to the rank's own block
// gives a swap with itself.
type Swap struct {
	To, From int
	Out, In  []Box
}

// piece is a run of one axis that a peer, which has that part of the axis, gives or takes.
type piece struct {
	Run
	peer int
	// inside says that it is within the taker's block on this axis.
	inside bool
}

// taken returns the pieces that make up one part of an axis and its halo, in order.
func (d Division) taken(axis, part, width int, periodic bool) (pieces []piece) {
	n := d.Shape[axis]
	lo, hi := d.span(axis, part)
	at, end := lo-width, hi+width
	if !periodic {
		at, end = max(at, 0), min(end, n)
	}
	for at < end {
		src := (at%n + n) % n
		peer := d.owner(axis, src)
		_, limit := d.span(axis, peer)
		run := Run{at, src, min(limit-src, end-at)}
		pieces = append(pieces, piece{run, peer, lo <= at && at < hi})
		at += run.N
	}
	return pieces
}

// given returns the pieces that one part of an axis supplies, by taker and then in order.
func (d Division) given(axis, part, width int, periodic bool) (pieces []piece) {
	for taker := range d.Parts[axis] {
		for _, p := range d.taken(axis, taker, width, periodic) {
			if p.peer == part {
				pieces = append(pieces, piece{p.Run, taker, p.inside})
			}
		}
	}
	return pieces
}

// Halo plans a rank's exchange. Each peer is in one swap, with all its faces, edges and
// corners. Wrapped axes travel whole, which makes for few boxes with long rows.
func (d Division) Halo(rank, width int, periodic []bool) (h Halo) {
	at, filled := d.position(rank), d.Block(rank)
	in, out := make([][]piece, len(at)), make([][]piece, len(at))
	for axis, part := range slices.Backward(at) {
		in[axis] = d.taken(axis, part, width, periodic[axis])
		out[axis] = d.given(axis, part, width, periodic[axis])
		if d.Parts[axis] > 1 || !periodic[axis] {
			continue
		}
		w := Wrap{Axis: axis, Across: filled.Clone()}
		for _, p := range in[axis] {
			if !p.inside {
				w.Runs = append(w.Runs, p.Run)
			}
		}
		if filled.Len() > 0 && width > 0 {
			h.Wraps = append(h.Wraps, w)
		}
		filled.Lo[axis], filled.Hi[axis] = -width, d.Shape[axis]+width
		in[axis] = []piece{{Run{-width, -width, d.Shape[axis] + 2*width}, 0, true}}
		out[axis] = in[axis]
	}

	swaps := map[int]Swap{}
	d.combine(out, func(r Run) int { return r.Src }, func(peer int, b Box) {
		offset := d.offset(rank, peer)
		s := swaps[offset]
		s.To, s.Out = peer, append(s.Out, b)
		swaps[offset] = s
	})
	d.combine(in, func(r Run) int { return r.Dst }, func(peer int, b Box) {
		offset := d.offset(peer, rank)
		s := swaps[offset]
		s.From, s.In = peer, append(s.In, b)
		swaps[offset] = s
	})
	for _, offset := range slices.Sorted(maps.Keys(swaps)) {
		h.Swaps = append(h.Swaps, swaps[offset])
	}
	return h
}

// offset numbers the step from one rank's position to another's, round each axis.
func (d Division) offset(from, to int) (n int) {
	a, b := d.position(from), d.position(to)
	for axis, parts := range d.Parts {
		n = n*parts + (b[axis]-a[axis]+parts)%parts
	}
	return n
}

// combine visits every box that takes one piece from each axis, but for the block itself.
func (d Division) combine(pieces [][]piece, first func(Run) int, visit func(peer int, b Box)) {
	b := Box{make([]int, len(pieces)), make([]int, len(pieces))}
	var walk func(axis, peer int, inside bool)
	walk = func(axis, peer int, inside bool) {
		if axis == len(pieces) {
			if !inside {
				visit(peer, b.Clone())
			}
			return
		}
		for _, p := range pieces[axis] {
			b.Lo[axis], b.Hi[axis] = first(p.Run), first(p.Run)+p.N
			walk(axis+1, peer*d.Parts[axis]+p.peer, inside && p.inside)
		}
	}
	walk(0, 0, true)
}

package schedule

import "math/bits"

// A fold defines the canonical reduction tree. The ranks take a power-of-two
// number of seats: two adjacent ranks in each of the first seats, one in each of
// the rest. Seats then pair at distances 1, 2, 4 and so on. Every subtree is a
// range of consecutive ranks, so the tree keeps rank order.
type fold struct {
	seats, pairs int
	// root holds its seat. That moves work, but leaves the tree as it is.
	root int
}

func newFold(size, root int) fold {
	seats := 1 << (bits.Len(uint(size)) - 1)
	return fold{seats: seats, pairs: size - seats, root: root}
}

func (f fold) seat(rank int) int { return rank - min((rank+1)/2, f.pairs) }

// first returns the lowest rank in a seat, and the size for the seat past the last.
func (f fold) first(seat int) int { return seat + min(seat, f.pairs) }

// holder returns the rank that acts for a seat.
func (f fold) holder(seat int) int {
	if seat == f.seat(f.root) {
		return f.root
	}
	return f.first(seat)
}

func (f fold) holds(rank int) bool { return f.holder(f.seat(rank)) == rank }

// mate returns the rank that shares a seat with the given one, if any does.
func (f fold) mate(rank int) (mate int, paired bool) { return rank ^ 1, rank < 2*f.pairs }

// A subtree is the ranks from lo up to hi.
type subtree struct{ lo, hi int }

func (s subtree) leaf() bool { return s.hi-s.lo == 1 }

// subtree returns the one of the given width, in seats, that contains seat.
func (f fold) subtree(seat, width int) subtree {
	lo := seat &^ (width - 1)
	return subtree{f.first(lo), f.first(lo + width)}
}

// halves returns the two children of s in the order in which rank visits them.
// A rank starts from its own leaf and moves outwards, to seat^1, seat^2, seat^3
// and so on, so that two ranks reach each other at about the same time.
func (f fold) halves(s subtree, rank int) (near, far subtree) {
	half := (f.seat(s.hi) - f.seat(s.lo)) / 2
	middle, upperFirst := s.lo+1, rank == s.lo+1
	if half > 0 {
		middle, upperFirst = f.first(f.seat(s.lo)+half), f.seat(rank)&half != 0
	}
	if upperFirst {
		return subtree{middle, s.hi}, subtree{s.lo, middle}
	}
	return subtree{s.lo, middle}, subtree{middle, s.hi}
}

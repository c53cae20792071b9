package schedule

import "math/bits"

// Rabenseifner takes 2 log2 p rounds, in which a rank sends under 2n bytes in
// all: the choice for long vectors. Ranks exchange and reduce halves, quarters
// and so on until each owns one piece, then retrace their steps to spread the
// pieces. If p is no power of two, extra ranks fold in whole, as in
// [RecursiveDoubling].
//
// It serves allreduce, reduce and reduce-scatter in the canonical tree, broadcast
// as a scatter and an allgather, and allgather as [RecursiveDoubling] does.
var Rabenseifner Algorithm = &flat{
	name:          "rabenseifner",
	splits:        true,
	allreduce:     halvingAllreduce,
	reduce:        halvingReduce,
	broadcast:     halvingBroadcast,
	reduceScatter: halvingReduceScatter,
	allgather:     doublingAllgather,
}

// A halving is one rank's view of a vector cut into one piece for each seat.
// The canonical tree pairs neighbours first, and the first exchange splits the
// vector in two, so a seat ends with the piece whose number is its own reversed.
type halving struct {
	group
	fold   fold
	seat   int
	pieces cuts
}

func newHalving(g group, n, root int) halving {
	f := newFold(g.size, root)
	return halving{g, f, f.seat(g.rank), g.shares(n, f.seats)}
}

func (h halving) reversed(seat int) int {
	return int(bits.Reverse(uint(seat)) >> (bits.UintSize - bits.TrailingZeros(uint(h.fold.seats))))
}

func (h halving) peer(d int) int { return h.fold.holder(h.seat ^ d) }

// fromRoot numbers the seat so that the root's is zero and partners stay partners.
func (h halving) fromRoot() int { return h.seat ^ h.fold.seat(h.fold.root) }

// bounds returns the elements that a seat keeps in the exchange at distance d.
func (h halving) bounds(seat, d int) (lo, hi int) {
	width := h.fold.seats / (2 * d)
	first := h.reversed(seat) &^ (width - 1)
	return h.pieces(first), h.pieces(first + width)
}

func (h halving) ours(vector run, d int) run { return vector.span(h.bounds(h.seat, d)) }

func (h halving) theirs(vector run, d int) run { return vector.span(h.bounds(h.seat^d, d)) }

func (h halving) piece(vector run) run { return h.ours(vector, h.fold.seats/2) }

// scratch returns Work, indexed like in, for all that reduce writes on its way.
func (h halving) scratch(in run) run {
	if _, paired := h.fold.mate(h.rank); paired || in.Buffer == Work {
		return h.accumulator(run{}, in)
	}
	return h.window(h.bounds(h.seat, 1))
}

// reduce leaves the seat's piece of the result in out. A rank without a seat
// only hands in its input.
func (h halving) reduce(out, in, scratch run) {
	if mate, paired := h.fold.mate(h.rank); paired {
		if !h.fold.holds(h.rank) {
			h.send(mate, in)
			return
		}
		h.absorb(mate, scratch, in)
		in = scratch
	}
	for d := 1; d < h.fold.seats; d *= 2 {
		to := h.ours(scratch, d)
		if 2*d == h.fold.seats {
			to = out
		}
		h.send(h.peer(d), h.theirs(in, d))
		h.absorb(h.peer(d), to, h.ours(in, d))
		in = scratch
	}
}

func halvingAllreduce(g group, out, in run) {
	h := newHalving(g, in.n, 0)
	if g.delegate(h.fold, out, in) {
		return
	}
	h.reduce(h.piece(out), in, h.scratch(in))
	for d := h.fold.seats / 2; d > 0; d /= 2 {
		g.send(h.peer(d), h.ours(out, d))
		g.recv(h.peer(d), h.theirs(out, d))
	}
	g.unfold(h.fold, out)
}

func halvingReduce(g group, out, in run, root int) {
	h := newHalving(g, in.n, root)
	scratch := h.scratch(in)
	if g.rank != root {
		out = scratch
	}
	h.reduce(h.piece(out), in, scratch)
	if !h.fold.holds(g.rank) {
		return
	}
	for d := h.fold.seats / 2; d > 0; d /= 2 {
		if h.fromRoot()&d != 0 {
			g.send(h.peer(d), h.ours(out, d))
			return
		}
		g.recv(h.peer(d), h.theirs(out, d))
	}
}

// halvingReduceScatter ends with one more message, in which each seat delivers
// the piece that it holds to the ranks that own it.
func halvingReduceScatter(g group, out, in run, c cuts) {
	f := newFold(g.size, 0)
	h := halving{g, f, f.seat(g.rank), func(seat int) int { return c(f.first(seat)) }}
	scratch := h.scratch(in)
	owners := f.subtree(h.reversed(h.seat), 1)
	if owners == (subtree{g.rank, g.rank + 1}) {
		h.reduce(out, in, scratch)
		return
	}
	h.reduce(h.piece(scratch), in, scratch)
	for owner := owners.lo; owner < owners.hi && f.holds(g.rank); owner++ {
		if owner != g.rank {
			g.send(owner, scratch.part(c, owner))
		}
	}
	if source := f.holder(h.reversed(h.seat)); source != g.rank {
		g.recv(source, out)
	} else {
		g.copy(out, scratch.part(c, g.rank))
	}
}

// halvingBroadcast sends no rank what it already has from the scatter.
func halvingBroadcast(g group, buf run, root int) {
	h := newHalving(g, buf.n, root)
	if !h.fold.holds(g.rank) {
		g.recv(h.fold.holder(h.seat), buf)
		return
	}
	for d := 1; d < h.fold.seats; d *= 2 {
		switch h.fromRoot() / d {
		case 0:
			g.send(h.peer(d), h.theirs(buf, d))
		case 1:
			g.recv(h.peer(d), h.ours(buf, d))
		}
	}
	for d := h.fold.seats / 2; d > 0; d /= 2 {
		if h.fromRoot()/d != 1 {
			g.send(h.peer(d), h.ours(buf, d))
		}
		if h.fromRoot()/d != 0 {
			g.recv(h.peer(d), h.theirs(buf, d))
		}
	}
	g.unfold(h.fold, buf)
}

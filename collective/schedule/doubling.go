package schedule

// RecursiveDoubling takes log2 p rounds, in each of which every rank exchanges
// all n bytes: the fewest rounds, for short vectors. If p is no power of two, the
// extra ranks first hand their input to a neighbour and last get the result from
// it, which adds up to two rounds.
//
// It serves allreduce, barrier, allgather and both scans. Its reduce-scatter is
// an allreduce of which each rank keeps a block. Its reduce and broadcast leave
// out the messages that one root does not need, which makes them [Tree]'s.
// Reductions other than scans evaluate the canonical tree.
var RecursiveDoubling Algorithm = &flat{
	name:          "recursive-doubling",
	allreduce:     doublingAllreduce,
	reduce:        treeReduce,
	broadcast:     treeBroadcast,
	reduceScatter: doublingReduceScatter,
	allgather:     doublingAllgather,
	barrier:       emptyAllreduce(doublingAllreduce),
	scan:          doublingScan,
}

// delegate plays the part of a rank that holds no seat, and reports whether this
// rank is one: it hands in to its mate and gets out back.
func (g group) delegate(f fold, out, in run) bool {
	if f.holds(g.rank) {
		return false
	}
	mate, _ := f.mate(g.rank)
	g.send(mate, in)
	g.recv(mate, out)
	return true
}

// unfold passes a seat's result to the rank that delegated, if there is one.
func (g group) unfold(f fold, out run) {
	if mate, paired := f.mate(g.rank); paired {
		g.send(mate, out)
	}
}

func doublingAllreduce(g group, out, in run) {
	f := newFold(g.size, 0)
	if g.delegate(f, out, in) {
		return
	}
	held, acc := in, g.accumulator(out, in)
	if mate, paired := f.mate(g.rank); paired {
		g.absorb(mate, acc, held)
		held = acc
	}
	for d := 1; d < f.seats; d *= 2 {
		if 2*d == f.seats {
			acc = out
		}
		peer := f.holder(f.seat(g.rank) ^ d)
		g.send(peer, held)
		g.absorb(peer, acc, held)
		held = acc
	}
	g.unfold(f, out)
}

func doublingReduceScatter(g group, out, in run, c cuts) {
	whole := g.accumulator(run{}, in)
	doublingAllreduce(g, whole, in)
	g.copy(out, whole.part(c, g.rank))
}

func doublingAllgather(g group, out, in run, c cuts) {
	f := newFold(g.size, 0)
	if g.delegate(f, out, in) {
		return
	}
	seat := f.seat(g.rank)
	mate, paired := f.mate(g.rank)
	if paired {
		g.copy(out.part(c, g.rank), in)
		g.recv(mate, out.part(c, mate))
	}
	for d := 1; d < f.seats; d *= 2 {
		peer, ours, theirs := f.holder(seat^d), f.subtree(seat, d), f.subtree(seat^d, d)
		if ours.leaf() {
			g.send(peer, in)
			g.copy(out.part(c, g.rank), in)
		} else {
			g.send(peer, out.parts(c, ours.lo, ours.hi))
		}
		g.recv(peer, out.parts(c, theirs.lo, theirs.hi))
	}
	g.unfold(f, out)
}

// doublingScan moves the inputs up by shift ranks. Then, for d = 1, 2, 4 and so
// on, every rank puts what the rank d below it holds on the left of its own.
func doublingScan(g group, out, in run, shift int) {
	if shift > 0 && g.rank+shift < g.size {
		g.send(g.rank+shift, in)
	}
	position := g.rank - shift
	if position < 0 {
		return
	}
	held, acc := in, g.accumulator(out, in)
	// target is where a value goes if d is the next distance: it is finished
	// at once unless it still has to be sent or combined.
	target := func(d int) run {
		if d > position && g.rank+d >= g.size {
			return out
		}
		return acc
	}
	if shift > 0 {
		held = target(1)
		g.recv(g.rank-shift, held)
	}
	for d := 1; d < g.size; d *= 2 {
		if g.rank+d < g.size {
			g.send(g.rank+d, held)
		}
		if d <= position {
			g.absorb(g.rank-d, target(2*d), held)
			held = target(2 * d)
		}
	}
	g.copy(out, held)
}

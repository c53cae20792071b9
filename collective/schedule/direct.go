package schedule

import "iter"

// Direct takes one round to move data and two to reduce it, with a message for
// every pair of ranks in each. In an allreduce a rank sends under 2n bytes: it
// reduces its own share of all inputs, then sends that share to all. It suits
// shared memory, where messages are cheap and waiting for a rank is not.
//
// It serves every collective, the uneven ones included. Reductions evaluate the
// canonical tree in at most ⌈log2 p⌉ shares of Work. Scans associate as
// [RecursiveDoubling]'s do.
var Direct Algorithm = &flat{
	name:          "direct",
	splits:        true,
	anyCounts:     true,
	allreduce:     reduceScatterThenAllgather(directReduceScatter, directAllgather),
	reduce:        directReduce,
	broadcast:     directBroadcast,
	reduceScatter: directReduceScatter,
	allgather:     directAllgather,
	gather:        directGather,
	scatter:       directScatter,
	barrier:       func(g group) { directAllgather(g, run{}, run{}, blocks(0)) },
	alltoall:      directAlltoall,
	scan:          directScan,
}

// peers yields the other ranks as in a round-robin tournament: two ranks reach
// each other in the same turn, so no rank is everybody's first.
func (g group) peers() iter.Seq[int] {
	return func(yield func(int) bool) {
		for turn := range g.size {
			if peer := (turn - g.rank + g.size) % g.size; peer != g.rank && !yield(peer) {
				return
			}
		}
	}
}

func directBroadcast(g group, buf run, root int) {
	if g.rank != root {
		g.recv(root, buf)
		return
	}
	for peer := range g.peers() {
		g.send(peer, buf)
	}
}

func directGather(g group, out, in run, c cuts, root int) {
	if g.rank != root {
		g.send(root, in)
		return
	}
	g.copy(out.part(c, root), in)
	for peer := range g.peers() {
		g.recv(peer, out.part(c, peer))
	}
}

func directScatter(g group, out, in run, c cuts, root int) {
	if g.rank != root {
		g.recv(root, out)
		return
	}
	for peer := range g.peers() {
		g.send(peer, in.part(c, peer))
	}
	g.copy(out, in.part(c, root))
}

func directAllgather(g group, out, in run, c cuts) {
	directBroadcast(g, in, g.rank)
	directGather(g, out, in, c, g.rank)
}

func directAlltoall(g group, out, in run, outCuts, inCuts cuts) {
	own := out.part(outCuts, g.rank)
	directScatter(g, own, in, inCuts, g.rank)
	directGather(g, out, own, outCuts, g.rank)
}

func directReduceScatter(g group, out, in run, c cuts) {
	e := newEvaluation(g, out, in.part(c, g.rank))
	e.visit(e.all(), func(peer int) { g.send(peer, in.part(c, peer)) })
	e.reduce(e.all(), result)
}

func directReduce(g group, out, in run, root int) {
	c := g.shares(in.n, g.size)
	share := out.part(c, g.rank)
	if g.rank != root {
		share = g.accumulator(run{}, in.part(c, g.rank))
	}
	directReduceScatter(g, share, in, c)
	directGather(g, out, share, c, root)
}

// directScan has each rank compute every prefix of its share, with the steps that
// doublingScan spreads over the ranks.
func directScan(g group, out, in run, shift int) {
	c, inputs := g.shares(in.n, g.size), g.size-shift
	own := in.part(c, g.rank)
	prefixes, each := g.alloc(inputs*own.n), blocks(own.n)
	if g.rank < inputs {
		directScatter(g, prefixes.part(each, g.rank), in, c, g.rank)
	}
	for peer := range g.peers() {
		if peer < inputs {
			g.recv(peer, prefixes.part(each, peer))
		}
	}
	for d := 1; d < inputs; d *= 2 {
		for i := inputs - 1; i >= d; i-- {
			g.combine(prefixes.part(each, i), prefixes.part(each, i-d), prefixes.part(each, i))
		}
	}
	for peer := range g.peers() {
		if peer >= shift {
			g.send(peer, prefixes.part(each, peer-shift))
		}
	}
	if g.rank >= shift {
		directGather(g, out, prefixes.part(each, g.rank-shift), c, g.rank)
	}
}

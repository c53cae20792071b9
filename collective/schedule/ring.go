package schedule

// Ring takes 2(p-1) rounds, in each of which every rank sends n/p bytes to the
// next: the fewest bytes at any p, and only between neighbours.
//
// It serves allreduce and its two halves, reduce-scatter and allgather. Each
// share starts its way round at another rank, so they do not keep rank order.
// Broadcast and reduce pass the whole vector along a chain, which the segments of
// a long vector fill like a pipeline; reduce keeps rank order.
var Ring Algorithm = &flat{
	name:          "ring",
	rotates:       true,
	splits:        true,
	allreduce:     reduceScatterThenAllgather(ringReduceScatter, ringAllgather),
	reduce:        chainReduce,
	broadcast:     chainBroadcast,
	reduceScatter: ringReduceScatter,
	allgather:     ringAllgather,
}

func ringReduceScatter(g group, out, in run, c cuts) {
	longest := 0
	for rank := range g.size {
		longest = max(longest, in.part(c, rank).n)
	}
	held, acc := in.part(c, g.after(-1)), g.alloc(longest)
	for behind := 2; behind <= g.size; behind++ {
		g.send(g.after(1), held)
		own := in.part(c, g.after(-behind))
		held = acc.span(0, own.n)
		if behind == g.size {
			held = out
		}
		g.absorb(g.after(-1), held, own)
	}
}

func ringAllgather(g group, out, in run, c cuts) {
	g.send(g.after(1), in)
	g.copy(out.part(c, g.rank), in)
	for behind := 1; behind < g.size; behind++ {
		part := out.part(c, g.after(-behind))
		g.recv(g.after(-1), part)
		if behind < g.size-1 {
			g.send(g.after(1), part)
		}
	}
}

// chainReduce runs two chains, from the lowest and from the highest rank, that
// meet at the root.
func chainReduce(g group, out, in run, root int) {
	var children []int
	if g.rank > 0 && g.rank <= root {
		children = append(children, g.rank-1)
	}
	if g.rank < g.size-1 && g.rank >= root {
		children = append(children, g.rank+1)
	}
	parent := noParent
	if g.rank < root {
		parent = g.rank + 1
	} else if g.rank > root {
		parent = g.rank - 1
	}
	g.reduceUp(out, in, parent, children)
}

func chainBroadcast(g group, buf run, root int) {
	if g.rank != root {
		g.recv(g.after(-1), buf)
	}
	if g.after(1) != root {
		g.send(g.after(1), buf)
	}
}

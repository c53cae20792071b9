package schedule

// Star takes two rounds and 2(p-1) messages of all n bytes: every rank sends to
// one, which reduces in the canonical tree and answers. Each of the others waits
// only once, which suits short vectors on more ranks than cores.
//
// It serves allreduce, reduce, reduce-scatter, allgather and barrier. Its
// broadcast, gather and scatter are [Direct]'s.
var Star Algorithm = star

var star = &flat{
	name:          "star",
	allreduce:     reduceThenBroadcast(starReduce, directBroadcast),
	reduce:        starReduce,
	broadcast:     directBroadcast,
	reduceScatter: reduceThenScatter(starReduce, directScatter),
	allgather:     gatherThenBroadcast(directGather, directBroadcast),
	gather:        directGather,
	scatter:       directScatter,
	barrier:       emptyAllreduce(reduceThenBroadcast(starReduce, directBroadcast)),
}

func starReduce(g group, out, in run, root int) {
	if g.rank != root {
		g.send(root, in)
		return
	}
	e := newEvaluation(g, out, in)
	e.reduce(e.all(), result)
}

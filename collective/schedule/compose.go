package schedule

// The functions in this file make one stage out of others.

func reduceThenBroadcast(reduce reduceStage, broadcast broadcastStage) allreduceStage {
	return func(g group, out, in run) {
		reduce(g, out, in, 0)
		broadcast(g, out, 0)
	}
}

func reduceThenScatter(reduce reduceStage, scatter rootedPartsStage) partsStage {
	return func(g group, out, in run, c cuts) {
		var whole run
		if g.rank == 0 {
			whole = g.accumulator(whole, in)
		}
		reduce(g, whole, in, 0)
		scatter(g, out, whole, c, 0)
	}
}

func gatherThenBroadcast(gather rootedPartsStage, broadcast broadcastStage) partsStage {
	return func(g group, out, in run, c cuts) {
		gather(g, out, in, c, 0)
		broadcast(g, out, 0)
	}
}

func reduceScatterThenAllgather(reduceScatter, allgather partsStage) allreduceStage {
	return func(g group, out, in run) {
		c := g.shares(in.n, g.size)
		own := out.part(c, g.rank)
		reduceScatter(g, own, in, c)
		allgather(g, out, own, c)
	}
}

func emptyAllreduce(allreduce allreduceStage) func(group) {
	return func(g group) { allreduce(g, run{}, run{}) }
}

package schedule

// Mesh takes one round and p(p-1) messages of all n bytes: every rank sends to
// every other, and reduces all inputs itself in the canonical tree. No rank waits
// twice, which suits short vectors on a few more ranks than cores.
//
// That is its allreduce and barrier. Its other collectives are [Star]'s.
var Mesh Algorithm = func() *flat {
	mesh := *star
	mesh.name, mesh.allreduce, mesh.barrier = "mesh", meshAllreduce, emptyAllreduce(meshAllreduce)
	return &mesh
}()

func meshAllreduce(g group, out, in run) {
	directBroadcast(g, in, g.rank)
	e := newEvaluation(g, out, in)
	e.reduce(e.all(), result)
}

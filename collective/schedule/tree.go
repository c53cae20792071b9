package schedule

import "slices"

// Tree takes ⌈log2 p⌉ rounds to reduce or broadcast along a binomial tree, in
// p-1 messages of all n bytes, and twice that for allreduce: the fewest messages.
//
// It serves reduce, broadcast, gather and scatter, and composes allreduce,
// reduce-scatter, allgather and barrier from them, through rank 0. Reductions
// evaluate the canonical tree, whichever rank is the root.
var Tree Algorithm = tree

var tree = &flat{
	name:          "tree",
	allreduce:     reduceThenBroadcast(treeReduce, treeBroadcast),
	reduce:        treeReduce,
	broadcast:     treeBroadcast,
	reduceScatter: reduceThenScatter(treeReduce, treeScatter),
	allgather:     gatherThenBroadcast(treeGather, treeBroadcast),
	gather:        treeGather,
	scatter:       treeScatter,
	barrier:       emptyAllreduce(reduceThenBroadcast(treeReduce, treeBroadcast)),
}

const noParent = -1

// A treeNode is a rank's place in the binomial tree.
type treeNode struct {
	parent int
	// below is the rank and its descendants.
	below subtree
	// children come nearest first; branches[i] is what lies below children[i].
	children []int
	branches []subtree
}

func (g group) treeNode(root int) treeNode {
	f := newFold(g.size, root)
	node := treeNode{parent: noParent, below: subtree{0, g.size}}
	if mate, paired := f.mate(g.rank); paired {
		if !f.holds(g.rank) {
			return treeNode{parent: mate, below: subtree{g.rank, g.rank + 1}}
		}
		node.children, node.branches = []int{mate}, []subtree{{mate, mate + 1}}
	}
	seat := f.seat(g.rank)
	for d := 1; d < f.seats; d *= 2 {
		if (seat^f.seat(root))&d != 0 {
			node.parent, node.below = f.holder(seat^d), f.subtree(seat, d)
			break
		}
		node.children = append(node.children, f.holder(seat^d))
		node.branches = append(node.branches, f.subtree(seat^d, d))
	}
	return node
}

// reduceUp combines in with each child's message in turn, and sends the result to
// parent, or leaves it in out on the root.
func (g group) reduceUp(out, in run, parent int, children []int) {
	held := in
	for i, child := range children {
		to := out
		if parent != noParent || i < len(children)-1 {
			to = g.accumulator(out, held)
		}
		g.absorb(child, to, held)
		held = to
	}
	if parent != noParent {
		g.send(parent, held)
	}
}

func treeReduce(g group, out, in run, root int) {
	node := g.treeNode(root)
	g.reduceUp(out, in, node.parent, node.children)
}

func treeBroadcast(g group, buf run, root int) {
	node := g.treeNode(root)
	if node.parent != noParent {
		g.recv(node.parent, buf)
	}
	for _, child := range slices.Backward(node.children) {
		g.send(child, buf)
	}
}

func treeGather(g group, out, in run, c cuts, root int) {
	node := g.treeNode(root)
	if node.below.leaf() {
		g.send(node.parent, in)
		return
	}
	if g.rank != root {
		out = g.window(c(node.below.lo), c(node.below.hi))
	}
	g.copy(out.part(c, g.rank), in)
	for i, branch := range node.branches {
		g.recv(node.children[i], out.parts(c, branch.lo, branch.hi))
	}
	if g.rank != root {
		g.send(node.parent, out.parts(c, node.below.lo, node.below.hi))
	}
}

func treeScatter(g group, out, in run, c cuts, root int) {
	node := g.treeNode(root)
	if node.below.leaf() {
		g.recv(node.parent, out)
		return
	}
	if g.rank != root {
		in = g.window(c(node.below.lo), c(node.below.hi))
		g.recv(node.parent, in.parts(c, node.below.lo, node.below.hi))
	}
	for i, branch := range slices.Backward(node.branches) {
		g.send(node.children[i], in.parts(c, branch.lo, branch.hi))
	}
	g.copy(out, in.part(c, g.rank))
}

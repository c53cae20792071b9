package schedule

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
)

// DoubleTree returns NCCL's double binary tree: up to 2⌈log2 p⌉ rounds, in which a rank
// sends 2n bytes. Each half of the vector is reduced up a binary tree and broadcast
// down it, and the inner ranks of one tree are the leaves of the other. A half flows
// through its tree in up to the given number of chunks, of at least 32 KiB each.
//
// It serves allreduce, not in rank order, and is named as in "double-tree(chunks=8)".
func DoubleTree(chunks int) Algorithm { return doubleTree{chunks} }

type doubleTree struct{ chunks int }

func (a doubleTree) Name() string { return fmt.Sprintf("double-tree(chunks=%d)", a.chunks) }

func (a doubleTree) String() string { return a.Name() }

func (a doubleTree) Schedule(p Params) (Schedule, error) { return scheduleStaged(a, p) }

func (a doubleTree) With(parameter string, value int) (Algorithm, error) {
	if parameter != "chunks" {
		return nil, fmt.Errorf("there is no parameter %q, only chunks", parameter)
	}
	_, err := doubleTree{value}.stages()
	return doubleTree{value}, err
}

func (a doubleTree) stages() (*flat, error) {
	const most = 1024
	if a.chunks < 1 || a.chunks > most {
		return nil, fmt.Errorf("chunks is %d: it must be from 1 to %d", a.chunks, most)
	}
	return &flat{name: a.Name(), rotates: true, irregular: true, allreduce: a.allreduce}, nil
}

// An edge joins two ranks of a binary tree, as one of them sees it.
type edge struct {
	peer int
	// height is that of the lower end. Leaves have 0.
	height int
}

// binaryNode returns the edges at a position of the tree whose leaves are the odd
// positions, and in which a node's height is its number of trailing zeros. Position 0
// is the root, with one child.
func binaryNode(position, size int) (parent edge, children []edge) {
	to := func(child int) edge { return edge{child, bits.TrailingZeros(uint(child))} }
	if position == 0 {
		return edge{peer: noParent}, []edge{to(1 << (bits.Len(uint(size-1)) - 1))}
	}
	bit := position & -position
	if parent = (edge{position - bit, to(position).height}); position&(2*bit) == 0 && position+bit < size {
		parent.peer = position + bit
	}
	for d := bit / 2; d > 0; d /= 2 {
		if position+d < size {
			children = append(children, to(position+d))
			break
		}
	}
	if bit > 1 {
		children = append(children, to(position-bit/2))
	}
	return parent, children
}

// twinNode is binaryNode in the second tree, which mirrors the first on an even number of
// ranks, and is shifted by one on an odd number.
func twinNode(rank, size int) (parent edge, children []edge) {
	position, rankAt := size-1-rank, func(position int) int { return size - 1 - position }
	if size%2 == 1 {
		position, rankAt = (rank+size-1)%size, func(position int) int { return (position + 1) % size }
	}
	if parent, children = binaryNode(position, size); parent.peer != noParent {
		parent.peer = rankAt(parent.peer)
	}
	for i := range children {
		children[i].peer = rankAt(children[i].peer)
	}
	return parent, children
}

// A timedStep is one end of a message. Both ends give a message the same tick, so
// that the messages of all trees and chunks match in order.
type timedStep struct {
	// Sends have even ticks, and their receives the next.
	tick int
	add  func()
}

func (a doubleTree) allreduce(g group, out, in run) {
	const shortestChunk = 32 << 10
	chunks := min(max(in.n/2/max(shortestChunk/max(g.elemSize, 1), 1), 1), a.chunks)
	parts := g.shares(in.n, 2*chunks)
	var steps []timedStep
	for half, node := range []func(rank, size int) (edge, []edge){binaryNode, twinNode} {
		parent, children := node(g.rank, g.size)
		for chunk := range chunks {
			part := half*chunks + chunk
			for _, s := range g.throughTree(out.part(parts, part), in.part(parts, part), parent, children) {
				steps = append(steps, timedStep{s.tick + 2*chunk, s.add})
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b timedStep) int { return cmp.Compare(a.tick, b.tick) })
	for _, s := range steps {
		s.add()
	}
}

// throughTree reduces up a tree and broadcasts down it. Children come lowest first.
func (g group) throughTree(out, in run, parent edge, children []edge) (steps []timedStep) {
	up := func(e edge) int { return 2 * e.height }
	down := func(e edge) int { return 2 * (2*bits.Len(uint(g.size-1)) - 1 - e.height) }
	held := in
	for _, child := range children {
		from, to := held, out
		if parent.peer != noParent {
			to = g.accumulator(run{}, from)
		}
		steps = append(steps,
			timedStep{up(child) + 1, func() { g.absorb(child.peer, to, from) }},
			timedStep{down(child), func() { g.send(child.peer, out) }})
		held = to
	}
	if parent.peer != noParent {
		steps = append(steps,
			timedStep{up(parent), func() { g.send(parent.peer, held) }},
			timedStep{down(parent) + 1, func() { g.recv(parent.peer, out) }})
	}
	return steps
}

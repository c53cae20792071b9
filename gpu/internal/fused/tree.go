package fused

import (
	"math/bits"
	"slices"

	"github.com/tutti/tutti/internal/oracle"
)

// Tree is the order in which the kernel combines its inputs.
type Tree struct {
	// leaves lists the inputs from left to right.
	leaves []int
	steps  []step
	depth  int // of the stack that the steps need
}

// step combines the next one to four leaves, as (ab)(cd), and then merges the
// result with some of the earlier ones.
type step struct{ leaves, merges int }

// Fits reports whether the kernel's stack holds the tree, as it does for 16,384
// inputs on equal hosts.
func (t *Tree) Fits() bool {
	const stackDepth = 14
	return t.depth <= stackDepth
}

// Single is the tree of one input.
var Single = NewTree([]int{0})

// NewTree returns the tree that host reductions evaluate, for inputs on the
// given hosts.
func NewTree(hosts []int) *Tree {
	inputs := make([][]*Tree, len(hosts))
	for i := range inputs {
		inputs[i] = []*Tree{leaf(i)}
	}
	return oracle.Reduce(inputs, hosts, join)[0]
}

// ScanTree returns the tree that host scans evaluate for a number of inputs: the longest
// run at the end whose length is a power of two comes last.
func ScanTree(inputs int) *Tree { return scanTree(0, inputs) }

func scanTree(first, end int) *Tree {
	if end-first == 1 {
		return leaf(first)
	}
	middle := end - 1<<(bits.Len(uint(end-first-1))-1)
	return join(scanTree(first, middle), scanTree(middle, end))
}

func leaf(input int) *Tree { return &Tree{leaves: []int{input}, steps: []step{{leaves: 1}}} }

func join(left, right *Tree) *Tree {
	t := &Tree{leaves: slices.Concat(left.leaves, right.leaves)}
	if l, r := len(left.leaves), len(right.leaves); r <= l && l <= 2 {
		t.steps = []step{{leaves: l + r}}
		return t
	}
	t.steps, t.depth = slices.Concat(left.steps, right.steps), max(left.depth, right.depth+1)
	t.steps[len(t.steps)-1].merges++
	return t
}

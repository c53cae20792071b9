package fused

import (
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
		inputs[i] = []*Tree{{leaves: []int{i}, steps: []step{{leaves: 1}}}}
	}
	return oracle.Reduce(inputs, hosts, join)[0]
}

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

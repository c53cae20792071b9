package fused

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/oracle"
)

func bracket(left, right string) string { return "(" + left + " " + right + ")" }

// spell follows the steps as the kernel does, and also returns its deepest stack.
func spell(t *Tree) (top string, deepest int) {
	var stack []string
	leaves := t.leaves
	for i, s := range t.steps {
		if i > 0 {
			stack = append(stack, top)
		}
		deepest = max(deepest, len(stack))
		var names []string
		for _, leaf := range leaves[:s.leaves] {
			names = append(names, strconv.Itoa(leaf))
		}
		top, leaves = oracle.Tree(names, bracket), leaves[s.leaves:]
		for range s.merges {
			top, stack = bracket(stack[len(stack)-1], top), stack[:len(stack)-1]
		}
	}
	return top, deepest
}

func TestStepsEvaluateTheHostsTree(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for round := range 140 {
		hosts, inputs, known := make([]int, 1+round/2), [][]string{{"0"}}, 1
		for rank := 1; rank < len(hosts); rank++ {
			hosts[rank] = round % 2 * rng.IntN(known+1)
			inputs, known = append(inputs, []string{strconv.Itoa(rank)}), max(known, hosts[rank]+1)
		}
		tree := NewTree(hosts)
		text, depth := spell(tree)
		require.Equal(t, oracle.Reduce(inputs, hosts, bracket)[0], text)
		require.Equal(t, depth, tree.depth)
	}
	require.True(t, NewTree(make([]int, 16384)).Fits())
	require.False(t, NewTree(make([]int, 1<<17)).Fits())
}

func TestVectors(t *testing.T) {
	v := Vector{{100, 10}, {200, 5}, {110, 3}}
	require.Equal(t, Vector{{108, 2}, {200, 5}, {110, 1}}, v.Cut(8, 8))
	require.Equal(t, Vector{{112, 1}}, v.Cut(17, 9))
	require.Empty(t, v.Cut(18, 1))
	require.True(t, Same(Vector{{100, 13}}, Vector{v[0], v[2]}))
	require.False(t, Same(Vector{{100, 15}}, v[:2]))
	require.False(t, Overlap(v, Vector{{113, 87}}))
	require.True(t, Overlap(v, Vector{{113, 88}}))
}

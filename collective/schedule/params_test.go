package schedule

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamesRoundTrip(t *testing.T) {
	for _, c := range collectives() {
		got, err := ParseCollective(c.String())
		require.NoError(t, err)
		assert.Equal(t, c, got)
	}
	for _, a := range append(Builtin(), Hierarchical(Direct, Rabenseifner)) {
		got, err := ByName(a.Name())
		require.NoError(t, err)
		assert.True(t, a == got, a)
	}
}

func TestNamesAsUsersWriteThem(t *testing.T) {
	c, err := ParseCollective("Reduce_Scatter")
	require.NoError(t, err)
	assert.Equal(t, ReduceScatter, c)
	a, err := ByName("Tree + RING")
	require.NoError(t, err)
	assert.Equal(t, "tree+ring", a.Name())

	_, err = ParseCollective("sum")
	require.ErrorContains(t, err, `"sum": valid ones are allreduce, reduce,`)
	for _, name := range []string{"", "rign", "tree+", "tree+tree+tree"} {
		_, err = ByName(name)
		require.ErrorContains(t, err, "valid ones are recursive-doubling, rabenseifner, ring, tree", name)
	}
}

func TestLengthsAndInPlace(t *testing.T) {
	type layout struct {
		src, dst, srcOffset, dstOffset int
		inPlace                        bool
	}
	// Each entry is rank 2 of 3, first as the root and then not.
	for c, want := range map[Collective][2]layout{
		Allreduce:     {{5, 5, 0, 0, true}, {5, 5, 0, 0, true}},
		Reduce:        {{5, 5, 0, 0, true}, {src: 5}},
		ReduceScatter: {{15, 5, 0, 10, true}, {15, 5, 0, 10, true}},
		Barrier:       {},
		Broadcast:     {{dst: 5}, {dst: 5}},
		Allgather:     {{5, 15, 10, 0, true}, {5, 15, 10, 0, true}},
		Gather:        {{5, 15, 10, 0, true}, {src: 5}},
		Scatter:       {{15, 5, 0, 10, true}, {dst: 5}},
		Alltoall:      {{15, 15, 0, 0, true}, {15, 15, 0, 0, true}},
		AllgatherV:    {{src: 30, dst: 60}, {src: 30, dst: 60}},
		GatherV:       {{src: 3, dst: 60}, {src: 1}},
		ScatterV:      {{src: 6, dst: 30}, {dst: 10}},
		AlltoallV:     {{src: 6, dst: 60}, {src: 6, dst: 60}},
	} {
		for i, root := range []int{2, 0} {
			p := Params{Collective: c, Rank: 2, Size: 3, Root: root, Count: 5, SendCounts: []int{1, 2, 3}, RecvCounts: []int{10, 20, 30}}
			var got layout
			got.src, got.dst = p.Lengths()
			got.srcOffset, got.dstOffset, got.inPlace = p.InPlace()
			assert.Equal(t, want[i], got, "%v, root %d", c, root)
		}
	}
}

func TestBadParamsNameTheCause(t *testing.T) {
	for want, p := range map[string]Params{
		"0 ranks: need at least 1":     {},
		"unknown collective(99)":       {Collective: 99, Size: 2},
		"rank 2 is not among 2":        {Size: 2, Rank: 2},
		"root -1 is not among 2":       {Size: 2, Root: -1},
		"count -1 is not between":      {Size: 2, Count: -1},
		"is not between 0 and":         {Size: 2, Count: math.MaxInt},
		"hosts of 1 ranks are given":   {Size: 2, Hosts: []int{0}},
		"SendCounts has 0 entries":     {Collective: GatherV, Size: 2},
		"RecvCounts[1] is -3, not bet": {Collective: AllgatherV, Size: 2, RecvCounts: []int{1, -3}},
	} {
		_, err := Direct.Schedule(p)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyTheRootNeedsAllCounts(t *testing.T) {
	s, err := Direct.Schedule(Params{Collective: GatherV, Rank: 1, Size: 2, SendCounts: []int{4, 0}})
	require.NoError(t, err)
	assert.Equal(t, []Step{{Action: Send, Count: 4}}, s.Steps)
	s, err = Direct.Schedule(Params{Collective: ScatterV, Rank: 1, Size: 2, RecvCounts: []int{4, 0}})
	require.NoError(t, err)
	assert.Equal(t, []Step{{Action: Recv, Count: 4, To: Place{Buffer: Dst}}}, s.Steps)
}

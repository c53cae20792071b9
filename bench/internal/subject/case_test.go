package subject

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/bench/internal/race"
)

func int32Case(t *testing.T, name string, op *Op, rank int) *Case {
	spec, err := Find(name)
	require.NoError(t, err)
	element, err := FindType("int32")
	require.NoError(t, err)
	c := &Case{Spec: spec, Type: element, Op: op, Rank: rank, Size: 3, Count: 1024}
	c.Seed(7)
	return c
}

func input(c *Case) []int32 {
	b := make([]byte, c.Bytes())
	race.Fill(b, c.Tile)
	return view[int32](b)
}

func TestWrongCountsEachBadElement(t *testing.T) {
	c := int32Case(t, "reduce_scatter_perf", sum, 1)
	total := make([]int32, 3*c.Count)
	for rank := range 3 {
		for i, x := range input(int32Case(t, c.Name, sum, rank)) {
			total[i] += x
		}
	}
	own := total[c.Count : 2*c.Count]
	require.Zero(t, c.Wrong(bytesOf(own)))
	assert.Greater(t, c.Wrong(bytesOf(total[:c.Count])), 1000, "another rank's block")
	assert.Greater(t, c.Wrong(bytesOf(input(c)[c.Count:2*c.Count])), 1000, "the rank's own input")
	assert.Equal(t, c.Count, c.Wrong(nil))
	own[0]++
	own[len(own)-1]--
	assert.Equal(t, 2, c.Wrong(bytesOf(own)))
	Poison(bytesOf(own))
	assert.Equal(t, c.Count, c.Wrong(bytesOf(own)))
}

func TestNoOpIsRightWithoutCommunication(t *testing.T) {
	for _, op := range Ops {
		c := int32Case(t, "allreduce", op, 0)
		assert.Greater(t, c.Wrong(bytesOf(input(c))), c.Count/2, op.Name)
	}
}

func TestBusFactorsAreThoseOfNCCLTests(t *testing.T) {
	want := map[string]float64{
		"allreduce": 1.5, "allgather": 0.75, "reduce-scatter": 0.75, "alltoall": 0.75, "gather": 0.75, "scatter": 0.75,
		"reduce": 1, "broadcast": 1, "sendrecv": 1,
	}
	for name, factor := range want {
		c := int32Case(t, name, sum, 0)
		c.Size = 4
		p := c.Point(1024, 1024, 1024)
		assert.InDelta(t, float64(p.Bytes)/1024, p.AlgBW, 1e-9, name)
		assert.InDelta(t, factor, p.BusBW/p.AlgBW, 1e-9, name)
	}
}

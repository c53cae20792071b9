package model

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/ranktest/suite"
)

// worstFactors compares a closed form with the play, for every collective that has
// both, on empty and on long vectors.
func worstFactors(t *testing.T, m Machine, a schedule.Algorithm, ranks, ranksPerHost int) (allreduce, worst float64) {
	for c := schedule.Allreduce; c <= schedule.Alltoall; c++ {
		for _, bytes := range []int{0, ranks << 13} {
			w, err := Job{Algorithm: a, Collective: c, Ranks: ranks, RanksPerHost: ranksPerHost, Bytes: bytes, ElemSize: 4}.work()
			require.NoError(t, err)
			w.topology, w.playedRanks = m.Topology, MaxRanks
			closed, closedErr := w.closedForm()
			if SitsOut(closedErr) {
				continue
			}
			played, err := w.cost(math.MaxInt)
			if SitsOut(err) {
				continue
			}
			require.NoError(t, closedErr)
			require.NoError(t, err)
			ratio := closed(m) / played.path(m)
			if worst = max(worst, ratio, 1/ratio); c == schedule.Allreduce {
				allreduce = max(allreduce, ratio, 1/ratio)
			}
		}
	}
	require.Positive(t, worst)
	return allreduce, worst
}

// The factors are those that docs/model.md states.
func TestClosedFormsAgreeWithTheirSchedules(t *testing.T) {
	layouts := []struct {
		ranks, ranksPerHost, ports int
		topology                   Topology
	}{
		{24, 6, 1, nil}, {32, 1, 4, Torus{8, 4}}, {48, 0, 1, nil}, {48, 6, 1, nil}, {51, 7, 1, nil},
		{64, 0, 1, nil}, {64, 1, 1, nil}, {64, 8, 2, nil}, {33, 32, 1, nil}, {64, 2, 1, FatTree{{8, 4}}}, {64, 1, 1, Torus{32, 4}},
	}
	for name, factor := range map[string]float64{
		"ring": 1.03, "bruck": 1 + 1e-9, "direct": 2, "mesh": 2,
		"direct+rabenseifner": 2.3, "tree+direct": 2.3, "star+ring": 2.3, "ring+ring": 2.3, "circulant+circulant": 2.3,
	} {
		a, err := schedule.ByName(name)
		require.NoError(t, err)
		for _, l := range layouts[:suite.Pick(len(layouts), 2)] {
			m := Typical()
			m.Ports, m.Topology, m.Within.Overhead, m.Between.Overhead = l.ports, l.topology, 0.02e-6, 0.1e-6
			allreduce, worst := worstFactors(t, m, a, l.ranks, l.ranksPerHost)
			assert.LessOrEqual(t, worst, factor, "%s on %v", name, l)
			if within, _ := Parts(a); within != nil {
				assert.LessOrEqual(t, allreduce, 1.25, "%s on %v", name, l)
			}
		}
	}
}

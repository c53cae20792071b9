package gossip_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/gossip"
	"github.com/tutti/tutti/internal/placement"
	"github.com/tutti/tutti/internal/ranktest"
)

// TestTenThousandTasksOnSixteenRanks is the experiment with which the tempered criterion was published.
func TestTenThousandTasksOnSixteenRanks(t *testing.T) {
	const ranks, busy, count, iterations = 4096, 16, 10_000, 6
	for name, draw := range map[string]func(*rand.Rand) float64{
		"equal":       func(*rand.Rand) float64 { return 1 },
		"uniform":     (*rand.Rand).Float64,
		"narrow":      func(r *rand.Rand) float64 { return 0.5 + r.Float64() },
		"exponential": (*rand.Rand).ExpFloat64,
	} {
		if ranktest.Race && name != "uniform" {
			continue
		}
		for seed := range ranktest.Size(10, 2, 1) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			starts, tasks, largest := random.Perm(ranks)[:busy], make([]placement.Task, count), 0.0
			for i := range tasks {
				tasks[i] = placement.Task{Load: draw(random), Rank: starts[random.IntN(busy)]}
				largest = max(largest, tasks[i].Load)
			}
			to, result := gossip.Simulate(ranks, tasks, iterations)
			loads := make([]float64, ranks)
			for i, rank := range to {
				loads[rank] += tasks[i].Load
			}
			require.InEpsilon(t, slices.Max(loads), result.After, 1e-12)
			after, bound := placement.Imbalance(result.After, result.Total, ranks), placement.Imbalance(largest, result.Total, ranks)
			t.Logf("%s: imbalance %.0f -> %.3f, bound %.3f, %d transfers", name, placement.Imbalance(result.Before, result.Total, ranks), after, bound, result.Transfers)
			require.LessOrEqual(t, after, max(0.3, bound+1e-9))
			require.LessOrEqual(t, result.Transfers, 12_000)
		}
	}
}

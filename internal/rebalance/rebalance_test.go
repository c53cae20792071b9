package rebalance_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/rebalance"
	"github.com/tutti/tutti/runtime"
)

// job is a chain of tasks on the odd ranks, and on rank 0 if that is alone. Its loads add up exactly.
type job struct {
	problem balance.Problem
	tasks   [][]rebalance.Task
	edges   [][]rebalance.Edge
	first   []int // each rank's first task in the problem
}

func newJob(hosts []int) job {
	n := len(hosts)
	j := job{balance.Problem{Ranks: n, Hosts: hosts}, make([][]rebalance.Task, n), make([][]rebalance.Edge, n), make([]int, n)}
	random := rand.New(rand.NewPCG(1, uint64(n)))
	id := func(task int) uint64 { return uint64(task+1) * 0x9e3779b97f4a7c15 }
	for rank := range n {
		j.first[rank] = len(j.problem.Tasks)
		if rank%2 == 0 && n > 1 {
			continue
		}
		for range 10 + 3*rank {
			i, t := len(j.problem.Tasks), balance.Task{Load: float64(random.IntN(64)) / 4, Rank: rank, Pinned: random.IntN(9) == 0}
			j.problem.Tasks = append(j.problem.Tasks, t)
			j.tasks[rank] = append(j.tasks[rank], rebalance.Task{ID: id(i), Load: t.Load, Pinned: t.Pinned, Home: i % n})
			// The first task's partner is gone.
			j.edges[rank] = append(j.edges[rank], rebalance.Edge{From: id(i), To: id(i - 1), Bytes: 100, Messages: 2})
			if i > 0 {
				j.problem.Edges = append(j.problem.Edges, balance.Edge{From: i, To: i - 1, Bytes: 100, Messages: 2})
			}
		}
	}
	return j
}

func TestRanksDecideAsThePureBalancerDoes(t *testing.T) {
	for _, hosts := range [][]int{{0}, {0, 0}, {0, 0, 0, 1, 1, 2, 2}, make([]int, 18)} {
		j := newJob(hosts)
		ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
			for _, b := range []balance.Balancer{nil, balance.Refine, balance.Nearby, balance.Gossip} {
				want, err := balance.Solve(j.problem, b)
				require.NoError(t, err)
				require.Equal(t, c.Size() > 1, want.Moved > 0)
				tasks := j.tasks[c.Rank()]
				got, err := rebalance.Decide(ctx, c, tasks, j.edges[c.Rank()], rebalance.Settings{Balancer: b})
				require.NoError(t, err)
				require.Equal(t, want.To[j.first[c.Rank()]:][:len(tasks)], append([]int{}, got.To...))
				require.Equal(t, []any{want.Before, want.After, want.Moved}, []any{got.Before, got.After, got.Moved})
			}
			return nil
		})
	}
}

func TestNothingToGain(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		almost := make([]rebalance.Task, 200+3*c.Rank())
		for i := range almost {
			almost[i].Load = 1
		}
		for _, b := range []balance.Balancer{nil, balance.Gossip} {
			for _, tasks := range [][]rebalance.Task{nil, make([]rebalance.Task, c.Rank()), almost} {
				got, err := rebalance.Decide(ctx, c, tasks, nil, rebalance.Settings{Balancer: b})
				require.NoError(t, err)
				require.Zero(t, got.Moved)
				require.Equal(t, got.Before, got.After)
				require.Len(t, got.To, len(tasks))
				for _, to := range got.To {
					require.Equal(t, c.Rank(), to)
				}
			}
		}
		return nil
	})
}

// broken cannot be compared with ==.
type broken []int

func (broken) Name() string { return "broken" }

func (b broken) Place(balance.Problem) ([]int, error) {
	if b == nil {
		return nil, errors.New("no licence")
	}
	return b, nil
}

func TestMistakesFailOnAllRanks(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		decide := func(load float64, b balance.Balancer) error {
			_, err := rebalance.Decide(ctx, c, []rebalance.Task{{Load: load}}, nil, rebalance.Settings{Balancer: b})
			return err
		}
		for says, bad := range []float64{math.NaN(), -1, math.Inf(1)} {
			ranktest.RequireError(t, decide([]float64{1, 1, bad}[c.Rank()], nil), runtime.ErrArgument, "rank 2", []string{"NaN", "-1", "+Inf"}[says])
		}
		ranktest.RequireError(t, decide(math.MaxFloat64, balance.Gossip), runtime.ErrArgument, "add up")
		ranktest.RequireError(t, decide(1, []balance.Balancer{nil, balance.Gossip, nil}[c.Rank()]), runtime.ErrMismatch, "default", `rank 1 gave the balancer "gossip"`)
		ranktest.RequireError(t, decide(1, broken{0, 1, 3}), runtime.ErrArgument, `"broken"`, "rank 3")
		ranktest.RequireError(t, decide(1, broken(nil)), runtime.ErrArgument, `"broken"`, "no licence")
		return decide(1, nil)
	})
}

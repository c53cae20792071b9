package balance_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/internal/ranktest"
)

var builtin = []balance.Balancer{balance.Refine, balance.Nearby, balance.Gossip}

// onRanks makes a problem from each rank's loads.
func onRanks(loads ...[]float64) balance.Problem {
	p := balance.Problem{Ranks: len(loads)}
	for rank, own := range loads {
		for _, load := range own {
			p.Tasks = append(p.Tasks, balance.Task{Load: load, Rank: rank})
		}
	}
	return p
}

// mesh is a square of tasks that talk to their neighbours, dealt in strips to the ranks,
// which are 4 to a host. The loads vary at random, and treble from the first task to the last.
func mesh(tasks, ranks int) balance.Problem {
	p, side := balance.Problem{Ranks: ranks}, int(math.Sqrt(float64(tasks)))
	random := rand.New(rand.NewPCG(1, 2))
	for rank := range ranks {
		p.Hosts = append(p.Hosts, rank/4)
	}
	for i := range tasks {
		load := (0.5 + random.Float64()) * (1 + 2*float64(i)/float64(tasks))
		p.Tasks = append(p.Tasks, balance.Task{Load: load, Rank: int(int64(i) * int64(ranks) / int64(tasks))})
		if i%side > 0 {
			p.Edges = append(p.Edges, balance.Edge{From: i, To: i - 1, Bytes: 1})
		}
		if i >= side {
			p.Edges = append(p.Edges, balance.Edge{From: i, To: i - side, Bytes: 1})
		}
	}
	return p
}

// cut returns the share of the edges that join different ranks.
func cut(p balance.Problem, to []int) (share float64) {
	for _, e := range p.Edges {
		if to[e.From] != to[e.To] {
			share += 1 / float64(len(p.Edges))
		}
	}
	return share
}

func solve(t testing.TB, p balance.Problem, b balance.Balancer) balance.Plan {
	t.Helper()
	plan, err := balance.Solve(p, b)
	require.NoError(t, err)
	return plan
}

func randomProblem(r *rand.Rand) balance.Problem {
	p := balance.Problem{Ranks: 1 + r.IntN(20)}
	for range p.Ranks {
		p.Hosts = append(p.Hosts, r.IntN(min(3, p.Ranks)))
	}
	draw := []func() float64{
		r.Float64, r.ExpFloat64, func() float64 { return float64(r.IntN(3)) }, func() float64 { return math.Exp(20 * r.NormFloat64()) },
	}[r.IntN(4)]
	busy, pins := 1+r.IntN(p.Ranks), r.IntN(3)
	for i := range r.IntN(100) {
		p.Tasks = append(p.Tasks, balance.Task{Load: draw(), Rank: r.IntN(busy), Pinned: r.IntN(5) < pins})
		p.Edges = append(p.Edges, balance.Edge{From: i, To: r.IntN(i + 1), Bytes: draw()})
	}
	return p
}

func TestRandomProblems(t *testing.T) {
	for seed := range ranktest.Size(20_000, 1000, 150) {
		p := randomProblem(rand.New(rand.NewPCG(uint64(seed), 0)))
		mean, largest, pinned := 0.0, 0.0, make([]float64, p.Ranks)
		for _, task := range p.Tasks {
			mean, largest = mean+task.Load/float64(p.Ranks), max(largest, task.Load)
			if task.Pinned {
				pinned[task.Rank] += task.Load
			}
		}
		for _, b := range builtin {
			to, err := b.Place(p)
			require.NoError(t, err)
			again, _ := b.Place(p)
			require.Equal(t, to, again, "%s, seed %d", b.Name(), seed)
			solve(t, p, b) // which checks ranks and pins
			heaviest := slices.Max(p.Loads(to)) / (1 + 1e-9)
			require.LessOrEqual(t, heaviest, slices.Max(p.Loads(nil)), "%s, seed %d", b.Name(), seed)
			if b != balance.Gossip {
				require.LessOrEqual(t, heaviest, max(1.004*mean+largest, slices.Max(pinned)), "%s, seed %d", b.Name(), seed)
			}
		}
	}
}

func TestSmallCases(t *testing.T) {
	crumbs := slices.Repeat([]float64{1}, 95)
	for name, c := range map[string]struct {
		problem balance.Problem
		after   float64
		moved   int
	}{
		"no tasks":           {onRanks(nil, nil), 0, 0},
		"no load":            {onRanks([]float64{0, 0}, nil), 0, 0},
		"one task":           {onRanks([]float64{1}, nil), 1, 0},
		"three on two ranks": {onRanks([]float64{1, 1}, []float64{1}), 1.0 / 3, 0},
		"one large move":     {onRanks([]float64{4, 1, 1, 1, 1}, nil), 0, 1},
		"a swap":             {onRanks([]float64{5, 4}, []float64{3, 2}), 0, 2},
		"a gain of 1%":       {onRanks(slices.Repeat([]float64{1}, 101), slices.Repeat([]float64{1}, 99)), 0.01, 0},
		// No move or swap helps, until a rank makes room.
		"two giants": {onRanks([]float64{75, 75}, crumbs, crumbs, crumbs, crumbs, crumbs, crumbs, crumbs, crumbs, crumbs, crumbs), 0, 71},
	} {
		plan := solve(t, c.problem, balance.Refine)
		assert.InDelta(t, c.after, plan.After, 1e-12, name)
		assert.Equal(t, c.moved, plan.Moved, name)
	}
}

func TestFewTasksOnEachRank(t *testing.T) {
	p := mesh(256, 32)
	plan := solve(t, p, balance.Refine)
	assert.LessOrEqual(t, plan.After, 0.005)
	assert.LessOrEqual(t, plan.Moved, 80)

	for i := range p.Tasks {
		p.Tasks[i].Rank = plan.To[i]
	}
	assert.Zero(t, solve(t, p, nil).Moved)
}

func TestNearbyKeepsPartnersTogether(t *testing.T) {
	p := mesh(64*64, 8)
	for i := range p.Tasks {
		p.Tasks[i].Rank = 0
	}
	refined, near := solve(t, p, balance.Refine), solve(t, p, balance.Nearby)
	assert.LessOrEqual(t, near.After, 0.005)
	assert.Less(t, cut(p, near.To), 0.08)
	assert.Greater(t, cut(p, refined.To), 0.5)
}

func TestNearbyKeepsTasksOnTheirHosts(t *testing.T) {
	full := slices.Repeat([]float64{1}, 20)
	p := onRanks(full, nil, nil, full)
	p.Hosts = []int{0, 1, 0, 1}
	plan := solve(t, p, balance.Nearby)
	assert.Zero(t, plan.After)
	for i, task := range p.Tasks {
		assert.Equal(t, p.Hosts[task.Rank], p.Hosts[plan.To[i]])
	}
}

func TestNearbyBalancesAlmostAsWellAsRefine(t *testing.T) {
	for seed := range 300 {
		p := randomProblem(rand.New(rand.NewPCG(uint64(seed), 1)))
		refined, _ := balance.Refine.Place(p)
		near, _ := balance.Nearby.Place(p)
		require.LessOrEqual(t, 0.979*slices.Max(p.Loads(near)), slices.Max(p.Loads(refined)), "seed %d", seed)
	}
}

func TestChoose(t *testing.T) {
	assert.Equal(t, balance.Refine, balance.Choose(1024, 1<<20, 0))
	assert.Equal(t, balance.Nearby, balance.Choose(4, 100, 1))
	assert.Equal(t, balance.Gossip, balance.Choose(1025, 100, 1))
	assert.Equal(t, balance.Gossip, balance.Choose(4, 1<<20+1, 0))
}

type custom func(balance.Problem) ([]int, error)

func (custom) Name() string                             { return "mine" }
func (c custom) Place(p balance.Problem) ([]int, error) { return c(p) }

func answer(to ...int) custom { return func(balance.Problem) ([]int, error) { return to, nil } }

func TestAnswersAreChecked(t *testing.T) {
	p := onRanks([]float64{1, 1, 1}, []float64{1})
	p.Tasks[0].Pinned = true
	for says, b := range map[string]custom{
		"it placed 1 tasks, but there are 4": answer(0),
		"it put task 2 on rank 2":            answer(0, 0, 2, 1),
		"it put task 2 on rank -1":           answer(0, 0, -1, 1),
		"it moved task 0, which is pinned":   func(p balance.Problem) ([]int, error) { p.Tasks[0].Pinned = false; return []int{1, 0, 0, 1}, nil },
		"out of ideas":                       func(balance.Problem) ([]int, error) { return nil, errors.New("out of ideas") },
	} {
		_, err := balance.Solve(p, b)
		assert.ErrorContains(t, err, `balancer "mine": `+says)
	}
	unchanged := balance.Plan{To: []int{0, 0, 0, 1}, Before: 0.5, After: 0.5}
	assert.Equal(t, unchanged, solve(t, p, answer(0, 0, 0, 0)), "worse")
	assert.Equal(t, unchanged, solve(t, p, answer(0, 1, 1, 1)), "no better")
	assert.Equal(t, balance.Plan{To: []int{0, 1, 0, 1}, Before: 0.5, Moved: 1}, solve(t, p, answer(0, 1, 0, 1)))
}

func TestProblemsAreChecked(t *testing.T) {
	one := []balance.Task{{}}
	for says, p := range map[string]balance.Problem{
		"has 0 ranks":         {},
		"hosts for 1":         {Ranks: 2, Hosts: []int{0}},
		"on host 7":           {Ranks: 1, Hosts: []int{7}},
		"on rank 1":           {Ranks: 1, Tasks: []balance.Task{{Rank: 1}}},
		"the load NaN":        onRanks([]float64{math.NaN()}),
		"the load -1":         onRanks([]float64{-1}),
		"the load +Inf":       onRanks([]float64{math.Inf(1)}),
		"add up":              onRanks([]float64{math.MaxFloat64, math.MaxFloat64}),
		"joins tasks 0 and 1": {Ranks: 1, Tasks: one, Edges: []balance.Edge{{To: 1}}},
		"-1 bytes":            {Ranks: 1, Tasks: one, Edges: []balance.Edge{{Bytes: -1}}},
	} {
		_, err := balance.Solve(p, nil)
		assert.ErrorContains(t, err, says)
	}
}

func BenchmarkSolve(b *testing.B) {
	for _, ranks := range []int{16, 1024} {
		for _, tasks := range []int{100_000, 1_000_000} {
			for _, balancer := range builtin {
				b.Run(fmt.Sprintf("ranks=%d/tasks=%d/%s", ranks, tasks, balancer.Name()), func(b *testing.B) {
					p, plan := mesh(tasks, ranks), balance.Plan{}
					for b.Loop() {
						plan = solve(b, p, balancer)
					}
					b.ReportMetric(plan.After, "imbalance")
					b.ReportMetric(100*float64(plan.Moved)/float64(tasks), "%moved")
					b.ReportMetric(100*cut(p, plan.To), "%cut")
				})
			}
		}
	}
}

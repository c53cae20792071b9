package rebalance

import (
	"context"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

const root = 0

// onRoot gathers the problem on one rank, which solves it and tells each rank its part.
func onRoot(ctx context.Context, c *runtime.Comm, tasks []Task, edges []Edge, b balance.Balancer) (Outcome, error) {
	tasks, counts, err := collective.GatherV(ctx, c, nil, tasks, root)
	if err != nil {
		return Outcome{}, err
	}
	if edges, _, err = collective.GatherV(ctx, c, nil, edges, root); err != nil {
		return Outcome{}, err
	}
	var outcomes []Outcome
	var failure error
	if c.Rank() == root {
		var plan balance.Plan
		if plan, failure = balance.Solve(problem(c.Hosts(), counts, tasks, edges), b); failure == nil {
			for _, n := range counts {
				outcomes = append(outcomes, Outcome{plan.Before, plan.After, plan.Moved, plan.To[:n]})
				plan.To = plan.To[n:]
			}
		}
	}
	if err := agree(ctx, c, "", failure); err != nil {
		return Outcome{}, err
	}
	return collective.ScatterValues(ctx, c, outcomes, root)
}

// problem takes the tasks in rank order, with a count for each rank. It drops the edges of tasks that are gone.
func problem(hosts, counts []int, tasks []Task, edges []Edge) balance.Problem {
	p := balance.Problem{Ranks: len(hosts), Hosts: hosts, Tasks: make([]balance.Task, 0, len(tasks))}
	for rank, n := range counts {
		for _, t := range tasks[len(p.Tasks):][:n] {
			p.Tasks = append(p.Tasks, balance.Task{Load: t.Load, Rank: rank, Pinned: t.Pinned})
		}
	}
	if len(edges) == 0 {
		return p
	}
	index := make(map[uint64]int, len(tasks))
	for i, t := range tasks {
		index[t.ID] = i
	}
	for _, e := range edges {
		from, sender := index[e.From]
		to, receiver := index[e.To]
		if sender && receiver {
			p.Edges = append(p.Edges, balance.Edge{From: from, To: to, Bytes: e.Bytes, Messages: e.Messages})
		}
	}
	return p
}

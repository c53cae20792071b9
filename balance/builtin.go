package balance

import (
	"github.com/tutti/tutti/internal/gossip"
	"github.com/tutti/tutti/internal/placement"
)

// The built-in balancers.
var (
	// Refine improves the present placement with few moves. It runs on one rank.
	Refine Balancer = refine{}
	// Nearby is Refine that also keeps tasks near those with which they exchange most
	// bytes, and prefers moves within a host.
	Nearby Balancer = nearby{}
	// Gossip lets overloaded ranks find underloaded ones, with no rank knowing all tasks.
	// A collection runs it on all ranks; its Place simulates them.
	Gossip Balancer = tempered{}
)

// Above these sizes, one rank would keep too many others waiting for too long.
const maxCentralRanks, maxCentralTasks = 1024, 1 << 20

// Choose returns the default balancer for a problem of a size: Gossip above 1,024 ranks
// or 2²⁰ tasks, or else Nearby if there are edges, or else Refine.
func Choose(ranks, tasks, edges int) Balancer {
	switch {
	case ranks > maxCentralRanks || tasks > maxCentralTasks:
		return Gossip
	case edges > 0:
		return Nearby
	}
	return Refine
}

type refine struct{}

func (refine) Name() string { return "refine" }

func (refine) Place(p Problem) ([]int, error) { return placement.Refine(p.Ranks, p.tasks(), 0), nil }

type nearby struct{}

func (nearby) Name() string { return "nearby" }

func (nearby) Place(p Problem) ([]int, error) {
	hosts, edges := make([]int, p.Ranks), make([]placement.Edge, len(p.Edges))
	copy(hosts, p.Hosts)
	for i, e := range p.Edges {
		edges[i] = placement.Edge{From: e.From, To: e.To, Bytes: e.Bytes}
	}
	return placement.Nearby(hosts, p.tasks(), edges), nil
}

type tempered struct{}

func (tempered) Name() string { return "gossip" }

func (tempered) Place(p Problem) ([]int, error) {
	to, _ := gossip.Simulate(p.Ranks, p.tasks(), gossip.Iterations)
	return to, nil
}

func (p Problem) tasks() []placement.Task {
	tasks := make([]placement.Task, len(p.Tasks))
	for i, t := range p.Tasks {
		tasks[i] = placement.Task(t)
	}
	return tasks
}

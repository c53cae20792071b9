package collection

import (
	"context"
	"maps"
	"slices"

	"github.com/tutti/tutti/internal/rebalance"
	"github.com/tutti/tutti/internal/roaming"
)

type (
	weighed interface{ Load() float64 }
	pinned  interface{ Pinned() bool }
)

// Report is what Balance has done, the same on all ranks. Before and After are imbalances: the
// greatest load of a rank over the mean, less 1.
type Report struct {
	Before, After float64
	Moved         int
}

// Balance moves elements so that the ranks' loads are more even. It is collective, and is called
// between epochs. An element's load is the time in its handlers since the last Balance, or what its
// method Load says. Balance never makes things worse, and moves nothing for a very small gain.
func (p Proxy[I, E]) Balance(ctx context.Context, opts ...Option) (Report, error) {
	const call = "collection.Balance"
	n, err := p.node(call)
	if err != nil {
		return Report{}, err
	}
	defer n.core().Whole(call).End()
	if err := n.settle(ctx, call); err != nil {
		return Report{}, err
	}
	slots := n.slots()
	tasks, edges := n.weigh(slots)
	if n.recorder != nil {
		if err := n.recorder.Record(ctx, n.comm, tasks, edges); err != nil {
			return Report{}, err
		}
	}
	outcome, err := rebalance.Decide(ctx, n.comm, tasks, edges, rebalance.Settings{Balancer: n.with(opts).balancer})
	if err != nil {
		return Report{}, err
	}
	return Report{outcome.Before, outcome.After, outcome.Moved}, n.comm.Epoch(ctx, func(ctx context.Context) error {
		epoch := n.enter(ctx)
		defer n.mu.Unlock()
		for i, s := range slots {
			if r := &s.Value; r.notes != nil {
				r.notes.Traffic = nil
				r.tidy()
			}
			if s.Value.seconds = 0; outcome.To[i] != n.rank && s.Here() {
				n.machine.Migrate(epoch, s, outcome.To[i])
			}
		}
		n.machine.ForgetUnused(epoch)
		return nil
	})
}

func (n *node[I, E]) weigh(slots []*roaming.Slot[I, resident[E]]) (tasks []rebalance.Task, edges []rebalance.Edge) {
	tasks = make([]rebalance.Task, len(slots))
	for i, s := range slots {
		t := rebalance.Task{ID: n.indexer.hash(s.Key), Load: s.Value.seconds, Home: n.Home(s.Key)}
		if e, ok := any(s.Value.element).(weighed); ok {
			t.Load = e.Load()
		}
		if e, ok := any(s.Value.element).(pinned); ok {
			t.Pinned = e.Pinned()
		}
		if tasks[i] = t; s.Value.notes == nil {
			continue
		}
		sent := s.Value.notes.Traffic
		for _, to := range slices.Sorted(maps.Keys(sent)) {
			edges = append(edges, rebalance.Edge{From: t.ID, To: to, Bytes: sent[to].Bytes, Messages: sent[to].Messages})
		}
	}
	return tasks, edges
}

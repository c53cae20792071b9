package rebalance

import (
	"context"
	"slices"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/gossip"
	"github.com/tutti/tutti/internal/placement"
	"github.com/tutti/tutti/runtime"
)

// byGossip runs this rank's part of the gossip balancer.
func byGossip(ctx context.Context, c *runtime.Comm, tasks []Task) (Outcome, error) {
	own := make([]placement.Task, len(tasks))
	for i, t := range tasks {
		own[i] = placement.Task{Load: t.Load, Rank: c.Rank(), Pinned: t.Pinned}
	}
	net, rank := network{ctx, c}, gossip.NewRank(c.Rank(), own)
	result, err := gossip.Run(net, c.Size(), []*gossip.Rank{rank}, gossip.Iterations)
	if err != nil {
		return Outcome{}, err
	}
	before := placement.Imbalance(result.Before, result.Total, c.Size())
	if !placement.Worthwhile(result.Before, result.After) {
		return Outcome{Before: before, After: before, To: slices.Repeat([]int{c.Rank()}, len(tasks))}, nil
	}
	moved := 0.0
	for _, to := range rank.To {
		if to != c.Rank() {
			moved++
		}
	}
	moved, err = net.Sum(moved)
	return Outcome{before, placement.Imbalance(result.After, result.Total, c.Size()), int(moved), rank.To}, err
}

// network is a [gossip.Network] for one rank, during one call.
type network struct {
	ctx  context.Context
	comm *runtime.Comm
}

func (n network) Sum(x float64) (float64, error) { return n.reduce(x, collective.Sum) }
func (n network) Max(x float64) (float64, error) { return n.reduce(x, collective.Max) }

func (n network) reduce(x float64, op collective.Op) (float64, error) {
	v := []float64{x}
	err := collective.Allreduce(n.ctx, n.comm, v, v, op)
	return v[0], err
}

func (n network) Exchange(out [][]gossip.Parcel) ([][]gossip.Parcel, error) {
	notes := make(map[int][]gossip.Note, len(out[0]))
	for _, p := range out[0] {
		notes[p.Peer] = p.Notes
	}
	in, err := collective.Exchange(n.ctx, n.comm, notes)
	return [][]gossip.Parcel{gossip.Parcels(in)}, err
}

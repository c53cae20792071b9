// Package rebalance runs balancers on the ranks of a job, and records their loads.
package rebalance

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/placement"
	"github.com/tutti/tutti/runtime"
)

// call names the user's call in errors.
const call = "Balance"

// Task is an element of this rank.
type Task struct {
	ID     uint64 // a hash, the same on all ranks
	Load   float64
	Pinned bool
	Home   int
}

// Edge is what a task of this rank sent another, which may be anywhere, or gone.
type Edge struct {
	From, To        uint64
	Bytes, Messages float64
}

// Settings must be the same on all ranks.
type Settings struct {
	Balancer balance.Balancer // nil chooses by size
}

// Outcome is the same on all ranks, except for To.
type Outcome struct {
	Before, After float64 // the imbalance
	Moved         int
	To            []int // the new rank of each of this rank's tasks
}

// Decide is collective, and says where tasks should go. A bad load, a bad answer from
// the balancer, or ranks that give different balancers, is an error on all ranks.
func Decide(ctx context.Context, c *runtime.Comm, tasks []Task, edges []Edge, s Settings) (Outcome, error) {
	if err := agree(ctx, c, describe(s.Balancer), check(tasks, edges)); err != nil {
		return Outcome{}, err
	}
	totals := []float64{float64(len(tasks)), float64(len(edges)), 0}
	for _, t := range tasks {
		totals[2] += t.Load
	}
	if err := collective.Allreduce(ctx, c, totals, totals, collective.Sum); err != nil {
		return Outcome{}, err
	}
	if math.IsInf(totals[2], 0) {
		return Outcome{}, fault.New(fault.ErrArgument, call, nil, "%v", placement.ErrOverflow)
	}
	b := s.Balancer
	if b == nil {
		b = balance.Choose(c.Size(), int(totals[0]), int(totals[1]))
	}
	switch b {
	case balance.Gossip:
		return byGossip(ctx, c, tasks)
	case balance.Refine:
		edges = nil // it would not look at them
	}
	return onRoot(ctx, c, tasks, edges, b)
}

func describe(b balance.Balancer) string {
	if b == nil {
		return "the default balancer"
	}
	return fmt.Sprintf("the balancer %q (%T)", b.Name(), b)
}

func check(tasks []Task, edges []Edge) error {
	for _, t := range tasks {
		if !placement.IsAmount(t.Load) {
			return fmt.Errorf("an element has the load %v, but a load must be finite and not negative", t.Load)
		}
	}
	for _, e := range edges {
		if !placement.IsAmount(e.Bytes) || !placement.IsAmount(e.Messages) {
			return fmt.Errorf("an element sent %v bytes in %v messages", e.Bytes, e.Messages)
		}
	}
	return nil
}

// agree fails on all ranks if any has a failure, or if their settings differ.
func agree(ctx context.Context, c *runtime.Comm, setting string, failure error) error {
	hash := fnv.New64a()
	hash.Write([]byte(setting))
	// The greatest hash and the greatest complement match only if all hashes are equal.
	most := []uint64{hash.Sum64(), ^hash.Sum64(), 0}
	own := struct{ Setting, Failure string }{Setting: setting}
	if failure != nil {
		most[2], own.Failure = 1, failure.Error()
	}
	if err := collective.Allreduce(ctx, c, most, most, collective.Max); err != nil {
		return err
	}
	if most[0] == ^most[1] && most[2] == 0 {
		return nil
	}
	all, err := collective.AllgatherValues(ctx, c, own)
	if err != nil {
		return err
	}
	for rank, other := range all {
		if other.Failure != "" {
			return fault.New(fault.ErrArgument, call, nil, "on rank %d, %s", rank, other.Failure).Because(failure)
		}
	}
	odd := slices.IndexFunc(all, func(other struct{ Setting, Failure string }) bool { return other != all[0] })
	return fault.New(fault.ErrMismatch, call, nil, "rank 0 gave %s, but rank %d gave %s", all[0].Setting, odd, all[odd].Setting)
}

// Package balance decides on which ranks tasks should be, given their loads.
//
// A [Balancer] is a pure function. A collection calls one in its Balance, and
// "tutti balance" replays recorded loads through it.
package balance

import (
	"fmt"
	"math"
	"slices"

	"github.com/tutti/tutti/internal/placement"
)

// Task is a piece of work, such as an element of a collection.
type Task struct {
	Load   float64 // finite, and not negative
	Rank   int     // where it is now
	Pinned bool    // it must stay there
}

// Edge is what one task sent another. From and To are indices of a problem's Tasks.
type Edge struct {
	From, To        int
	Bytes, Messages float64
}

// Problem is what a balancer knows.
type Problem struct {
	Ranks int
	Hosts []int // each rank's host, from 0 to Ranks - 1; nil if all share one
	Tasks []Task
	Edges []Edge
}

// Balancer is a way to place tasks.
type Balancer interface {
	// Name identifies the balancer in errors and on the command line.
	Name() string
	// Place returns a rank for each task of a valid problem. Equal problems must get equal answers.
	Place(p Problem) ([]int, error)
}

// Plan is a checked placement. Imbalance is the greatest load of a rank over the mean, less 1.
type Plan struct {
	To            []int   // each task's rank
	Before, After float64 // the imbalance
	Moved         int     // how many tasks change rank
}

// Solve checks a problem, has b place its tasks, and checks the answer. If b is nil,
// [Choose] picks one. Unless the heaviest rank gets over 2% lighter, the plan moves nothing.
func Solve(p Problem, b Balancer) (Plan, error) {
	if err := p.check(); err != nil {
		return Plan{}, err
	}
	if b == nil {
		b = Choose(p.Ranks, len(p.Tasks), len(p.Edges))
	}
	// The answer is judged by p, which the balancer must not be able to change.
	to, err := b.Place(Problem{p.Ranks, slices.Clone(p.Hosts), slices.Clone(p.Tasks), slices.Clone(p.Edges)})
	if err == nil {
		err = p.checkAnswer(to)
	}
	if err != nil {
		return Plan{}, fmt.Errorf("balancer %q: %w", b.Name(), err)
	}
	before, after, total := slices.Max(p.Loads(nil)), slices.Max(p.Loads(to)), p.total()
	worthwhile := placement.Worthwhile(before, after)
	if !worthwhile {
		after = before
	}
	plan := Plan{
		To:     make([]int, len(to)),
		Before: placement.Imbalance(before, total, p.Ranks), After: placement.Imbalance(after, total, p.Ranks),
	}
	for i, t := range p.Tasks {
		plan.To[i] = t.Rank
		if worthwhile && to[i] != t.Rank {
			plan.To[i] = to[i]
			plan.Moved++
		}
	}
	return plan, nil
}

// Loads returns each rank's load with task i on rank to[i], or as it is now if to is nil.
func (p Problem) Loads(to []int) []float64 {
	loads := make([]float64, p.Ranks)
	for i, t := range p.Tasks {
		if to != nil {
			t.Rank = to[i]
		}
		loads[t.Rank] += t.Load
	}
	return loads
}

func (p Problem) total() (total float64) {
	for _, t := range p.Tasks {
		total += t.Load
	}
	return total
}

func (p Problem) check() error {
	if p.Ranks < 1 {
		return fmt.Errorf("the problem has %d ranks", p.Ranks)
	}
	if p.Hosts != nil && len(p.Hosts) != p.Ranks {
		return fmt.Errorf("the problem has %d ranks, but hosts for %d", p.Ranks, len(p.Hosts))
	}
	for rank, host := range p.Hosts {
		if !within(host, p.Ranks) {
			return fmt.Errorf("rank %d is on host %d, which is out of range for %d ranks", rank, host, p.Ranks)
		}
	}
	for i, t := range p.Tasks {
		if !within(t.Rank, p.Ranks) {
			return fmt.Errorf("task %d is on rank %d, which is out of range for %d ranks", i, t.Rank, p.Ranks)
		}
		if !placement.IsAmount(t.Load) {
			return fmt.Errorf("task %d has the load %v", i, t.Load)
		}
	}
	if math.IsInf(p.total(), 0) {
		return placement.ErrOverflow
	}
	for i, e := range p.Edges {
		if !within(e.From, len(p.Tasks)) || !within(e.To, len(p.Tasks)) {
			return fmt.Errorf("edge %d joins tasks %d and %d, but there are %d tasks", i, e.From, e.To, len(p.Tasks))
		}
		if !placement.IsAmount(e.Bytes) || !placement.IsAmount(e.Messages) {
			return fmt.Errorf("edge %d has %v bytes in %v messages", i, e.Bytes, e.Messages)
		}
	}
	return nil
}

func (p Problem) checkAnswer(to []int) error {
	if len(to) != len(p.Tasks) {
		return fmt.Errorf("it placed %d tasks, but there are %d", len(to), len(p.Tasks))
	}
	for i, t := range p.Tasks {
		if !within(to[i], p.Ranks) {
			return fmt.Errorf("it put task %d on rank %d, which is out of range for %d ranks", i, to[i], p.Ranks)
		}
		if t.Pinned && to[i] != t.Rank {
			return fmt.Errorf("it moved task %d, which is pinned, from rank %d to rank %d", i, t.Rank, to[i])
		}
	}
	return nil
}

func within(i, n int) bool { return 0 <= i && i < n }

// Package gossip balances loads with no rank knowing all tasks.
//
// In each iteration, rumours of the overloaded ranks spread. Each underloaded rank then
// volunteers to one of them, drawn by its excess. An overloaded rank shares its tasks
// with its volunteers, none of which ends heavier than it was: the tempered criterion.
// Since a volunteer has one sender, no transfer rests on a stale load or is refused.
//
// The package does no I/O. [Run] drives all ranks of a simulation, or one of a job.
package gossip

import (
	"github.com/tutti/tutti/internal/placement"
)

const (
	// Iterations is the usual limit.
	Iterations = 24
	// patience is how many iterations in a row may neither lighten the heaviest rank nor cut the excess by a twentieth.
	patience = 4
	// radix is the factor by which a round multiplies the ranks that a rumour has reached.
	radix = 4
)

// Note is a rumour of a rank's excess, a volunteer's load, or a task.
type Note struct {
	Rank, Index int // for a task, where it started
	Load        float64
}

// Parcel is the notes for a peer, or from one. Nobody changes them once they are sent.
type Parcel struct {
	Peer  int
	Notes []Note
}

// Network joins the ranks given to [Run] with all others. Its calls are collective.
type Network interface {
	// Exchange sends each rank's parcels, at most one to a peer. It returns those that
	// came for each, in the order of their senders.
	Exchange(out [][]Parcel) ([][]Parcel, error)
	// Sum and Max combine a value with those of the other callers of Run.
	Sum(float64) (float64, error)
	Max(float64) (float64, error)
}

// Result is the same for all callers of [Run], except for Transfers.
type Result struct {
	Total, Before, After float64 // the load of all ranks, and of the heaviest
	Transfers            int     // how often the given ranks passed a task on
}

// survey is what all ranks know in an iteration.
type survey struct {
	size                 int
	mean, goal, heaviest float64
	excess               float64 // the load above the goal, of all ranks
}

// Run balances a job of size ranks, of which it drives the given ones, and sets their To.
func Run(net Network, size int, ranks []*Rank, iterations int) (result Result, err error) {
	var total, bound float64
	for _, r := range ranks {
		total, bound = total+r.load(), max(bound, r.bound())
	}
	if result.Total, err = net.Sum(total); err != nil {
		return result, err
	}
	if bound, err = net.Max(bound); err != nil {
		return result, err
	}
	if result.Before, err = heaviest(net, ranks); err != nil {
		return result, err
	}
	s := survey{size: size, mean: result.Total / float64(size), heaviest: result.Before}
	s.goal = placement.Goal(s.mean, bound)
	s.excess = result.Total
	for idle := 0; iterations > 0 && idle < patience && s.heaviest > s.goal; iterations-- {
		if err := iterate(net, ranks, s); err != nil {
			return result, err
		}
		previous := s
		if s.heaviest, err = heaviest(net, ranks); err != nil {
			return result, err
		}
		if s.excess, err = excess(net, ranks, s.goal); err != nil {
			return result, err
		}
		idle++
		if s.heaviest < previous.heaviest || s.excess < 0.95*previous.excess {
			idle = 0
		}
	}
	result.After = s.heaviest
	for _, r := range ranks {
		result.Transfers += r.transfers
	}
	return result, round(net, ranks, (*Rank).report, (*Rank).learn)
}

func heaviest(net Network, ranks []*Rank) (float64, error) {
	most := 0.0
	for _, r := range ranks {
		most = max(most, r.load())
	}
	return net.Max(most)
}

func excess(net Network, ranks []*Rank, goal float64) (float64, error) {
	total := 0.0
	for _, r := range ranks {
		total += max(r.load()-goal, 0)
	}
	return net.Sum(total)
}

func iterate(net Network, ranks []*Rank, s survey) error {
	for _, r := range ranks {
		r.begin(s)
	}
	for stride := 1; stride < s.size; stride *= radix {
		if err := round(net, ranks, func(r *Rank) []Parcel { return r.spread(stride) }, (*Rank).hear); err != nil {
			return err
		}
	}
	if err := round(net, ranks, (*Rank).volunteer, (*Rank).enlist); err != nil {
		return err
	}
	return round(net, ranks, (*Rank).share, (*Rank).adopt)
}

func round(net Network, ranks []*Rank, send func(*Rank) []Parcel, receive func(*Rank, []Parcel)) error {
	out := make([][]Parcel, len(ranks))
	for i, r := range ranks {
		out[i] = send(r)
	}
	in, err := net.Exchange(out)
	if err != nil {
		return err
	}
	for i, r := range ranks {
		receive(r, in[i])
	}
	return nil
}

// Simulate runs all ranks of a job, and returns a rank for each task.
func Simulate(size int, tasks []placement.Task, iterations int) ([]int, Result) {
	own := make([][]placement.Task, size)
	for _, t := range tasks {
		own[t.Rank] = append(own[t.Rank], t)
	}
	ranks := make([]*Rank, size)
	for rank := range ranks {
		ranks[rank] = NewRank(rank, own[rank])
	}
	result, _ := Run(simulated{}, size, ranks, iterations) // only a network can fail
	to := make([]int, len(tasks))
	for i, t := range tasks {
		placed := ranks[t.Rank].To
		to[i], ranks[t.Rank].To = placed[0], placed[1:]
	}
	return to, result
}

// simulated is the network of a Run that has all ranks, in order.
type simulated struct{}

func (simulated) Sum(x float64) (float64, error) { return x, nil }
func (simulated) Max(x float64) (float64, error) { return x, nil }

func (simulated) Exchange(out [][]Parcel) ([][]Parcel, error) {
	in := make([][]Parcel, len(out))
	for from, parcels := range out {
		for _, p := range parcels {
			in[p.Peer] = append(in[p.Peer], Parcel{from, p.Notes})
		}
	}
	return in, nil
}

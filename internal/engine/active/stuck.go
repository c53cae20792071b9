package active

import (
	"context"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// That no member will ever start a reduction is a fact about all of them at once, so waves
// establish it, at a cost that grows with the logarithm of their number.

// failIfStuck fails the epoch if it waits for a reduction or for parked work that
// nothing can start any more: twice running, no frame is under way among the members and
// none has anything to do.
func (ep *Epoch) failIfStuck(ctx context.Context) *fault.Error {
	const sent, arrived, busy, waiting = 0, 1, 2, 3
	s := ep.scheduler
	var looks [2]tally
	for i := range looks {
		look := &looks[i]
		s.loop.Sweep(progress.Thorough)
		enclosed := ep.enclosedReductions()
		look[sent], look[arrived] = s.network.Frames(ep.has)
		if look[waiting] = uint64(len(enclosed)); s.unmet(ep) != nil {
			look[waiting]++
		}
		if s.insistOnRoom(enclosed) || s.Busy() || s.executor.Runnable() || s.network.Blocked() || ep.node.Open() > len(enclosed)+ep.kept ||
			slices.ContainsFunc(s.reductions, (*reduction).offloadedAndBusy) {
			look[busy] = 1
		}
		if err := ep.sum(ctx, look, kernel.Sum, false); err != nil {
			return err
		}
		if look[sent] != look[arrived] || look[busy] > 0 || look[waiting] == 0 || *look != looks[0] {
			return nil
		}
	}
	if err := s.unmet(ep); err != nil {
		ep.fail(err, false)
	}
	return ep.blameAbsent(ctx)
}

// insistOnRoom reports whether any of the reductions lacks room, and asks for it: their
// receivers are in the same waves, which have stopped changing.
func (s *Scheduler) insistOnRoom(reductions []*reduction) (lacking bool) {
	for _, r := range reductions {
		if r.running() {
			for _, room := range r.op.Describe().Rooms {
				s.network.Insist(room, false)
				lacking = true
			}
		}
	}
	return lacking
}

// enclosedReductions returns the epoch's unfinished reductions that involve
// members only.
func (ep *Epoch) enclosedReductions() (enclosed []*reduction) {
	for _, r := range ep.scheduler.reductions {
		if r.epoch == ep && ep.encloses(r.object.team) {
			enclosed = append(enclosed, r)
		}
	}
	return enclosed
}

func (ep *Epoch) encloses(t *team.Team) bool {
	return t == ep.channel.Comm().Team() && !ep.local || !slices.ContainsFunc(t.Members(), func(rank int) bool { return !ep.has(rank) })
}

// blameAbsent picks one of the stuck reductions and finds the ranks that have
// not started it.
func (ep *Epoch) blameAbsent(ctx context.Context) *fault.Error {
	s := ep.scheduler
	var chosen tally
	var candidate *reduction
	for _, r := range ep.enclosedReductions() {
		if id := r.stream.comm.ID(); id > chosen[0] {
			chosen[0], candidate = id, *r.stream.reductions.Front()
		}
	}
	if err := ep.sum(ctx, &chosen, kernel.Max, false); err != nil {
		return err
	}
	// Taken now: the first rank to learn the answer fails the others' reductions.
	var own, needed []int
	var c *comm.Comm
	finishesEarly := false
	if candidate != nil && candidate.stream.comm.ID() == chosen[0] {
		own, c, finishesEarly = []int{s.rank}, candidate.stream.comm, candidate.Collective == schedule.Reduce
		if o := candidate.stream.channel.Active(); o != nil {
			needed = o.Describe().Needs
		}
	}
	var awaited []bool
	present, err := ep.union(ctx, own)
	if err == nil {
		awaited, err = ep.union(ctx, needed)
	}
	if err != nil || c == nil {
		return err
	}
	// A rank that has done its part of a Reduce has none in progress either.
	members := c.Team().Members()
	absent := slices.DeleteFunc(fault.Sorted(members), func(rank int) bool { return present[rank] || finishesEarly && !awaited[rank] })
	if len(absent) > 0 {
		ep.fail(fault.New(fault.ErrMismatch, ep.label.Call, absent, "%s never started the %s, which rank %d did", fault.Ranks(absent), c.Name(), s.rank), false)
	} else {
		ep.fail(fault.New(fault.ErrMismatch, ep.label.Call, members, "%s disagree on the algorithm of the %s", fault.Ranks(members), c.Name()), false)
	}
	return nil
}

// union returns, for each world rank, whether any member has given it.
func (ep *Epoch) union(ctx context.Context, ranks []int) ([]bool, *fault.Error) {
	const perTally = len(tally{}) * 64
	given := make([]bool, ep.scheduler.ranks)
	for first := 0; first < len(given); first += perTally {
		var bits tally
		for _, rank := range ranks {
			if bit := rank - first; bit >= 0 && bit < perTally {
				bits[bit/64] |= 1 << (bit % 64)
			}
		}
		if err := ep.sum(ctx, &bits, kernel.Or, false); err != nil {
			return nil, err
		}
		for bit := range min(perTally, len(given)-first) {
			given[first+bit] = bits[bit/64]>>(bit%64)&1 != 0
		}
	}
	return given, nil
}

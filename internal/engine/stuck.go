package engine

import (
	"context"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// failIfStuck fails the epoch if it waits for a reduction that nothing can
// start any more: twice running, no frame is under way among the members and
// none has anything to do.
func (ep *Epoch) failIfStuck(ctx context.Context) *fault.Error {
	const sent, arrived, busy, waiting = 0, 1, 2, 3
	e := ep.engine
	var looks [2]tally
	for i := range looks {
		look := &looks[i]
		e.sweep(stalled)
		look[sent], look[arrived] = e.frameCounts(ep.has)
		look[waiting] = uint64(len(ep.enclosedReductions()))
		if e.hasMessage() || e.runnable.len() > 0 || len(e.backlogged) > 0 || ep.node.Open() > int(look[waiting]) ||
			slices.ContainsFunc(e.reductions, (*reduction).offloadedAndBusy) {
			look[busy] = 1
		}
		if err := ep.sum(ctx, look, kernel.Sum, false); err != nil {
			return err
		}
		if look[sent] != look[arrived] || look[busy] > 0 || look[waiting] == 0 || *look != looks[0] {
			return nil
		}
	}
	return ep.blameAbsent(ctx)
}

// frameCounts sums the frames that count, to and from the chosen ranks.
func (e *Engine) frameCounts(chosen func(rank int) bool) (sent, arrived uint64) {
	for rank, p := range e.peers {
		if p != nil && chosen(rank) {
			sent, arrived = sent+p.sent, arrived+p.arrived
		}
	}
	return sent, arrived
}

// enclosedReductions returns the epoch's unfinished reductions that involve
// members only.
func (ep *Epoch) enclosedReductions() (enclosed []*reduction) {
	for _, r := range ep.engine.reductions {
		if r.epoch == ep && ep.encloses(r) {
			enclosed = append(enclosed, r)
		}
	}
	return enclosed
}

func (ep *Epoch) encloses(r *reduction) bool {
	return r.stream.team == ep.comm.team && !ep.local ||
		!slices.ContainsFunc(r.stream.team.members, func(rank int) bool { return !ep.has(rank) })
}

// blameAbsent picks one of the stuck reductions and finds the ranks that have
// not started it.
func (ep *Epoch) blameAbsent(ctx context.Context) *fault.Error {
	e := ep.engine
	var chosen tally
	for _, r := range ep.enclosedReductions() {
		chosen[0] = max(chosen[0], r.stream.id)
	}
	if err := ep.sum(ctx, &chosen, kernel.Max, false); err != nil {
		return err
	}
	// Taken now: the first rank to learn the answer fails the others' reductions.
	stream := e.comms[chosen[0]]
	started := stream != nil && stream.reductions.len() > 0
	var own, needed []int
	finishesEarly := false
	if started {
		own, finishesEarly = e.self(), (*stream.reductions.front()).Collective == schedule.Reduce
		if stream.active != nil {
			needed = stream.active.subject().needs
		}
	}
	var awaited []bool
	present, err := ep.union(ctx, own)
	if err == nil {
		awaited, err = ep.union(ctx, needed)
	}
	if err != nil || !started {
		return err
	}
	// A rank that has done its part of a Reduce has none in progress either.
	absent := slices.DeleteFunc(fault.Sorted(stream.team.members), func(rank int) bool {
		return present[rank] || finishesEarly && !awaited[rank]
	})
	if len(absent) > 0 {
		ep.fail(fault.New(fault.ErrMismatch, e.server.call, absent, "%s never started the %s, which rank %d did",
			fault.Ranks(absent), stream.name, e.Rank), false)
	} else {
		ep.fail(fault.New(fault.ErrMismatch, e.server.call, stream.team.members,
			"%s disagree on the algorithm of the %s", fault.Ranks(stream.team.members), stream.name), false)
	}
	return nil
}

// union returns, for each world rank, whether any member has given it.
func (ep *Epoch) union(ctx context.Context, ranks []int) ([]bool, *fault.Error) {
	const perTally = len(tally{}) * 64
	given := make([]bool, len(ep.engine.Hosts))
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

package schedule

import (
	"errors"
	"fmt"
)

// Cost is what a schedule sends.
type Cost struct {
	Messages, Elements int
	// Rounds is the longest chain of messages, each sent after the one before it
	// was received: the number of times that latency is paid.
	Rounds int
}

// Report describes a schedule that [Check] proved. Its Cost covers all ranks.
type Report struct {
	Cost
	// RankOrder is the claim that all ranks made, and that was proved if true.
	RankOrder bool
	// Divergence shows an element of an allreduce that two ranks associate differently,
	// as in "dst[0] is ((0+1)+2) on rank 0, but (0+(1+2)) on rank 1". It is empty if
	// there is none. Swapping the two operands of one step changes no rounding, and
	// does not count.
	Divergence string
	// RanksMayDiffer is the declaration that all ranks made.
	RanksMayDiffer bool
	Ranks          []RankReport
}

// RankReport describes the part of one rank. Its Rounds counts the chains that end
// in a message that the rank sends or receives.
type RankReport struct {
	Cost
	Steps []Step
	// Round gives each step's round. A receive is in the round of its message, or
	// of the rank's previous receive if that is later. Steps that precede all
	// receives are in round 0, unless they send.
	Round []int
	// Work is the number of elements that Work needs.
	Work int
	// Tree shows how the rank's result associates, as in "((0+1)+2)". It is empty
	// if the rank gets no reduced element, or if that differs among them.
	Tree string
}

// Check plays the schedules of [Each] on symbolic data, out of place and in place.
// It proves that
//
//   - no rank waits for ever, and every message meets a receive of its length;
//   - runs lie within their buffers, and those of a step are the same or disjoint;
//   - Src is never written, nothing is read before it is written, and what was
//     written to Dst is never combined;
//   - every element of the result holds exactly the inputs due, once each, and in
//     rank order if that is claimed;
//   - messages connect all ranks, and none leaves a barrier before all have entered.
//
// Ranks that round differently are no error, since integers do not mind: see
// [Report.Divergence].
//
// The error names the rank and the step, counted from zero. Check follows runs
// rather than elements, so its time depends on the number of steps, not on Count.
func Check(a Algorithm, p Params) (Report, error) {
	report, err := check(a, p)
	if errors.Is(err, ErrUnsupported) {
		return Report{}, err
	}
	if err != nil {
		return Report{}, fmt.Errorf("algorithm %s, %v of %d elements on %d ranks: %w",
			a.Name(), p.Collective, p.Count, p.Size, err)
	}
	return report, nil
}

func check(a Algorithm, p Params) (Report, error) {
	var r Report
	for s, err := range Each(a, p) {
		if err != nil {
			return r, err
		}
		rank := len(r.Ranks)
		if rank > 0 && s.RankOrder != r.RankOrder {
			return r, fmt.Errorf("rank 0 and rank %d differ in their claim of rank order", rank)
		}
		if rank > 0 && s.RanksMayDiffer != r.RanksMayDiffer {
			return r, fmt.Errorf("rank 0 and rank %d differ in RanksMayDiffer", rank)
		}
		part, err := inspect(p.forRank(rank), s.Steps)
		if err != nil {
			return r, err
		}
		r.RankOrder, r.RanksMayDiffer, r.Ranks = s.RankOrder, s.RanksMayDiffer, append(r.Ranks, part)
		r.Messages += part.Messages
		r.Elements += part.Elements
	}
	order, err := match(&r, p.Collective == Barrier)
	if err != nil {
		return r, err
	}
	if err := trace(&r, p, order, false); err != nil {
		return r, err
	}
	if _, _, ok := p.forRank(p.Root).InPlace(); ok {
		if err := trace(&r, p, order, true); err != nil {
			return r, fmt.Errorf("in place: %w", err)
		}
	}
	return r, connected(r.Ranks)
}

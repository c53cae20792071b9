package engine

import (
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// checkedRanks is the largest communicator on which a program's own algorithm
// is proved before it runs. Each rank plays all ranks to do so.
const checkedRanks = 256

// plan is a schedule arranged for two cursors, one over the sends and one over
// the other steps, so that a long send and a long receive overlap.
type plan struct {
	count        int // elements in the segment, or in each block of it
	sends, steps []step
	work         int // elements of Work
}

type step struct {
	schedule.Step
	peer *peer
	// after is how many steps of the other cursor must be complete first.
	after int
	// relay is the index of the send that passes this receive's result on, or -1.
	relay int
	// edition is that of the peer's dictionary when it got the program's name.
	edition uint32
}

// schedule returns this rank's steps, if the algorithm can serve the call.
func (c *Comm) schedule(a schedule.Algorithm, params schedule.Params, ordered bool) ([]schedule.Step, error) {
	s, err := a.Schedule(params)
	if err != nil {
		return nil, fmt.Errorf("algorithm %s: %w", a.Name(), err)
	}
	if ordered && !s.RankOrder {
		return nil, fmt.Errorf("algorithm %s does not combine in rank order, which a Func op needs", a.Name())
	}
	if !trusted(a) {
		if err := verify(a, params, s); err != nil {
			return nil, fmt.Errorf("algorithm %s is faulty: %w", a.Name(), err)
		}
	}
	if c.stream && (params.Size > 2 || params.Size == 2 && params.Collective != schedule.Allreduce) {
		return withHandshake(s.Steps, params), nil
	}
	return s.Steps, nil
}

// verify proves a program's algorithm where that is affordable, and otherwise
// at least keeps this rank's steps within its memory.
func verify(a schedule.Algorithm, params schedule.Params, own schedule.Schedule) error {
	if params.Size > checkedRanks || params.Collective.Uneven() {
		return own.Validate(params)
	}
	_, err := schedule.Check(a, params)
	return err
}

// withHandshake has each rank hear from the one before it. A stream's calls
// have no numbers for a probe to compare, so ranks that disagree must meet.
func withHandshake(steps []schedule.Step, p schedule.Params) []schedule.Step {
	sends := 0
	for sends < len(steps) && steps[sends].Action == schedule.Send {
		sends++
	}
	return slices.Concat(
		[]schedule.Step{{Action: schedule.Send, Peer: (p.Rank + 1) % p.Size}},
		steps[:sends],
		[]schedule.Step{{Action: schedule.Recv, Peer: (p.Rank + p.Size - 1) % p.Size, To: schedule.Place{Buffer: schedule.Work}}},
		steps[sends:],
	)
}

func (c *Comm) newPlan(steps []schedule.Step, params schedule.Params) *plan {
	pl := &plan{count: params.Count}
	srcAt, dstAt, inPlace := params.InPlace()
	overlap := func(read, written schedule.Step) bool {
		from, to := read.From, written.To
		if inPlace && from.Buffer == schedule.Src && to.Buffer == schedule.Dst {
			from = schedule.Place{Buffer: schedule.Dst, Offset: from.Offset + srcAt - dstAt}
		}
		return from.Buffer == to.Buffer && max(from.Offset, to.Offset) < min(from.Offset+read.Count, to.Offset+written.Count)
	}

	sendsDue := 0
	for i, s := range steps {
		next := step{Step: s, relay: -1}
		if s.Action != schedule.Copy && s.Action != schedule.Combine {
			next.peer = c.engine.peer(c.team.members[s.Peer])
		}
		if s.Action == schedule.Send {
			next.after = len(pl.steps)
			pl.sends = append(pl.sends, next)
			continue
		}
		for j := len(pl.sends); j > sendsDue; j-- {
			if overlap(pl.sends[j-1].Step, s) {
				sendsDue = j
			}
		}
		next.after = sendsDue
		if i+1 < len(steps) && next.peer != nil && s.Count > 0 {
			if then := steps[i+1]; then.Action == schedule.Send && then.From == s.To && then.Count == s.Count {
				next.relay = len(pl.sends)
			}
		}
		if s.To.Buffer == schedule.Work {
			pl.work = max(pl.work, s.To.Offset+s.Count)
		}
		pl.steps = append(pl.steps, next)
	}
	return pl
}

package engine

import (
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/transport/shm"
)

// plan is a schedule arranged for two cursors, one over the sends and one over
// the other steps, so that a long send and a long receive overlap.
type plan struct {
	count        int // elements in the segment, or in each block of it
	sends, steps []step
	work         int // elements of Work

	// surplus is how many more elements the rank sends than it receives.
	surplus int
	// aliased says that the call may be in place, with Src beginning at shift in Dst.
	aliased bool
	shift   int
	// causal says that a finished element can only arrive after this rank's input
	// to it has been read.
	causal bool
	// turnsOver is the value of endsAsItBegins.
	turnsOver bool
}

type step struct {
	schedule.Step
	peer *peer
	// after is how many steps of the other cursor must be complete first.
	after int
	// relay is the index of the send that passes this receive's result on, or -1.
	relay int
	// fan holds the links of the sends of the same run that follow this send.
	fan []*shm.Link
	// edition is that of the peer's dictionary when it got the program's name.
	edition uint32
	// A send's run is overwritten always, or only in place. These are worked out
	// when it is first a candidate for a loan.
	examined, overwritten, overwrittenInPlace bool
}

// schedule returns this rank's steps, if the algorithm can serve the call.
func (c *Comm) schedule(a schedule.Algorithm, params schedule.Params, ordered bool) ([]schedule.Step, error) {
	s, err := a.Schedule(params)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", a.Name(), err)
	}
	if ordered && !s.RankOrder {
		return nil, fmt.Errorf("algorithm %s does not combine in rank order, which a Func op needs", a.Name())
	}
	if err := c.team.programs.verify(a, params, s); err != nil {
		return nil, fmt.Errorf("algorithm %s is faulty: %w", a.Name(), err)
	}
	if c.stream && (params.Size > 2 || params.Size == 2 && params.Collective != schedule.Allreduce) {
		return withHandshake(s.Steps, params), nil
	}
	return s.Steps, nil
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

func (c *Comm) newPlan(steps []schedule.Step, params schedule.Params, a schedule.Algorithm) *plan {
	pl := &plan{count: params.Count, causal: params.Collective == schedule.Allreduce && slices.Contains(builtin, a)}
	srcAt, dstAt, aliased := params.InPlace()
	pl.aliased, pl.shift = aliased, srcAt-dstAt
	var reads readLog
	sendsDue := 0
	for i, s := range steps {
		next := step{Step: s, relay: -1}
		if s.Action != schedule.Copy && s.Action != schedule.Combine {
			next.peer = c.engine.peer(c.team.members[s.Peer])
		}
		if s.Action == schedule.Send {
			next.after = len(pl.steps)
			pl.sends, pl.surplus = append(pl.sends, next), pl.surplus+s.Count
			reads.add(pl.read(&next, true))
			continue
		}
		sendsDue = reads.through(spanOf(s.To, s.Count), sendsDue)
		if next.after = sendsDue; next.peer != nil {
			pl.surplus -= s.Count
		}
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
	pl.findFans()
	pl.turnsOver = pl.endsAsItBegins()
	return pl
}

// findFans marks where one buffer can serve several peers on this host.
func (pl *plan) findFans() {
	for i := 0; i < len(pl.sends); {
		first := &pl.sends[i]
		for i++; i < len(pl.sends) && first.peer.shared != nil; i++ {
			s := &pl.sends[i]
			if s.From != first.From || s.Count != first.Count || s.after != first.after ||
				s.peer.shared == nil || s.peer == first.peer || slices.Contains(first.fan, s.peer.shared) {
				break
			}
			first.fan = append(first.fan, s.peer.shared)
		}
	}
}

// outflows reports whether the rank sends clearly more than it receives.
func (pl *plan) outflows() bool { return 4*pl.surplus >= pl.count }

// read returns what a send reads. In place, Src is a part of Dst.
func (pl *plan) read(send *step, inPlace bool) span {
	from := send.From
	if inPlace && pl.aliased && from.Buffer == schedule.Src {
		from = schedule.Place{Buffer: schedule.Dst, Offset: from.Offset + pl.shift}
	}
	return spanOf(from, send.Count)
}

// overwrites reports whether a send's run may change before its peer has read it.
func (pl *plan) overwrites(send *step, inPlace bool) bool {
	if !send.examined {
		send.examined = true
		for i := send.after; i < len(pl.steps); i++ {
			s := &pl.steps[i]
			written, afterRead := spanOf(s.To, s.Count), pl.causal && s.Action == schedule.Recv
			send.overwritten = send.overwritten || pl.read(send, false).meets(written)
			send.overwrittenInPlace = send.overwrittenInPlace || !afterRead && pl.read(send, true).meets(written)
		}
	}
	return send.overwritten || inPlace && send.overwrittenInPlace
}

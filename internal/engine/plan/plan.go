package plan

import "github.com/tutti/tutti/collective/schedule"

// Plan is a schedule arranged for two cursors, one over the sends and one over
// the other steps, so that a long send and a long receive overlap.
type Plan struct {
	Count        int // elements in the segment, or in each block of it
	Sends, Steps []Step
	Work         int // elements of scratch

	// Outflows says that the rank sends clearly more than it receives.
	Outflows bool
	// TurnsOver says that the last step copies a message to Dst, and the first sends as
	// much of Src, both within the host.
	TurnsOver bool
	// Shift is where Src begins in Dst when the call is in place, which it may be if aliased.
	Shift   int
	aliased bool
	// causal says that a finished element can only arrive after this rank's input
	// to it has been read.
	causal bool
}

// Step is a step of a schedule, and its part in a plan.
type Step struct {
	schedule.Step
	// After is how many steps of the other cursor must be complete first.
	After int
	// Relay is the index of the send that passes this receive's result on, or -1.
	Relay int
	// Fan is how many of the sends after this one have the same run, all to other ranks
	// of this host.
	Fan int
	// More holds the copies that follow this one between runs of its length. A schedule
	// may have several for each rank, and they take a ninth of the memory so.
	More []Copy

	near bool // the peer is another rank of this host
	// A send's run is overwritten always, or only in place. These are worked out
	// when it is first a candidate for a loan.
	examined, overwritten, overwrittenInPlace bool
}

// Copy is the two places of a schedule.Copy.
type Copy struct{ from, to uint32 }

const offsetBits = 30

// Places returns where the copy reads and writes.
func (c Copy) Places() (from, to schedule.Place) {
	unpack := func(p uint32) schedule.Place {
		return schedule.Place{Buffer: schedule.Buffer(p >> offsetBits), Offset: int(p % (1 << offsetBits))}
	}
	return unpack(c.from), unpack(c.to)
}

// Communicates reports whether the step has a peer.
func (s *Step) Communicates() bool { return s.Action != schedule.Copy && s.Action != schedule.Combine }

// compactFrom is the length of schedule from which copies are folded into Step.More.
const compactFrom = 256

// absorb folds next into s, if both are such copies.
func (s *Step) absorb(next *Step) bool {
	if s.Action != schedule.Copy || next.Action != schedule.Copy || s.Count != next.Count || s.After != next.After ||
		max(next.From.Offset, next.To.Offset) >= 1<<offsetBits {
		return false
	}
	pack := func(p schedule.Place) uint32 { return uint32(p.Buffer)<<offsetBits | uint32(p.Offset) }
	s.More = append(s.More, Copy{pack(next.From), pack(next.To)})
	return true
}

func arrange(steps []schedule.Step, params schedule.Params, causal bool) *Plan {
	srcAt, dstAt, aliased := params.InPlace()
	pl := &Plan{Count: params.Count, causal: causal, aliased: aliased, Shift: srcAt - dstAt}
	var reads readLog
	sendsDue, surplus := 0, 0
	for i, s := range steps {
		next := Step{Step: s, Relay: -1}
		next.near = next.Communicates() && s.Peer != params.Rank && (params.Hosts == nil || params.Hosts[s.Peer] == params.Hosts[params.Rank])
		if s.Action == schedule.Send {
			next.After = len(pl.Steps)
			pl.Sends, surplus = append(pl.Sends, next), surplus+s.Count
			reads.add(pl.read(&next, true))
			continue
		}
		sendsDue = reads.through(spanOf(s.To, s.Count), sendsDue)
		next.After = sendsDue
		if next.Communicates() {
			surplus -= s.Count
			if i+1 < len(steps) && s.Count > 0 && passesOn(s, steps[i+1]) {
				next.Relay = len(pl.Sends)
			}
		}
		if s.To.Buffer == schedule.Work {
			pl.Work = max(pl.Work, s.To.Offset+s.Count)
		}
		if len(steps) < compactFrom || i == 0 || steps[i-1].Action == schedule.Send || !pl.Steps[len(pl.Steps)-1].absorb(&next) {
			pl.Steps = append(pl.Steps, next)
		}
	}
	pl.findFans()
	pl.Outflows, pl.TurnsOver = 4*surplus >= pl.Count, pl.endsAsItBegins()
	return pl
}

func passesOn(receive, then schedule.Step) bool {
	return then.Action == schedule.Send && then.From == receive.To && then.Count == receive.Count
}

// findFans marks where one buffer can serve several peers on this host.
func (pl *Plan) findFans() {
	served := map[int]bool{}
	for i := 0; i < len(pl.Sends); {
		first := &pl.Sends[i]
		clear(served)
		served[first.Peer] = true
		for i++; i < len(pl.Sends) && first.near; i++ {
			s := &pl.Sends[i]
			if s.From != first.From || s.Count != first.Count || s.After != first.After || !s.near || served[s.Peer] {
				break
			}
			served[s.Peer] = true
			first.Fan++
		}
	}
}

func (pl *Plan) endsAsItBegins() bool {
	if len(pl.Sends) == 0 || len(pl.Steps) == 0 || pl.Count == 0 {
		return false
	}
	last, first := &pl.Steps[len(pl.Steps)-1], &pl.Sends[0]
	return last.Action == schedule.Recv && last.To.Buffer == schedule.Dst && last.near &&
		first.After == 0 && first.From.Buffer == schedule.Src && first.near && first.Count == last.Count
}

// read returns what a send reads. In place, Src is a part of Dst.
func (pl *Plan) read(send *Step, inPlace bool) span {
	from := send.From
	if inPlace && pl.aliased && from.Buffer == schedule.Src {
		from = schedule.Place{Buffer: schedule.Dst, Offset: from.Offset + pl.Shift}
	}
	return spanOf(from, send.Count)
}

// Overwrites reports whether a send's run may change before its peer has read it.
func (pl *Plan) Overwrites(send *Step, inPlace bool) bool {
	for i := send.After; i < len(pl.Steps) && !send.examined; i++ {
		s := &pl.Steps[i]
		write := func(to schedule.Place) {
			written, afterRead := spanOf(to, s.Count), pl.causal && s.Action == schedule.Recv
			send.overwritten = send.overwritten || pl.read(send, false).meets(written)
			send.overwrittenInPlace = send.overwrittenInPlace || !afterRead && pl.read(send, true).meets(written)
		}
		write(s.To)
		for _, c := range s.More {
			_, to := c.Places()
			write(to)
		}
	}
	send.examined = true
	return send.overwritten || inPlace && send.overwrittenInPlace
}

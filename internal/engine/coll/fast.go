package coll

import (
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport"
)

// A short call takes about as long as a cache miss or two, and the executor's
// generality would double that. The fast path runs the same steps with everything worked
// out beforehand, and leaves all that is unusual to the op.

// longestRepeated is the longest message that the fast path copies for each of several peers.
const longestRepeated = 1 << 10

type fastProgram struct {
	steps   []fastStep // in the schedule's order; nil unless the call is short
	lends   bool       // its messages are long enough to be lent instead
	combine kernel.Combine
}

// fastStep is one frame at most, between plain memory.
type fastStep struct {
	action         schedule.Action
	from, with, to schedule.Buffer
	form           transport.Form
	// relays says that the next step sends this receive's result.
	relays bool
	// Offsets are in bytes.
	fromAt, withAt, toAt int
	count, cost          int
	peer                 *link.Peer
	port                 transport.Port
	shared               transport.SharedPort // nil between hosts
	step                 *step
	// sends is how many sends come before it.
	sends int
}

func newFastProgram(p *Program) fastProgram {
	k, seg := &p.Kernel, p.whole
	fast, size, ignored := fastProgram{combine: k.Combine}, k.ElemSize, wire.Partial
	// A kernel with stages qualifies only where Pair does all the work.
	paired := k.Widen != nil || k.Finish != nil
	if paired {
		fast.combine, ignored = k.Pair, 0
	}
	if seg.Count != p.Count || p.Streaming || paired && (k.Pair == nil || seg.Work > 0) {
		return fastProgram{}
	}
	fast.steps = make([]fastStep, 0, len(seg.sends)+len(seg.steps))
	for sends, others := 0, 0; sends+others < cap(fast.steps); {
		next := fastStep{sends: sends, form: transport.Form{Shape: p.Text.Hash, Kind: p.kind, Ignored: ignored}}
		if sends < len(seg.sends) && seg.sends[sends].After <= others {
			next.step = &seg.sends[sends]
			sends++
		} else {
			next.step = &seg.steps[others]
			others++
		}
		s := next.step
		next.form.Count = p.countIn(s)
		next.action, next.relays, next.count, next.form.Size = s.Action, s.Relay >= 0 && s.peer.Shared() != nil && seg.sends[s.Relay].peer.Shared() != nil, s.Count, s.Count*size
		next.from, next.with, next.to = s.From.Buffer, s.With.Buffer, s.To.Buffer
		next.fromAt, next.withAt, next.toAt = s.From.Offset*size, s.With.Offset*size, s.To.Offset*size
		if s.Count == 0 { // its place may lie past the end of a buffer
			next.fromAt = 0
		}
		if s.Action == schedule.Send && s.From.Buffer == schedule.Work {
			next.form.Kind |= wire.Partial
		}
		if s.peer != nil {
			next.peer, next.port, next.shared, next.cost = s.peer, s.peer.Port(), s.peer.Shared(), cost(p.kind, next.form.Size)
		}
		if !next.suits(p) {
			return fastProgram{}
		}
		fast.lends = fast.lends || next.form.Size >= sharedheap.Smallest
		fast.steps = append(fast.steps, next)
	}
	return fast
}

// suits reports whether the fast path can take the step, and gains by it.
func (s *fastStep) suits(p *Program) bool {
	size := s.form.Size
	return (s.peer == nil || !s.peer.Self() && !s.peer.Direct(size)) && s.count <= p.Frame && s.step.More == nil &&
		(!p.whole.Outflows || size < machine.SmallestChunk) && (s.step.Fan == 0 || size <= longestRepeated)
}

// runFast takes the fast steps of a call, from the ith on, until one would wait for
// longer than the given number of polls or meets something unusual. It returns
// the next one's index, and whether it merely waits.
func (ch *Channel) runFast(p *Program, call uint32, bases *[4]unsafe.Pointer, i, polls int) (next int, waiting bool) {
	for ; i < len(p.fast.steps); i++ {
		s := &p.fast.steps[i]
		switch {
		case s.action == schedule.Send:
			if !s.maySend() || !s.port.Put(&s.form, ch.stream, call, unsafe.Add(bases[s.from&3], s.fromAt)) {
				return i, false
			}
			ch.countFast(s)
			continue
		case s.port == nil:
			if s.form.Size > 0 {
				s.apply(bases, nil, p.fast.combine, false)
			}
			continue
		case ch.earlyCount > 0:
			return i, false
		}
		ch.loop.Observer().Idle()
		spins := polls
		if ch.loop.Machine().Crowded() {
			spins = 0
			ch.loop.YieldFor(s.port, s.peer.Rank(), polls)
		}
		message, arrived := s.port.Expect(&s.form, ch.stream, call, spins)
		switch {
		case message == nil:
			return i, !arrived
		case s.relays && s.shared.Holds():
			s.apply(bases, message, p.fast.combine, true)
			if then := &p.fast.steps[i+1]; then.maySend() && then.shared.Relay(&then.form, ch.stream, call, s.shared) {
				ch.countFast(then)
				i++
			}
		case s.form.Size > 0:
			s.apply(bases, message, p.fast.combine, false)
		}
		s.port.Release()
		s.peer.Arrived(s.cost)
		s.peer.Free(wire.Received, s.cost)
	}
	return i, false
}

func (s *fastStep) maySend() bool {
	return s.step.introduced() && s.peer.MaySend(wire.Received, s.cost)
}

func (ch *Channel) countFast(s *fastStep) {
	s.peer.Sent(wire.Received, s.cost)
	ch.executor.network.Count(1, s.form.Size)
}

// advanceFast reports whether nothing but the fast path could advance o.
func (o *Op) advanceFast(polls int) bool {
	steps, i := o.program.fast.steps, o.send+o.step
	if i < len(steps) && steps[i].sends != o.send || o.out.Busy() || o.in != nil || len(o.detached) > 0 {
		return false // the cursors have left the schedule's order, or the link has a step
	}
	bases := [4]unsafe.Pointer{o.memory[schedule.Src].Base, o.memory[schedule.Dst].Base, memory.Start(o.work)}
	next, waiting := o.channel.runFast(o.program, o.header.Call, &bases, i, polls)
	if next > i {
		o.resumeAt(next)
	}
	return waiting || next == len(steps) && o.endSegment()
}

func (o *Op) resumeAt(next int) {
	o.send = len(o.segment.sends)
	if steps := o.program.fast.steps; next < len(steps) {
		o.send = steps[next].sends
	}
	o.step = next - o.send
	o.channel.executor.paths.Fast++
	o.channel.executor.network.Moved()
}

// apply does a step that is not a send. For a relay, the message becomes the result.
func (s *fastStep) apply(bases *[4]unsafe.Pointer, message unsafe.Pointer, combine kernel.Combine, relay bool) {
	to := unsafe.Add(bases[s.to&3], s.toAt)
	echo := to
	if relay {
		echo = message
	}
	if s.action == schedule.Recv {
		kernel.Copy(to, message, s.form.Size)
		return
	}
	switch from := unsafe.Add(bases[s.from&3], s.fromAt); s.action {
	case schedule.RecvLeft:
		combine(to, echo, message, from, s.count)
	case schedule.RecvRight:
		combine(to, echo, from, message, s.count)
	case schedule.Combine:
		combine(to, to, from, unsafe.Add(bases[s.with&3], s.withAt), s.count)
	default:
		memory.Move(to, from, s.form.Size)
	}
}

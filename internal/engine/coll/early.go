package coll

import (
	"fmt"

	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// cheapCopy is the largest frame that is queued without a second thought.
const cheapCopy = 4 << 10

// early is a frame that came before its step, or else an announcement.
type early struct {
	transport.Frame
	from *link.Peer
	in   *link.Incoming
}

func (e *early) discard(x *Executor) {
	if e.in != nil {
		e.in.Discard()
		return
	}
	x.network.Buffers().Put(e.Payload)
	e.from.Drop(wire.Received, cost(e.Kind, len(e.Payload)))
}

// wants reports whether a message may yet be used. One that shows a disagreement fails
// the communicator.
func (ch *Channel) wants(p *link.Peer, h *transport.Header) bool {
	c, o := ch.comm, ch.active
	switch {
	case c.Failure() != nil, c.Closed() && c.Doomed() != nil:
		return false
	case c.Stream() || !c.Opened():
		return true
	case c.Closed() || c.Past(h.Call) || o != nil && h.Call == c.Calls() && !o.agrees(h):
		ch.disagree(p, h)
		return false
	}
	return true
}

func (ch *Channel) disagree(p *link.Peer, h *transport.Header) {
	ch.comm.Disagree(p.Rank(), h.Call, wire.Signature{Shape: wire.LookUp[wire.Shape](p.Names(), h.Shape), Count: int(h.Count)})
}

// Miscount is a count that its receiver has stated, and that is not its sender's. As a
// Call's Invalid, it is one that a rank has for itself.
type Miscount struct{ Sent, Expected int }

func (m Miscount) Error() string {
	return fmt.Sprintf("%d elements are sent, but Counts has %d", m.Sent, m.Expected)
}

func (ch *Channel) miscount(call string, sender int, m Miscount) *fault.Error {
	self := ch.loop.Rank()
	return fault.New(fault.ErrMismatch, call, []int{self, sender},
		"a count is wrong, on communicator %s: rank %d sends %d elements to rank %d, whose Counts expect %d",
		ch.comm.Name(), sender, m.Sent, self, m.Expected)
}

func (ch *Channel) miscounted(s *step, h *transport.Header) {
	ch.comm.Fail(ch.miscount(ch.active.program.Signature.Shape.Call, s.peer.Rank(), Miscount{int(h.Count), s.Count}), h.Call)
}

// OnFrame routes a frame that its op did not fetch itself.
func (ch *Channel) OnFrame(p *link.Peer, f *transport.Frame, effort progress.Effort) link.Outcome {
	o, price, outcome := ch.active, cost(f.Kind, len(f.Payload)), link.Taken
	switch {
	case o != nil && f.Call == ch.comm.Calls() && o.expects(p) && (effort != progress.Unattended || !o.foreign):
		o.deliver(p, f)
		outcome = link.Awaited
	case !ch.wants(p, &f.Header):
	case effort == progress.Lazy && o != nil && len(f.Payload) > cheapCopy:
		return link.Left
	default:
		payload := ch.executor.network.Buffers().Get(len(f.Payload))
		copy(payload, f.Payload)
		if !p.Recalled(f) {
			p.Hold(price)
			ch.keep(early{Frame: transport.Frame{Header: f.Header, Payload: payload}, from: p})
			return link.Taken
		}
		ch.abandonedBy(p, f.Call)
	}
	p.Free(wire.Received, price)
	return outcome
}

// OnAnnouncement keeps a long message until its step.
func (ch *Channel) OnAnnouncement(in *link.Incoming) link.Outcome {
	if !ch.wants(in.Peer(), in.Header()) {
		in.Discard()
		return link.Taken
	}
	ch.keep(early{Frame: transport.Frame{Header: *in.Header()}, from: in.Peer(), in: in})
	if o := ch.active; o != nil && in.Offered() && o.agrees(in.Header()) && o.busyWithinHost() && in.TryReserve() {
		ch.executor.paths.Overlapped++
	}
	return link.Taken
}

// deliver is consume for a goroutine that is not polling o.
func (o *Op) deliver(p *link.Peer, f *transport.Frame) {
	if o.foreign {
		defer o.channel.loop.Contain()
	}
	o.channel.executor.Requeue(o)
	o.consume(p, f, true)
}

func (ch *Channel) keep(e early) {
	line := ch.early[e.from.Rank()]
	if line == nil {
		if ch.early == nil {
			ch.early = map[int]*fifo.Queue[early]{}
		}
		line = new(fifo.Queue[early])
		ch.early[e.from.Rank()] = line
	}
	line.Push(e)
	ch.earlyCount++
	if ch.active != nil {
		ch.executor.Requeue(ch.active)
	}
}

// earlyFrom returns what has been kept from p, unless the first is for a later call.
// An op that then waits for p has been skipped, and its probe will find out why.
func (ch *Channel) earlyFrom(p *link.Peer) *fifo.Queue[early] {
	if ch.earlyCount == 0 {
		return nil
	}
	return ch.dueFrom(p)
}

func (ch *Channel) dueFrom(p *link.Peer) *fifo.Queue[early] {
	if line := ch.early[p.Rank()]; line != nil && line.Len() > 0 && ch.comm.Begun(line.Front().Call) {
		return line
	}
	return nil
}

// RejectEarly fails the communicator if messages wait for a call that this rank will never make.
func (ch *Channel) RejectEarly() {
	for _, line := range ch.early {
		if line.Len() > 0 && ch.comm.Doomed() == nil {
			first := *line.Front()
			ch.disagree(first.from, &first.Header)
		}
	}
	ch.dropEarly()
}

func (ch *Channel) dropEarly() {
	for _, line := range ch.early {
		for line.Len() > 0 {
			e := line.Pop()
			e.discard(ch.executor)
		}
	}
	ch.early, ch.earlyCount = nil, 0
}

func (ch *Channel) abandonedBy(p *link.Peer, call uint32) {
	ch.comm.Note(fault.New(fault.ErrCancelled, "Run", []int{p.Rank()},
		"rank %d abandoned a collective on communicator %s", p.Rank(), ch.comm.Name()), call)
}

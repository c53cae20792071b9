package coll

import (
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// takeStep does the next piece of a step that is not a send, if it can.
func (o *Op) takeStep(s *step) bool {
	ch, p := o.channel, s.peer
	if p == nil {
		o.applyLocal(s.Step)
		o.step++
		return true
	}
	if line := ch.earlyFrom(p); line != nil {
		e := line.Pop()
		ch.earlyCount--
		if e.in != nil {
			o.accept(s, e.in)
		} else {
			o.consume(p, &e.Frame, false)
			e.discard(ch.executor)
		}
		return true
	}
	f := p.Port().Peek()
	if f == nil {
		return false
	}
	if f.Kind&(wire.Data|wire.Announced) != wire.Data || f.Stream != o.header.Stream || f.Call != o.header.Call {
		p.Take(f)
		return true
	}
	price := cost(f.Kind, len(f.Payload))
	o.consume(p, f, true)
	p.Port().Release()
	p.Arrived(price)
	p.Free(wire.Received, price)
	return true
}

func (o *Op) applyLocal(s *plan.Step) {
	o.apply(&s.Step, 0, s.Count, operand{}, nil)
	for _, c := range s.More {
		next := s.Step
		next.From, next.To = c.Places()
		o.apply(&next, 0, s.Count, operand{}, nil)
	}
}

// widthOf returns the size of an element or, if partial, of an accumulator.
func (o *Op) widthOf(partial bool) int {
	if partial {
		return o.program.Kernel.AccSize
	}
	return o.program.Kernel.ElemSize
}

// consume applies a frame to the current step, or else fails the communicator.
// fresh says that the frame is still the transport's.
func (o *Op) consume(p *link.Peer, f *transport.Frame, fresh bool) {
	s := &o.segment.steps[o.step]
	message, n := operand{memory.Start(f.Payload), f.Kind&wire.Partial != 0}, min(s.Count-o.got, o.program.Frame)
	if !o.admits(s, &f.Header, len(f.Payload) == n*o.widthOf(message.partial)) {
		return
	}
	if fresh && o.step == len(o.segment.steps)-1 && o.turnOver(s, f) {
		return
	}
	echo := o.relayBuffer(s, f, n, fresh)
	o.apply(&s.Step.Step, o.got, n, message, echo)
	if p.Recalled(f) {
		if echo != nil { // only a send gives the transport its buffer back
			o.segment.sends[s.Relay].peer.Port().Send(transport.Header{Kind: wire.Void}, false)
		}
		o.channel.abandonedBy(p, f.Call)
		return
	}
	if echo != nil {
		o.channel.executor.paths.Relayed++
		o.publish(&o.segment.sends[s.Relay], n)
	}
	o.channel.executor.network.Moved()
	o.got += n
	if o.got == s.Count {
		o.step, o.got = o.step+1, 0
	}
}

// accept makes the rest of the current step the place of an announced message.
func (o *Op) accept(s *step, in *link.Incoming) {
	h := *in.Header()
	o.in, o.partial = in, h.Kind&wire.Partial != 0
	if o.admits(s, &h, in.Size() == (s.Count-o.got)*o.widthOf(o.partial)) {
		in.Accept((*opSink)(o))
	}
}

// opSink is an op as the sink of its current step.
type opSink Op

func (sink *opSink) Attended() bool { return sink.foreign }

func (sink *opSink) Store(payload []byte, offset int) {
	o := (*Op)(sink)
	if o.foreign {
		defer o.channel.loop.Contain()
	}
	width := o.widthOf(o.partial)
	o.apply(&o.segment.steps[o.step].Step.Step, o.got+offset/width, len(payload)/width, operand{memory.Start(payload), o.partial}, nil)
}

func (sink *opSink) End(whole bool) {
	o := (*Op)(sink)
	o.in = nil
	if !whole {
		o.channel.abandonedBy(o.segment.steps[o.step].peer, o.header.Call)
		return
	}
	o.step, o.got = o.step+1, 0
	o.channel.executor.Requeue(o)
}

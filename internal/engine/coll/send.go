package coll

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// mayPublish reports whether the next n elements of a send can go now, as a short message.
func (o *Op) mayPublish(s *step, n int) bool {
	s.introduce(o.program)
	width := o.width(s.From.Buffer)
	return !o.out.Busy() && s.peer.MaySend(wire.Received, cost(o.header.Kind, n*width)) && s.peer.Short(wire.Received, s.Count*width)
}

// sendFrame sends the next piece of a send, or announces the rest, if there is room.
func (o *Op) sendFrame(s *step) bool {
	n, width := min(s.Count-o.sent, o.program.Frame), o.width(s.From.Buffer)
	price := cost(o.header.Kind, n*width)
	s.introduce(o.program)
	if o.goesDirectly(s) {
		return o.detach(s)
	}
	if price > 0 && (!s.peer.Short(wire.Received, s.Count*width) || !s.peer.HasCredit(wire.Received, price)) {
		o.announce(s)
		return true
	}
	if !s.peer.MaySend(wire.Received, price) {
		o.channel.executor.network.Flush()
		return false
	}
	if o.lending {
		if offset := o.lendable(s, n); offset >= 0 && !o.overwrites(s) {
			return o.lend(s, offset, n)
		}
	}
	payload, ok := s.peer.Port().Reserve(n * width)
	if ok {
		o.gather(memory.Start(payload), s, o.sent, n)
		o.publish(s, n)
	}
	return ok
}

func (o *Op) headerOf(s *step) transport.Header {
	h := o.header
	h.Count = o.program.countIn(s)
	if s.From.Buffer == schedule.Work {
		h.Kind |= wire.Partial
	}
	return h
}

// publish sends the reserved frame, which holds the next n elements of s. If it
// is a whole message that the next sends repeat, it serves for them too.
func (o *Op) publish(s *step, n int) {
	x, sends := o.channel.executor, 1
	if len(s.fan) > 0 && n == s.Count && o.fanIsReady(s) && s.peer.Shared().Spread(s.fan) {
		sends += len(s.fan)
		x.paths.Fanned++
	}
	h, bytes := o.headerOf(s), n*o.width(s.From.Buffer)
	x.network.Moved()
	for range sends {
		p := o.segment.sends[o.send].peer
		p.Port().Send(h, false)
		p.Sent(wire.Received, cost(h.Kind, bytes))
		o.countSent(s, n)
	}
}

func (o *Op) countSent(s *step, n int) {
	messages := 0
	o.sent += n
	if o.sent == s.Count {
		o.send, o.sent, messages = o.send+1, 0, 1
	}
	o.channel.executor.network.Count(messages, n*o.width(s.From.Buffer))
}

func (o *Op) fanIsReady(s *step) bool {
	for i, port := range s.fan {
		if !o.mayPublish(&o.segment.sends[o.send+1+i], s.Count) || !port.HasRoom(s.Count*o.width(s.From.Buffer)) {
			return false
		}
	}
	return true
}

// announce leaves the rest of a send to the link.
func (o *Op) announce(s *step) {
	width, left := o.width(s.From.Buffer), s.Count-o.sent
	o.out.Message = link.Message{Header: o.headerOf(s), Source: (*opSource)(o), Size: left * width, Unit: max(width, 1)}
	o.channel.executor.paths.Announced++
	s.peer.Start(&o.out)
}

// opSource is an op as the source of its current send.
type opSource Op

func (source *opSource) Fill(payload []byte, offset int) (ok bool) {
	o := (*Op)(source)
	if o.foreign {
		defer o.channel.loop.Contain()
	}
	s := &o.segment.sends[o.send]
	width := o.width(s.From.Buffer)
	o.gather(memory.Start(payload), s, o.sent+offset/width, len(payload)/width)
	return true
}

func (source *opSource) Shared() int {
	o := (*Op)(source)
	if s := &o.segment.sends[o.send]; o.lending {
		return o.lendable(s, s.Count-o.sent)
	}
	return -1
}

func (source *opSource) Run() []byte {
	o := (*Op)(source)
	s := &o.segment.sends[o.send]
	return o.run(s, s.From, o.sent)
}

func (source *opSource) Sent() {
	o := (*Op)(source)
	s := &o.segment.sends[o.send]
	o.countSent(s, s.Count-o.sent)
	o.channel.executor.Requeue(o)
}

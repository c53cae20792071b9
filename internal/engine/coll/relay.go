package coll

import (
	"unsafe"

	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// Within a host, a long call costs what its cache lines take to cross between
// cores. So a receive and the next send share a pass where they can.

// relayBuffer reserves the frame in which the result of s goes on in the same
// pass, if the schedule sends it next. It prefers the frame just received,
// whose lines this core is about to hold.
func (o *Op) relayBuffer(s *step, f *transport.Frame, n int, fresh bool) unsafe.Pointer {
	if s.Relay != o.send || o.sent != o.got {
		return nil
	}
	next, bytes := &o.segment.sends[s.Relay], n*o.width(s.To.Buffer)
	if bytes == 0 || !o.mayPublish(next, n) {
		return nil
	}
	if fresh && bytes == len(f.Payload) && next.peer.Port().Reuse(s.peer.Port()) {
		return memory.Start(f.Payload)
	}
	payload, _ := next.peer.Port().Reserve(bytes)
	return memory.Start(payload)
}

// turnOver does a segment's last step together with the next segment's first: the
// frame is emptied, refilled and sent on.
func (o *Op) turnOver(s *step, f *transport.Frame) bool {
	p, seg := o.program, o.segment
	if !seg.TurnsOver || o.send < len(seg.sends) || o.offset+2*seg.Count > p.Count ||
		f.Kind&wire.Partial != 0 || s.Count > p.Frame || o.foreign || o.lending || len(o.detached) > 0 {
		return false
	}
	next := &seg.sends[0]
	to, _, room := o.find(s.To, 0, s.Count)
	o.offset += seg.Count
	source, _, length := o.find(next.From, 0, s.Count)
	if min(room, length) < s.Count || !o.mayPublish(next, s.Count) || !next.peer.Port().Reuse(s.peer.Port()) {
		o.offset -= seg.Count
		return false
	}
	kernel.Refill(to, memory.Start(f.Payload), source, len(f.Payload), o.streaming)
	kernel.Fence()
	o.channel.executor.paths.TurnedOver++
	o.send, o.step = 0, 0
	o.publish(next, s.Count)
	return true
}

package engine

import (
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// Within a host, a long call costs what its cache lines take to cross between
// cores. So a receive and the next send share a pass where they can.

// relayBuffer reserves the frame in which the result of s goes on in the same
// pass, if the schedule sends it next. It prefers the frame just received,
// whose lines this core is about to hold.
func (o *op) relayBuffer(s *step, from *peer, f *transport.Frame, n int, fresh bool) unsafe.Pointer {
	if s.relay != o.send || o.sent != o.got {
		return nil
	}
	next, bytes := &o.plan.sends[s.relay], n*o.width(s.To.Buffer)
	if !o.introduce(next) {
		return nil
	}
	to := next.peer
	if fresh && bytes == len(f.Payload) && to.link == from.link && to.link.Reuse(from.addr, to.addr) {
		return start(f.Payload)
	}
	if bytes == 0 {
		return nil
	}
	payload, _ := to.link.Reserve(to.addr, bytes)
	return start(payload)
}

// endsAsItBegins reports whether a plan's last step copies a message to Dst, and
// its first sends as much of Src, both within the host.
func (pl *plan) endsAsItBegins() bool {
	if len(pl.sends) == 0 || len(pl.steps) == 0 || pl.count == 0 {
		return false
	}
	last, first := &pl.steps[len(pl.steps)-1], &pl.sends[0]
	return last.Action == schedule.Recv && last.To.Buffer == schedule.Dst && last.peer.shared != nil &&
		first.after == 0 && first.From.Buffer == schedule.Src && first.peer.shared != nil && first.Count == last.Count
}

// turnOver does a segment's last step together with the next segment's first: the
// frame is emptied, refilled and sent on.
func (o *op) turnOver(s *step, f *transport.Frame) bool {
	p, pl := o.program, o.plan
	if !pl.turnsOver || o.send < len(pl.sends) || o.offset+2*pl.count > p.count ||
		f.Kind&dataPartial != 0 || s.Count > p.frame || o.foreign || o.lending {
		return false
	}
	next, from := &pl.sends[0], s.peer
	to, _, room := o.find(s.To, 0, s.Count)
	o.offset += pl.count
	source, _, length := o.find(next.From, 0, s.Count)
	if min(room, length) < s.Count || !next.introduced() || !from.link.Reuse(from.addr, next.peer.addr) {
		o.offset -= pl.count
		return false
	}
	kernel.Refill(to, start(f.Payload), source, len(f.Payload), o.streaming)
	kernel.Fence()
	o.send, o.step = 0, 0
	o.publish(next, s.Count)
	return true
}

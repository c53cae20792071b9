package active

import (
	"context"
	"unsafe"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// Within a host, the layers between a ring and a handler take longer than a message does between
// cores. These shortcuts serve the usual case, and leave all else to the general way.

const (
	// An idle server looks at one ring for some rounds, and at all others between those.
	watchRounds, watchPolls = 16, 128
	// sweepEvery is how many watches may pass without a sweep.
	sweepEvery = 64
)

// watch begins a wait by looking where the next handler will probably come from: at the rank's
// one reduction, or else at the last message's sender. It reports whether it has run a handler.
// first says that the server has run none yet.
func (v *server) watch(first bool) bool {
	s := v.scheduler
	if !v.handles || v.settling || v.wave != nil || s.unprepared != nil || s.loop.Spins() == 0 || s.loop.Slow() {
		return false
	}
	if len(s.reductions) > 0 {
		return s.watchReduction()
	}
	p := s.delivery.sender
	if p == nil || !first && p.Shared().Await(0) { // one that came during a handler is probably one of many
		return false
	}
	v.polls = 2
	if s.loop.Tick(sweepEvery); s.inbox.Len()+s.results.Len() > 0 {
		return false
	}
	port := p.Shared()
	for round := 1; !port.Await(watchPolls); round++ {
		if !s.keepsWatching(round) && !port.Await(0) {
			return false
		}
	}
	return s.handleArrival(p, port.Peek())
}

func (s *Scheduler) keepsWatching(round int) bool {
	return round < watchRounds && !s.loop.Contended() && !s.executor.Runnable() && !s.network.Flying() && s.network.Quiet(0)
}

func (s *Scheduler) watchReduction() bool {
	s.loop.Tick(sweepEvery)
	if len(s.reductions) != 1 || !s.reductions[0].running() {
		return false
	}
	op := &s.reductions[0].op
	for round := 1; !op.Advance(watchPolls); round++ {
		if !s.keepsWatching(round) && !op.Advance(0) {
			return false
		}
	}
	if s.results.Len() == 0 {
		return false
	}
	s.handleNext()
	return true
}

// handleArrival handles a peer's next frame without the inbox, if that is a short message whose
// turn it is.
func (s *Scheduler) handleArrival(p *link.Peer, f *transport.Frame) bool {
	d, size := &s.delivery, len(f.Payload)
	if f.Kind&^wire.Acknowledged != wire.Active || size > inbox.Small || !s.inbox.Stageable(&f.Header) {
		p.Drain(progress.Lazy)
		return false
	}
	m, cost := &d.arrival, wire.Handled.Cost(size)
	m.Stream, m.Shape, m.Call, m.Kind, m.From = f.Stream, f.Shape, f.Call, f.Kind, p.Rank()
	m.Payload = d.scratch[:copy(d.scratch[:], f.Payload)]
	p.Shared().Release()
	p.Arrived(cost)
	p.Free(wire.Handled, cost)
	s.network.Moved()
	s.loop.Observer().Heard(m.From)
	s.handled++
	d.afterResult = false
	s.handle(m).handled(m.From, m.Kind&wire.Acknowledged == 0)
	return true
}

// TrySend is Send of a short message to one rank of this host, if nothing is unusual. Otherwise
// it does nothing, and reports false.
func (o *Object) TrySend(ctx context.Context, rank, method int, message []byte) (sent bool) {
	s, members, size := o.scheduler, o.team.Members(), len(message)
	if uint(rank) >= uint(len(members)) || size > inbox.Small || ctx == nil || ctx.Err() != nil {
		return false
	}
	ep, cost := s.epochOf(ctx), wire.Handled.Cost(size)
	s.loop.Lock()
	p := s.network.Peer(members[rank])
	if port := p.Shared(); port != nil && o.usual(ep) && !o.mixed && !o.hasTree() && ep.has(p.Rank()) && p.MaySend(wire.Handled, cost) {
		f := &s.form
		f.Kind, f.Shape, f.Size = wire.Active, ep.id, copy(s.outgoing[:], message)
		if sent = port.Put(f, o.id, uint32(method), unsafe.Pointer(&s.outgoing)); sent {
			ep.node.SendCounted()
			p.Sent(wire.Handled, cost)
			s.network.Count(1, size)
		}
	}
	s.loop.Unlock()
	return sent
}

// TryAllreduce is Reduce for slices of count elements and no options, if the method's last
// reduction was just like this one and is over. Otherwise it does nothing, and reports false.
func (o *Object) TryAllreduce(ctx context.Context, method int, op kernel.Op, t *element.Layout, count int, dst, src unsafe.Pointer, renew Renewal) bool {
	s := o.scheduler
	if held.StandsIn || ctx == nil || ctx.Err() != nil {
		return false
	}
	var p *coll.Program
	ep := s.epochOf(ctx)
	s.loop.Lock()
	st := o.methods[method].stream
	if o.usual(ep) && st != nil && st.key == 0 && st.reductions.Len() == 0 {
		p = st.channel.Lead(op, t, count, dst, src)
	}
	if p != nil { // the books are kept while the frame is on its way
		o.channel.SetLast(p)
		r := s.spareReductions.Get()
		if r.program != p {
			r.Reduction = Reduction{Call: coll.Call{Spec: *p.Spec()}}
		}
		r.Method, r.Key, r.Dst.Base, r.Dst.Len, r.Src.Base, r.Src.Len = method, 0, dst, count, src, count
		r.enlist(o, ep, st, p, renew)
		r.op.Follow()
	}
	s.loop.Unlock()
	return p != nil
}

// usual reports whether a call under an epoch, which may be nil, can neither fail nor be observed.
func (o *Object) usual(ep *Epoch) bool {
	loop := o.scheduler.loop
	return loop.Usable() && loop.Observer() == nil && !o.destroyed && ep != nil && ep.failure == nil && !ep.ended
}

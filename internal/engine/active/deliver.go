package active

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// worthPreparing is the least size of message after which a handler is asked to Prepare.
const worthPreparing = 2 << 10

// OnFrame takes a message that has come whole. The lock is held.
func (s *Scheduler) OnFrame(p *link.Peer, f *transport.Frame) link.Outcome {
	h, first := &f.Header, s.inbox.Len() == 0
	s.loop.Observer().Heard(p.Rank())
	if h.Kind&wire.Reply != 0 {
		s.onReply(p, h, f.Payload, nil)
		s.expect(p)
		p.Free(wire.Handled, wire.Handled.Cost(len(f.Payload)))
		return link.Awaited
	}
	p.Hold(wire.Handled.Cost(len(f.Payload)))
	if first {
		s.expect(p)
	}
	if h.Count != 0 {
		if r := s.order(p, h); r != nil {
			r.fill(f.Payload)
		}
	}
	if len(f.Payload) > inbox.Small && s.server.handles && p.Shared() != nil && s.inbox.Stageable(h) {
		if s.kept, s.keeps = p.Shared().Keep(); s.keeps {
			s.inbox.Stage(p.Rank(), h, f.Payload)
			return link.Awaited
		}
	}
	s.inbox.Put(p.Rank(), h, f.Payload, nil)
	// A short message that was there at the first look is probably one of many.
	if first && s.server.polls > 1 {
		return link.Awaited
	}
	return link.Taken
}

// expect has the server look first for the next message from p, if that is of this host.
func (s *Scheduler) expect(p *link.Peer) {
	if p != s.delivery.sender && p.Shared() != nil {
		s.delivery.sender = p
	}
}

// order prepares a message whose order depends on broadcasts, and returns its relay, if
// any. For a group that is long gone, order is of no account.
func (s *Scheduler) order(p *link.Peer, h *transport.Header) *relay {
	if s.object(h.Stream) == nil {
		h.Count, h.Kind = 0, h.Kind&^wire.Relayed
	} else if h.Kind&wire.Relayed != 0 {
		return s.beginRelay(p, h)
	}
	return nil
}

// OnAnnouncement takes a message whose bytes are yet to come. The lock is held.
func (s *Scheduler) OnAnnouncement(in *link.Incoming) link.Outcome {
	s.loop.Observer().Heard(in.Peer().Rank())
	if in.Header().Kind&wire.Reply != 0 {
		s.onLongReply(in)
		return link.Taken
	}
	r := s.order(in.Peer(), in.Header())
	if r != nil {
		r.await(in)
	}
	in.OnWhole(func() {
		if r != nil {
			r.fill(in.Bytes())
		}
		s.inbox.Arrived()
	})
	s.inbox.Put(in.Peer().Rank(), in.Header(), nil, in)
	if s.server.handles {
		in.TryReserve()
	}
	return link.Taken
}

const tooLarge = "a message that is larger than this host's memory"

// makeRoom has the bytes come of the long message whose turn it is, whatever their number.
func (s *Scheduler) makeRoom() {
	for long := range s.inbox.Awaited {
		if in := long.(*link.Incoming); in.Size() > s.loop.Machine().HostMemory {
			in.Peer().Malformed(tooLarge)
		} else if !in.Postponed() {
			in.Buffer()
			return
		}
	}
}

// accounts is the scheduler as the owner of its inbox.
type accounts Scheduler

func (s *accounts) SetAside(m *inbox.Message) {
	s.network.CheckLimit("objgroup.Send")
	if in, long := m.Long.(*link.Incoming); long {
		in.Settle()
	} else {
		s.network.Peer(m.From).Free(wire.Handled, wire.Handled.Cost(len(m.Payload)))
	}
}

func (s *accounts) Gone(m *inbox.Message, setAside bool) {
	p, cost := s.network.Peer(m.From), wire.Handled.Cost(len(m.Payload))
	switch {
	case m.Long != nil:
		m.Long.(*link.Incoming).Discard()
	case setAside:
		p.Hold(-cost)
	default:
		p.Drop(wire.Handled, cost)
	}
	if s.keeps {
		s.keeps = false
		s.network.Local().Return(s.kept)
	}
}

// due reports whether a handler can run.
func (s *Scheduler) due() bool { return s.results.Len() > 0 || s.inbox.Next() != nil }

// delivery is a handler with its message.
type delivery struct {
	handler Handler
	payload []byte
	origin  int
	// form is the message's flag, if any. A call has a reply, or else a refusal.
	form    uint32
	reply   *pool.Long
	refusal error
	// afterResult says that the last handler to run was a reduction's, and own that the rank
	// had caused it itself.
	afterResult, own bool
	// sender is the rank of this host whose message last found the inbox empty.
	sender *link.Peer
	// arrival is a message that has passed the inbox by, and its payload lies in scratch.
	arrival inbox.Message
	scratch [inbox.Small]byte
}

func (d *delivery) Run(ctx context.Context) error {
	switch d.form {
	case 0:
		return d.handler.Handle(ctx, d.payload)
	case batched:
		return d.handler.HandleBatch(ctx, d.count(), d.payload[BatchHeader:])
	}
	d.reply, d.refusal = d.handler.Answer(ctx, d.payload[callIDSize:])
	return nil
}

// count returns how many messages there are in a batch.
func (d *delivery) count() int { return int(binary.LittleEndian.Uint32(d.payload)) }

// handleNext runs a handler that is due. Results and messages take turns.
func (s *Scheduler) handleNext() {
	d := &s.delivery
	s.handled++
	d.afterResult = s.results.Len() > 0 && (!d.afterResult || s.inbox.Next() == nil)
	if d.afterResult {
		d.own = true
		s.results.Pop().deliver()
		return
	}
	m := s.inbox.Next()
	from, counted, ep := m.From, m.Kind&wire.Acknowledged == 0, s.handle(m)
	s.inbox.Done()
	ep.handled(from, counted)
}

// handle delivers or drops a message, and returns its epoch.
func (s *Scheduler) handle(m *inbox.Message) *Epoch {
	ep := s.epoch(m.Shape)
	s.delivery.own, s.delivery.origin = m.From == s.rank, m.Origin()
	if ep.failure != nil && !s.carries(m) {
		s.observeDrop(m)
	} else if err := s.deliver(m, ep); err != nil {
		ep.fail(err, false)
	}
	return ep
}

func (s *Scheduler) deliver(m *inbox.Message, ep *Epoch) *fault.Error {
	o, d := s.object(m.Stream), &s.delivery
	if o == nil || o.destroyed {
		return s.undeliverable(o, fmt.Sprintf("a message from rank %d", m.Origin()))
	}
	method := int(m.Call &^ (batched | asks))
	if d.form = m.Call & (batched | asks); method >= len(o.methods) || o.methods[method].Handler == nil {
		s.network.Peer(m.From).Malformed("a message for a method that does not exist")
		return nil
	}
	d.handler, d.payload = o.methods[method].Handler, m.Bytes()
	if m.Kind&wire.Relayed != 0 {
		d.payload, _ = wire.SplitFenced(d.payload, s.rank)
	}
	if d.form != 0 && len(d.payload) < max(BatchHeader, callIDSize) {
		s.network.Peer(m.From).Malformed("a batch or a call without its header")
		return nil
	}
	if d.form == batched {
		s.handled += d.count() - 1
	} else if len(d.payload) >= worthPreparing {
		s.unprepared = d.handler
	}
	from := m.From
	err := s.invoke(o, method, ep, d)
	if err == nil && d.form&asks != 0 {
		s.reply(s.network.Peer(from), o, method, d)
	}
	d.payload = nil
	return err
}

// undeliverable, like invoke, returns an error without a call, which its epoch fills in.
func (s *Scheduler) undeliverable(o *Object, what string) *fault.Error {
	group := "a group"
	if o != nil {
		group = fmt.Sprintf("group %q", o.name)
	}
	return fault.New(fault.ErrClosed, "", []int{s.rank}, "%s came for %s, which is destroyed on rank %d", what, group, s.rank)
}

func (s *Scheduler) invoke(o *Object, method int, ep *Epoch, h progress.Handler) *fault.Error {
	name := o.methods[method].Name
	if ob := s.loop.Observer(); ob != nil {
		defer ob.End(s.observeHandler(ob, o, name))
	}
	var err error
	v := &s.server
	v.method = &o.methods[method]
	v.finished, err = s.loop.RunHandler(ep.handlerScope(), h, v.until)
	v.asked = err == nil
	if err != nil {
		return fault.New(fault.ErrPeerFailed, "", []int{s.rank}, "handler %s of group %q failed on rank %d", name, o.name, s.rank).Because(err)
	}
	return nil
}

package p2p

import (
	"cmp"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/match"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Status describes a message.
type Status struct{ Source, Tag, Count int }

// receive is a posted receive, or a probe.
type receive struct {
	operation      *Operation
	wanted         match.Address
	from           *link.Peer // nil while any would do
	memory         memory.Memory
	probe, exactly bool
	grow           func(count int) memory.Memory
	entry          match.Entry[receive] // among the posted ones

	// The message that it has matched. While that is arriving, in is set and order is its
	// place among the mailbox's messages.
	envelope envelope
	in       *link.Incoming
	order    uint64
	// withheld says that memory may not be written yet. A message is kept meanwhile.
	withheld bool
	kept     *message

	status Status
	done   bool
	err    *fault.Error
}

// post gives r the oldest message that it accepts, or else has it wait for one.
func (r *receive) post() {
	m := r.operation.mailbox
	msg := m.unexpected.AcceptedBy(r.wanted)
	if msg == nil {
		m.posted.Add(r, &r.entry, r.wanted)
		return
	}
	if !r.match(msg.envelope) {
		return
	}
	m.unexpected.Remove(&msg.entry)
	r.take(msg, msg.entry.Order())
}

// take gives r a message that it has matched, and that is in no queue.
func (r *receive) take(msg *message, order uint64) {
	m := r.operation.mailbox
	switch {
	case msg.in != nil:
		r.accept(msg.in, order)
	case r.withheld:
		r.keep(msg, order)
		return
	default:
		r.Store(msg.data, 0)
		r.End(true)
	}
	m.release(msg)
}

// match reports whether r takes the message. If not, r is done and the message
// stays for another receive.
func (r *receive) match(v envelope) bool {
	o, sender := r.operation, v.from.Rank()
	c, self := o.mailbox.comm, o.mailbox.post.loop.Rank()
	source, _ := c.Team().Position(sender)
	r.envelope, r.status = v, Status{Source: source, Tag: v.tag, Count: v.size / o.width}
	switch {
	case v.element != o.layout.Hash():
		own, theirs := wire.ElementOf(o.layout), *cmp.Or(wire.LookUp[wire.Element](v.from.Names(), v.element), &wire.Element{Name: "another type"})
		r.finish(fault.New(fault.ErrMismatch, o.call, []int{self, sender},
			"ranks disagree on the element type, on communicator %s with tag %d: rank %d sent %s, rank %d expects %s",
			c.Name(), v.tag, sender, theirs.Against(own), self, own.Against(theirs)))
	case r.probe:
		r.finish(nil)
	case r.grow != nil && v.size > o.mailbox.post.loop.Machine().HostMemory:
		r.finish(fault.BadArgument(o.call, self, "rank %d sent %d bytes, which is more than this host's memory", sender, v.size))
	case r.grow != nil:
		r.memory = o.carried(r.grow(r.status.Count))
	case r.exactly && r.status.Count != r.memory.Len:
		r.finish(fault.New(fault.ErrMismatch, o.call, []int{self, sender},
			"ranks disagree on the length, on communicator %s with tag %d: rank %d sent %d elements, rank %d expects one value",
			c.Name(), v.tag, sender, r.status.Count, self))
	case v.size > r.memory.Len*o.width:
		r.finish(fault.New(fault.ErrMismatch, o.call, []int{self, sender},
			"the buffer is too small, on communicator %s with tag %d: rank %d sent %d elements, rank %d has room for %d",
			c.Name(), v.tag, sender, r.status.Count, self, r.memory.Len))
	}
	r.observeMatch()
	return !r.done
}

func (r *receive) accept(in *link.Incoming, order uint64) {
	if r.takeDetour(in) {
		return
	}
	if r.withheld {
		r.keep(r.operation.mailbox.record(r.envelope, nil, in), order)
		return
	}
	r.in, r.from, r.order = in, in.Peer(), order
	in.Accept(r)
}

// Attended implements link.Sink.
func (r *receive) Attended() bool { return false }

// Place implements link.Sink.
func (r *receive) Place() ([]byte, int) {
	return r.operation.lendable(&r.memory, r.envelope.size), r.operation.width
}

// Cancellable implements link.Sink. A request can be cancelled whatever its context.
func (r *receive) Cancellable() bool {
	o := r.operation
	return o.detached || o.mailbox.post.loop.Cancellable(o.ctx)
}

// Store implements link.Sink.
func (r *receive) Store(payload []byte, offset int) {
	loop, width := r.operation.mailbox.post.loop, r.operation.width
	stream := loop.Machine().OutgrowsCache(r.envelope.size)
	if r.memory.Scattered == nil && !stream {
		memory.Move(unsafe.Add(r.memory.Base, offset), memory.Start(payload), len(payload))
		return
	}
	defer loop.Contain()
	r.memory.Write(memory.Start(payload), offset/width, len(payload)/width, width, stream)
}

// End implements link.Sink.
func (r *receive) End(whole bool) {
	o, sender := r.operation, r.envelope.from.Rank()
	switch loop := o.mailbox.post.loop; {
	case r.memory.Scattered != nil && loop.Failure() != nil: // perhaps in Store
		r.finish(loop.Unusable(o.call))
	case whole:
		r.finish(nil)
	default:
		r.finish(fault.New(fault.ErrPeerFailed, o.call, []int{sender}, "rank %d gave up its send with tag %d half-way", sender, r.status.Tag))
	}
}

// finish lets go of the program's memory.
func (r *receive) finish(err *fault.Error) {
	r.done, r.err, r.memory, r.in = true, err, memory.Memory{}, nil
	r.operation.advanced()
}

// withdraw ends r before its message has. What has come of that goes back in the
// mailbox, for another receive.
func (r *receive) withdraw(err *fault.Error) {
	m := r.operation.mailbox
	if r.entry.Queued() {
		m.posted.Remove(&r.entry)
	}
	switch usable := m.comm.Usable(); {
	case r.in != nil && usable:
		r.giveBack(r.reclaim())
	case r.in != nil:
		r.in.Discard()
	case r.kept != nil && usable:
		r.giveBack(r.kept)
	case r.kept != nil:
		m.drop(r.kept)
	}
	r.status, r.kept = Status{}, nil
	r.finish(err)
}

// reclaim returns the message that is arriving, or nil if the job has failed in the attempt.
func (r *receive) reclaim() *message {
	m, width := r.operation.mailbox, r.operation.width
	if r.memory.Scattered != nil {
		defer m.post.loop.Contain()
	}
	arrived := r.in.Reclaim(r.operation.call)
	r.memory.Read(memory.Start(arrived), 0, len(arrived)/width, width, false)
	return m.record(r.envelope, nil, r.in)
}

func (r *receive) giveBack(msg *message) {
	m := r.operation.mailbox
	if m.post.loop.Observer().Retract(r.operation.subject, true); msg == nil {
		return
	}
	if next := m.claim(msg.envelope); next != nil {
		next.take(msg, r.order)
		return
	}
	m.unexpected.Restore(msg, &msg.entry, msg.address(), r.order)
}

// Package inbox holds the messages that have come for a rank's objects, and decides which
// is handled next. It does no I/O.
//
// Senders take turns. One sender's messages to one object keep their order, although a
// long one arrives late and a broadcast arrives through other ranks; all others pass them.
package inbox

import (
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/sparse"
	"github.com/tutti/tutti/internal/transport"
)

// Envelope is a message's header, as package wire defines it, and the rank that it came
// through last.
type Envelope struct {
	transport.Header
	From int
}

// set copies a header field by field, as it has just been written: a wider load would stall.
func (e *Envelope) set(from int, h *transport.Header) {
	e.Stream, e.Shape, e.Count, e.Call, e.Kind, e.From = h.Stream, h.Shape, h.Count, h.Call, h.Kind, from
}

// Long is a message whose bytes arrive apart from its envelope.
type Long interface {
	// Whole reports whether they have, and Bytes then returns them.
	Whole() bool
	Bytes() []byte
}

// Message has a payload, or else is long.
type Message struct {
	Envelope
	Payload []byte
	Long    Long
}

// Bytes returns a message that is whole.
func (m *Message) Bytes() []byte {
	if m.Long != nil {
		return m.Long.Bytes()
	}
	return m.Payload
}

// Owner keeps the accounts of an Inbox.
type Owner interface {
	// SetAside says that a message must wait for another. That may need the credit that
	// this one holds.
	SetAside(*Message)
	// Gone says that a message has left the inbox, and whether it had been set aside.
	Gone(m *Message, setAside bool)
}

// Inbox is one rank's.
type Inbox struct {
	rank    int
	owner   Owner
	buffers *pool.Bytes
	count   int

	// current is the message that is due or being handled. It is the oldest of source, or
	// else staged, which spares a message that finds the inbox empty the way through a log.
	current *Message
	source  *log
	aside   bool // source is a sequence's
	staged  Message
	scratch [Small]byte

	lanes sparse.Table[lane]
	turns fifo.Queue[*lane] // those with messages
	last  int               // the rank whose message was handled last, or -1 once it has gone to the back

	sequences map[sequenceKey]*sequence
	// Each sequence with messages is to be examined, or awaits a long message, or else
	// awaits a message that has yet to be announced.
	examine  fifo.Queue[*sequence]
	awaiting fifo.Queue[*sequence]
}

// Small is the longest payload that is cheaper to copy than to keep where it lies.
const Small = 256

// lane holds what has come through one rank.
type lane struct {
	log
	from   int
	listed bool // in Inbox.turns
}

// New returns the empty inbox of one of the given number of ranks.
func New(rank, ranks int, buffers *pool.Bytes, owner Owner) *Inbox {
	return &Inbox{rank: rank, owner: owner, buffers: buffers, lanes: sparse.Make[lane](ranks)}
}

// Len returns how many messages there are, the one being handled included.
func (b *Inbox) Len() int { return b.count }

// Stageable reports whether a message with this header would be the next to be handled.
func (b *Inbox) Stageable(h *transport.Header) bool {
	return b.count == 0 && len(b.sequences) == 0 && ordinary(h)
}

// ordinary reports whether a message's order depends on no broadcast.
func ordinary(h *transport.Header) bool { return h.Count == 0 && h.Kind&(wire.Relayed|wire.Fence) == 0 }

// Stage adds a Stageable message without copying its payload, which must last until it is Gone.
func (b *Inbox) Stage(from int, h *transport.Header, payload []byte) {
	m := &b.staged
	m.set(from, h)
	m.Payload = payload
	b.current, b.source, b.aside, b.count = m, nil, false, 1
}

// Put adds a copy of a message, or a long one.
func (b *Inbox) Put(from int, h *transport.Header, payload []byte, long Long) {
	if long == nil && len(payload) <= Small && b.Stageable(h) {
		b.Stage(from, h, b.scratch[:copy(b.scratch[:], payload)])
		return
	}
	l := b.lanes.Get(from)
	if l == nil {
		l = &lane{from: from}
		b.lanes.Set(from, l)
	}
	l.push(b.buffers, from, h, payload, long)
	b.count++
	b.list(l)
}

func (b *Inbox) list(l *lane) {
	if !l.listed {
		l.listed = true
		b.turns.Push(l)
	}
}

// Next returns the message to handle, or nil. It stays the same, and valid, until Done.
func (b *Inbox) Next() *Message {
	if b.current == nil && b.count > 0 {
		b.choose()
	}
	return b.current
}

func (b *Inbox) choose() {
	if b.turns.Len() == 1 && len(b.sequences) == 0 { // as in a stream from one rank
		l := &(*b.turns.Front()).log
		if m := l.peek(); m != nil && m.Long == nil && ordinary(&m.Header) {
			b.current, b.source, b.aside = m, l, false
		}
	}
	for b.current == nil {
		switch {
		case b.examine.Len() > 0:
			b.advance(*b.examine.Front())
		case b.turns.Len() == 0:
			return
		case (*b.turns.Front()).count == 0:
			b.turns.Pop().listed = false
		case (*b.turns.Front()).from == b.last && b.turns.Len() > 1:
			b.turns.Push(b.turns.Pop())
			b.last = -1
		default:
			b.offer(&(*b.turns.Front()).log)
		}
	}
}

// Done removes the message that Next has returned.
func (b *Inbox) Done() {
	b.last = b.current.From
	b.remove(b.current, b.source, b.aside)
	b.current, b.staged.Payload = nil, nil
}

func (b *Inbox) remove(m *Message, source *log, aside bool) {
	b.count--
	b.owner.Gone(m, aside)
	if source != nil {
		source.pop(b.buffers)
	}
}

// Clear removes all messages.
func (b *Inbox) Clear() {
	if b.current != nil {
		b.Done()
	}
	empty := func(l *log, aside bool) {
		for m := l.peek(); m != nil; m = l.peek() {
			b.remove(m, l, aside)
		}
	}
	for _, l := range b.lanes.All() {
		empty(&l.log, false)
	}
	for _, s := range b.sequences {
		empty(&s.direct, true)
		empty(&s.relayed, true)
	}
}

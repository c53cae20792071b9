package inbox

import (
	"maps"

	"github.com/tutti/tutti/internal/engine/wire"
)

// A sequence puts one origin's messages to one object in order, where that takes more than
// a lane. Broadcasts are numbered from 1, and come in order through one rank. A direct
// message says how many came before it. A broadcast lists the ranks that were sent direct
// messages since the one before, and a fence follows those.
type sequence struct {
	key             sequenceKey
	direct, relayed log
	// handled is the number of the latest broadcast, and fenced that of the latest fence.
	handled, fenced uint32
	listed          bool // in Inbox.examine or Inbox.awaiting
	awaited         Long
}

type sequenceKey struct {
	origin int
	object uint64
}

// Relay packs a broadcast's origin and number into a header's Count.
func Relay(origin int, number uint32) uint64 { return uint64(origin)<<32 | uint64(number) }

// Origin returns the rank that sent the message.
func (e *Envelope) Origin() int {
	if e.Kind&wire.Relayed != 0 {
		return int(e.Count >> 32)
	}
	return e.From
}

func (m *Message) whole() bool { return m.Long == nil || m.Long.Whole() }

// reached reports whether a count that wraps has come as far as a number.
func reached(count, number uint32) bool { return int32(count-number) >= 0 }

// admit reports whether a whole message's turn has come, and if so counts it.
func (s *sequence) admit(m *Message, rank int) bool {
	switch number := uint32(m.Count); {
	case m.Kind&wire.Fence != 0:
		s.fenced = number
	case m.Kind&wire.Relayed == 0:
		return reached(s.handled, number)
	default:
		if _, fenced := wire.SplitFenced(m.Bytes(), rank); fenced && !reached(s.fenced, number) {
			return false
		}
		s.handled = number
	}
	return true
}

// offer makes a lane's oldest message the current one, or else sets it aside.
func (b *Inbox) offer(from *log) {
	m := from.peek()
	key := sequenceKey{m.Origin(), m.Stream}
	var s *sequence
	if len(b.sequences) > 0 {
		s = b.sequences[key]
	}
	if s == nil && ordinary(&m.Header) && m.whole() {
		b.current, b.source, b.aside = m, from, false
		return
	}
	if s == nil {
		if b.sequences == nil {
			b.sequences = map[sequenceKey]*sequence{}
		}
		s = &sequence{key: key}
		b.sequences[key] = s
	}
	if s.direct.count+s.relayed.count == 0 && m.whole() && s.admit(m, b.rank) {
		b.take(m, from, false)
		return
	}
	b.owner.SetAside(m)
	if m.Kind&wire.Relayed != 0 {
		s.relayed.push(b.buffers, m.From, &m.Header, m.Payload, m.Long)
	} else {
		s.direct.push(b.buffers, m.From, &m.Header, m.Payload, m.Long)
	}
	from.pop(b.buffers)
	if !s.listed {
		s.listed = true
		b.examine.Push(s)
	}
}

// take makes a message that has been admitted the current one. A fence has done its work.
func (b *Inbox) take(m *Message, source *log, aside bool) {
	if m.Kind&wire.Fence != 0 {
		b.remove(m, source, aside)
	} else {
		b.current, b.source, b.aside = m, source, aside
	}
}

// advance takes a message of the first sequence to examine, or else moves that off the list.
func (b *Inbox) advance(s *sequence) {
	s.awaited = nil
	for _, l := range [...]*log{&s.direct, &s.relayed} {
		switch m := l.peek(); {
		case m == nil:
		case !m.whole():
			// A direct message that follows a broadcast needs no place before that has come.
			if s.awaited == nil && (l == &s.relayed || m.Kind&wire.Fence != 0 || reached(s.handled, uint32(m.Count))) {
				s.awaited = m.Long
			}
		case s.admit(m, b.rank):
			b.take(m, l, true)
			return
		}
	}
	b.examine.Pop()
	s.listed = s.awaited != nil
	if s.listed {
		b.awaiting.Push(s)
	} else if s.direct.count+s.relayed.count == 0 && s.handled == 0 && s.fenced == 0 {
		delete(b.sequences, s.key)
	}
}

// Awaited yields the long messages whose turn it is, those that have waited longest first.
func (b *Inbox) Awaited(yield func(Long) bool) {
	for _, s := range b.awaiting.All() {
		if !yield(s.awaited) {
			return
		}
	}
}

// Arrived is called when a long message has become whole.
func (b *Inbox) Arrived() {
	for b.awaiting.Len() > 0 {
		b.examine.Push(b.awaiting.Pop())
	}
}

// Forget drops what is known of the order of the messages to an object, of which no more
// will come in order.
func (b *Inbox) Forget(object uint64) {
	maps.DeleteFunc(b.sequences, func(key sequenceKey, s *sequence) bool {
		return key.object == object && s.direct.count+s.relayed.count == 0
	})
}

package inbox

import (
	"encoding/binary"

	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// longestChunk bounds the buffers of a log, but for a message that needs a longer one.
const longestChunk = 64 << 10

// A record is a byte of these flags, each field that differs from the record before, and
// then, unless the message is long, its length and its bytes.
const (
	newStream = 1 << iota
	newShape
	newCount
	newRoute // Call, Kind and From
	isLong

	longestHead = 1 + 3*8 + 9 + binary.MaxVarintLen32
)

// log is a queue of messages that takes little more memory than their bytes.
type log struct {
	chunks fifo.Queue[[]byte]
	longs  fifo.Queue[Long]
	count  int
	// written is the envelope of the newest message.
	written Envelope
	// first is the oldest message, if decoded, and next is where the record after it begins.
	first   Message
	decoded bool
	next    int
}

func (l *log) push(buffers *pool.Bytes, from int, h *transport.Header, payload []byte, long Long) {
	need := longestHead + len(payload)
	if l.chunks.Len() == 0 {
		l.chunks.Push(buffers.Get(max(need, 512))[:0])
	} else if last := *l.chunks.Back(); cap(last)-len(last) < need {
		l.chunks.Push(buffers.Get(max(need, min(4*cap(last), max(longestChunk, 8*need), 4*longestChunk)))[:0])
	}
	b, order := *l.chunks.Back(), binary.LittleEndian
	at, flags := len(b), byte(0)
	b = append(b, 0)
	if h.Stream != l.written.Stream {
		b, flags = order.AppendUint64(b, h.Stream), flags|newStream
	}
	if h.Shape != l.written.Shape {
		b, flags = order.AppendUint64(b, h.Shape), flags|newShape
	}
	if h.Count != l.written.Count {
		b, flags = order.AppendUint64(b, h.Count), flags|newCount
	}
	if h.Call != l.written.Call || h.Kind != l.written.Kind || from != l.written.From {
		b, flags = append(order.AppendUint32(order.AppendUint32(b, h.Call), uint32(from)), h.Kind), flags|newRoute
	}
	if flags != 0 {
		l.written.set(from, h)
	}
	if long != nil {
		flags |= isLong
		l.longs.Push(long)
	} else {
		b = append(binary.AppendUvarint(b, uint64(len(payload))), payload...)
	}
	b[at], *l.chunks.Back() = flags, b
	l.count++
}

// peek returns the oldest message, which stays valid until pop, or nil.
func (l *log) peek() *Message {
	if l.count == 0 {
		return nil
	}
	m := &l.first
	if l.decoded {
		return m
	}
	chunk, order := *l.chunks.Front(), binary.LittleEndian
	flags, b := chunk[l.next], chunk[l.next+1:]
	if flags == 0 && b[0] < 0x80 { // most messages are short, and like the one before
		size := int(b[0])
		m.Payload, l.decoded, l.next = b[1:][:size:size], true, l.next+2+size
		return m
	}
	if flags&newStream != 0 {
		m.Stream, b = order.Uint64(b), b[8:]
	}
	if flags&newShape != 0 {
		m.Shape, b = order.Uint64(b), b[8:]
	}
	if flags&newCount != 0 {
		m.Count, b = order.Uint64(b), b[8:]
	}
	if flags&newRoute != 0 {
		m.Call, m.From, m.Kind, b = order.Uint32(b), int(order.Uint32(b[4:])), b[8], b[9:]
	}
	if flags&isLong != 0 {
		m.Long = l.longs.Pop()
	} else {
		size, n := binary.Uvarint(b)
		m.Payload, b = b[n:][:size:size], b[n:][size:]
	}
	l.decoded, l.next = true, len(chunk)-len(b)
	return m
}

// pop drops the message that peek has returned.
func (l *log) pop(buffers *pool.Bytes) {
	l.decoded, l.first.Payload, l.first.Long = false, nil, nil
	l.count--
	if l.next == len(*l.chunks.Front()) {
		buffers.Put(l.chunks.Pop())
		l.next = 0
	}
}

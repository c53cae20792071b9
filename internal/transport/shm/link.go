package shm

import (
	"math/bits"
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// mostSlots is what sending a frame may write: its own slots and the next stamp.
const mostSlots = 1 + overhang + 1

// firstLine is the bytes of payload that share a line with the stamp.
const firstLine = slotSize - headerSize

// reportEvery is how many slots of short frames a receiver takes before it says so. A
// sender waits only when the whole ring seems full.
const reportEvery = 8

// patience is how often a peer goes without a buffer before it gets a reserved one. Common
// ones mostly come back by then, and a buffer that is never used takes no memory.
const patience = 16

// Link is a rank's private view of its two rings with one peer. It implements
// transport.SharedPort.
type Link struct {
	endpoint *Endpoint
	peer     int
	mailbox  *Mailbox
	out, in  *Ring

	sent      uint64
	seenTaken uint64 // a past value of out.taken
	// Slots whose stamp is not that of the last lap, and those that hold loans.
	overrun, loans uint64
	takenAtSend    uint64 // the value of taken at the last send
	// The frame between Reserve and Send.
	cold   bool
	size   int
	where  uint32 // as in the stamp
	holder uint64 // the BufferID or heap offset

	taken uint64
	span  uint64 // of frame
	frame transport.Frame
	// holds says that frame lies in buffer, which Release must recycle.
	holds  bool
	common bool // other ranks read the buffer too
	buffer BufferID
	// urgent says that the sender may be waiting for this very frame's release.
	urgent bool

	// largeEnds holds the value of sent after each of the last large frames.
	largeEnds [largeWindow]uint64
	largeSent uint64
	// These are the same for medium frames.
	mediumEnds [mediumWindow]uint64
	mediumSent uint64
	// lastEnds is the same for the last frame in each size of buffer.
	lastEnds [sizeClasses]uint64
	// declined counts the latest calls of Reserve that have found no buffer.
	declined int
}

// HasRoom reports whether the ring can take a frame of the given size.
func (l *Link) HasRoom(size int) bool {
	due := max(l.sent+mostSlots, ringSlots) - ringSlots
	if size > mediumSize {
		due = max(due, l.largeEnds[l.largeSent%largeWindow])
	} else if size > smallSize {
		due = max(due, l.mediumEnds[l.mediumSent%mediumWindow])
	}
	return l.Taken(due)
}

// Taken reports whether the peer has released all frames before a mark.
func (l *Link) Taken(frames uint64) bool {
	if l.seenTaken < frames {
		l.seenTaken = l.out.taken.Load()
	}
	return l.seenTaken >= frames
}

// ridesInline prefers a buffer for all but the shortest payloads while frames go
// both ways, since the buffer then comes back with its lines.
func (l *Link) ridesInline(size int) bool {
	return size <= 4*slotSize-headerSize || size <= inlineSize && l.taken == l.takenAtSend
}

// Cold reports whether the reserved buffer's lines were last read by a peer.
func (l *Link) Cold() bool { return l.cold }

// Reserve lends the payload of the next frame, if there is room.
func (l *Link) Reserve(size int) ([]byte, bool) {
	if !l.HasRoom(size) {
		return nil, false
	}
	if l.size = size; l.ridesInline(size) {
		l.where = uint32(size)
		return l.out.inline(l.sent)[:size], true
	}
	e := l.endpoint
	p := e.poolFor(size)
	l.cold = p.keptCount == 0
	id, ok := e.take(p, size)
	if !ok && l.declined >= patience && l.holdsNone(size) {
		id, ok = e.takeReserved(p)
	}
	if !ok {
		l.declined++
		return nil, false
	}
	l.declined = 0
	l.where, l.holder = inBuffer, uint64(id)
	return e.memory.Buffer(id)[:size], true
}

// holdsNone reports whether the peer has released all buffers of a payload's size.
func (l *Link) holdsNone(size int) bool { return l.Taken(l.lastEnds[classOf(size)]) }

// Send publishes the reserved frame.
func (l *Link) Send(h transport.Header, _ bool) { l.send(h.Stream, h.Shape, h.Count, h.Call, h.Kind) }

// Reuse reserves the payload that from.Peek returned, if that lies in a buffer.
func (l *Link) Reuse(from transport.Port) bool {
	source, ok := from.(*Link)
	return ok && source.endpoint == l.endpoint && l.reuse(source, len(source.frame.Payload))
}

// Keep lets the payload that Peek returned outlast Release, if it lies in a buffer.
func (l *Link) Keep() (transport.Kept, bool) {
	if !l.Holds() {
		return 0, false
	}
	l.holds, l.urgent = false, true
	return transport.Kept(l.buffer), true
}

// Put sends a copy of a payload, if there is room.
func (l *Link) Put(f *transport.Form, stream uint64, call uint32, payload unsafe.Pointer) bool {
	size := f.Size
	if l.ridesInline(size) && l.sent+mostSlots <= l.seenTaken+ringSlots {
		l.where = uint32(size)
		to, from := l.out.inline(l.sent), unsafe.Slice((*byte)(payload), size)
		if size > firstLine { // that line goes last, or the peer would take it away before its stamp
			copy(to[firstLine:], from[firstLine:])
			*(*[firstLine]byte)(to[:]) = [firstLine]byte(from)
		} else if size > 0 {
			copy(to[:], from)
		}
	} else if buffer, ok := l.Reserve(size); ok {
		kernel.Copy(unsafe.Pointer(unsafe.SliceData(buffer)), payload, size)
	} else {
		return false
	}
	l.send(stream, f.Shape, f.Count, call, f.Kind)
	return true
}

func (l *Link) reuse(source *Link, size int) bool {
	if !source.Holds() || !l.HasRoom(size) {
		return false
	}
	source.holds = false
	l.size, l.where, l.holder = size, inBuffer, uint64(source.buffer)
	return true
}

// Relay is Put, without a copy, for the payload that from.Expect returned. It
// may decline.
func (l *Link) Relay(f *transport.Form, stream uint64, call uint32, from transport.SharedPort) bool {
	ok := l.reuse(from.(*Link), f.Size)
	if ok {
		l.send(stream, f.Shape, f.Count, call, f.Kind)
	}
	return ok
}

// Holds reports whether the payload that Expect returned could be relayed.
func (l *Link) Holds() bool { return l.holds && !l.common }

// Spread reserves the buffer that l has reserved for other links too, each of
// which has room, and reports whether it is a buffer.
func (l *Link) Spread(others []transport.SharedPort) bool {
	if l.where != inBuffer {
		return false
	}
	id := BufferID(l.holder)
	l.endpoint.memory.Mailbox(id.home()).away[id.index()].Store(uint32(1 + len(others)))
	l.where = inCommonBuffer
	for _, port := range others {
		other := port.(*Link)
		other.size, other.where, other.holder = l.size, l.where, l.holder
	}
	return true
}

// send publishes the reserved frame.
func (l *Link) send(stream, shape, count uint64, call uint32, kind uint8) {
	if l.sent == 0 {
		rank := l.endpoint.rank
		l.mailbox.senders[rank/64].Or(1 << (rank % 64))
		l.mailbox.senderCount.Add(1)
	}
	s := &l.out.slots[l.sent%ringSlots]
	stamp := uint32(lap(l.sent)) | uint32(kind)<<8 | l.where<<16
	own, slots := uint64(1)<<(l.sent%ringSlots), span(l.where)
	if l.loans &^= own; l.where == inHeap {
		l.loans |= own
	}
	if l.overrun &^= own; slots > 1 {
		rest := bits.RotateLeft64(1<<slots-2, int(l.sent%ringSlots))
		l.overrun, l.loans = l.overrun|rest, l.loans&^rest
	}
	l.sent, l.takenAtSend = l.sent+slots, l.taken
	next := &l.out.slots[l.sent%ringSlots]
	if l.overrun>>(l.sent%ringSlots)&1 != 0 { // old payload must not pass for a stamp
		// The stamp below publishes this too. An atomic store would wait for the payload's lines.
		*(*uint32)(unsafe.Pointer(&next.stamp)) = uint32(lap(l.sent) - 1)
	}
	if l.where > inlineSize {
		s.data[0], s.data[1] = l.holder, uint64(l.size)
		if l.where != inHeap {
			l.noteBuffer()
		}
	}
	s.call, s.stream, s.shape, s.count = call, stream, shape, count
	s.stamp.Store(stamp)
	// The peer read the next slot a lap ago. Winning its line back now, while this
	// rank has nothing better to do, halves the time of the next exchange.
	kernel.Claim(unsafe.Pointer(next))
	for i := uint64(1); slots > 1 && i <= slots && l.sent%ringSlots+i < ringSlots+overhang; i++ {
		kernel.Claim(unsafe.Add(unsafe.Pointer(next), i*slotSize))
	}
	l.endpoint.wakeIf(l.peer, l.mailbox, wantsFrame)
}

func (l *Link) noteBuffer() {
	class := classOf(l.size)
	if l.lastEnds[class] = l.sent; class == large {
		l.largeEnds[l.largeSent%largeWindow] = l.sent
		l.largeSent++
	} else if class == medium {
		l.mediumEnds[l.mediumSent%mediumWindow] = l.sent
		l.mediumSent++
	}
}

func (l *Link) arrived() bool {
	return uint8(l.in.slots[l.taken%ringSlots].stamp.Load()) == lap(l.taken)
}

// Await reports whether a frame is waiting, for which it looks that many more times.
func (l *Link) Await(polls int) bool {
	if fetchesAhead && l.span > 1 && polls > 0 {
		return l.awaitLines(polls)
	}
	stamp, fresh := &l.in.slots[l.taken%ringSlots].stamp, lap(l.taken)
	for ; uint8(stamp.Load()) != fresh; polls-- {
		if polls == 0 {
			return false
		}
	}
	return true
}

// awaitLines watches as many lines as the last frame had, so that their misses overlap if the
// next is like it.
func (l *Link) awaitLines(polls int) bool {
	lines, fresh := l.in.slots[l.taken%ringSlots:][:l.span], lap(l.taken)
	for ; polls >= 0; polls -= len(lines) {
		stamp := lines[0].stamp.Load()
		for i := 1; i < len(lines); i++ {
			lines[i].stamp.Load()
		}
		if uint8(stamp) == fresh {
			return true
		}
	}
	return false
}

// Peek returns the oldest unreleased frame, or nil.
func (l *Link) Peek() *transport.Frame {
	if !l.arrived() {
		return nil
	}
	s, f := &l.in.slots[l.taken%ringSlots], &l.frame
	stamp := s.stamp.Load()
	f.Stream, f.Shape, f.Count, f.Call, f.Kind = s.stream, s.shape, s.count, s.call, uint8(stamp>>8)
	size := where(stamp)
	l.span = span(size)
	switch l.holds, l.common, f.Lent = size >= inCommonBuffer, size == inCommonBuffer, size == inHeap; {
	case l.holds:
		l.buffer = BufferID(s.data[0])
		f.Payload = l.endpoint.memory.Buffer(l.buffer)[:s.data[1]]
	case f.Lent:
		f.Payload = l.endpoint.borrow(l.peer, s)
	default:
		f.Payload = l.in.inline(l.taken)[:size]
	}
	l.urgent = len(f.Payload) > smallSize || f.Lent
	return f
}

// Expect returns the payload of the next frame, if that is the one described.
func (l *Link) Expect(f *transport.Form, stream uint64, call uint32, polls int) (unsafe.Pointer, bool) {
	s, fresh := &l.in.slots[l.taken%ringSlots], lap(l.taken)
	if fetchesAhead && l.span > 1 && !l.awaitLines(polls) {
		return nil, false
	}
	stamp := s.stamp.Load()
	for ; uint8(stamp) != fresh; stamp = s.stamp.Load() {
		if polls == 0 {
			return nil, false
		}
		polls--
	}
	if s.stream != stream || s.shape != f.Shape || s.count != f.Count || s.call != call || uint8(stamp>>8)&^f.Ignored != f.Kind {
		return nil, true
	}
	where, size := where(stamp), f.Size
	l.span = span(where)
	l.holds, l.common, l.urgent = where >= inCommonBuffer, where == inCommonBuffer, size > smallSize
	if l.holds && s.data[1] == uint64(size) {
		l.buffer = BufferID(s.data[0])
		return unsafe.Pointer(unsafe.SliceData(l.endpoint.memory.Buffer(l.buffer))), true
	}
	if size <= inlineSize && int(where) == size {
		return unsafe.Pointer(&s.data), true
	}
	return nil, true
}

// Release gives the frame back.
func (l *Link) Release() {
	if l.taken += l.span; l.holds || l.urgent || l.taken%reportEvery < l.span {
		l.report()
	}
}

// fetchAhead overlaps the cache misses of the next slots, if the peer is so far ahead. It reads
// stamps alone, which a payload that runs on may pass for: that only wastes the fetch.
func (l *Link) fetchAhead() {
	if last := l.taken + reportEvery - 1; uint8(l.in.slots[last%ringSlots].stamp.Load()) == lap(last) {
		for position := l.taken; position < last; position++ {
			l.in.slots[position%ringSlots].stamp.Load()
		}
	}
}

func (l *Link) report() {
	if l.holds {
		l.endpoint.recycle(l.buffer, l.common)
	} else if fetchesAhead && l.span == 1 {
		l.fetchAhead()
	}
	l.in.taken.Store(l.taken)
	l.endpoint.wakeIf(l.peer, l.mailbox, wantsFrameOrRoom)
}

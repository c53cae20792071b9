package shm

import (
	"math/bits"
	"unsafe"

	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport"
)

// Endpoint is one rank's transport to the others in its memory.
type Endpoint struct {
	memory       Memory
	rank         int
	mailbox      *Mailbox
	links        []*link // made on first use
	senders      []int
	small, large pool
	heap         *sharedheap.Heap
	err          error

	// The frame between Reserve and Send.
	size   int
	where  uint8  // as in the stamp
	holder uint64 // the BufferID or heap offset
	inline [inlineSize / 8]uint64
}

// link is this rank's private view of its two rings with one peer.
type link struct {
	mailbox *Mailbox
	out, in *Ring

	sent      uint64
	seenTaken uint64 // a past value of out.taken
	// largeEnds holds the value of sent after each of the last large frames.
	largeEnds [largeWindow]uint64
	largeSent uint64

	taken  uint64
	frame  transport.Frame
	inline [inlineSize / 8]uint64
	// holds says that frame lies in buffer, which Release must recycle.
	holds  bool
	buffer BufferID
}

// NewEndpoint returns the endpoint of one of the ranks in memory.
func NewEndpoint(memory Memory, rank, ranks int) *Endpoint {
	return &Endpoint{
		memory:  memory,
		rank:    rank,
		mailbox: memory.Mailbox(rank),
		links:   make([]*link, ranks),
		small:   pool{first: 0, count: smallBuffers},
		large:   pool{first: smallBuffers, count: largeBuffers},
	}
}

func (e *Endpoint) link(peer int) *link {
	if l := e.links[peer]; l != nil {
		return l
	}
	return e.connect(peer)
}

func (e *Endpoint) connect(peer int) *link {
	e.links[peer] = &link{
		mailbox: e.memory.Mailbox(peer),
		out:     e.memory.Ring(e.rank, peer),
		in:      e.memory.Ring(peer, e.rank),
	}
	return e.links[peer]
}

// hasRoom reports whether the ring can take a frame of the given size.
func (l *link) hasRoom(size int) bool {
	due := max(l.sent+1, ringSlots) - ringSlots
	if size > smallSize {
		due = max(due, l.largeEnds[l.largeSent%largeWindow])
	}
	return l.hasTaken(due)
}

func (l *link) hasTaken(frames uint64) bool {
	if l.seenTaken < frames {
		l.seenTaken = l.out.taken.Load()
	}
	return l.seenTaken >= frames
}

// Reserve implements transport.Transport.
func (e *Endpoint) Reserve(peer, size int) ([]byte, bool) {
	if !e.link(peer).hasRoom(size) {
		return nil, false
	}
	e.size = size
	if size <= inlineSize {
		e.where = uint8(size)
		// Staged privately: the peer polls the slot, and would take its line
		// back between the payload and the stamp.
		return inlineBytes(&e.inline)[:size], true
	}
	id, ok := e.take(e.poolFor(size))
	if !ok {
		return nil, false
	}
	e.where, e.holder = inBuffer, uint64(id)
	return e.memory.Buffer(id)[:size], true
}

// Reuse implements transport.Transport.
func (e *Endpoint) Reuse(from, peer int) bool {
	source := e.links[from]
	size := len(source.frame.Payload)
	if !source.holds || !e.link(peer).hasRoom(size) {
		return false
	}
	source.holds = false
	e.size, e.where, e.holder = size, inBuffer, uint64(source.buffer)
	return true
}

// Send implements transport.Transport.
func (e *Endpoint) Send(peer int, h transport.Header, _ bool) {
	l := e.links[peer]
	if l.sent == 0 {
		l.mailbox.senders[e.rank/64].Or(1 << (e.rank % 64))
		l.mailbox.senderCount.Add(1)
	}
	s := &l.out.slots[l.sent%ringSlots]
	stamp := uint32(lap(l.sent)) | uint32(h.Kind)<<8 | uint32(e.where)<<16
	l.sent++
	if e.where <= inlineSize {
		s.data[0], s.data[1], s.data[2], s.data[3] = e.inline[0], e.inline[1], e.inline[2], e.inline[3]
	} else {
		s.data[0], s.data[1] = e.holder, uint64(e.size)
		if e.where == inBuffer && e.size > smallSize {
			l.largeEnds[l.largeSent%largeWindow] = l.sent
			l.largeSent++
		}
	}
	s.call, s.stream, s.shape, s.count = h.Call, h.Stream, h.Shape, h.Count
	s.stamp.Store(stamp)
	e.wakeIf(peer, l.mailbox, wantsFrame)
}

// Peek implements transport.Transport.
func (e *Endpoint) Peek(peer int) *transport.Frame {
	l := e.link(peer)
	s := &l.in.slots[l.taken%ringSlots]
	stamp := s.stamp.Load()
	if uint8(stamp) != lap(l.taken) {
		return nil
	}
	f := &l.frame
	f.Stream, f.Shape, f.Count, f.Call, f.Kind = s.stream, s.shape, s.count, s.call, uint8(stamp>>8)
	size := uint8(stamp >> 16)
	switch l.holds, f.Lent = size == inBuffer, size == inHeap; {
	case l.holds:
		l.buffer = BufferID(s.data[0])
		f.Payload = e.memory.Buffer(l.buffer)[:s.data[1]]
	case f.Lent:
		f.Payload = e.borrow(peer, s)
	default:
		// Copied out, so that writing to the payload does not claim the line.
		l.inline = s.data
		f.Payload = inlineBytes(&l.inline)[:size]
	}
	return f
}

// Release implements transport.Transport.
func (e *Endpoint) Release(peer int) {
	l := e.links[peer]
	if l.holds {
		e.recycle(l.buffer)
	}
	l.taken++
	l.in.taken.Store(l.taken)
	e.wakeIf(peer, l.mailbox, wantsFrameOrRoom)
}

// Progress implements transport.Transport.
func (e *Endpoint) Progress() ([]int, error) {
	if int(e.mailbox.senderCount.Load()) > len(e.senders) {
		e.senders = e.senders[:0]
		for word := range (len(e.links) + 63) / 64 {
			for set := e.mailbox.senders[word].Load(); set != 0; set &= set - 1 {
				e.senders = append(e.senders, word*64+bits.TrailingZeros64(set))
			}
		}
	}
	return e.senders, e.err
}

// Unsent implements transport.Transport: a published slot needs nothing more.
func (e *Endpoint) Unsent() bool { return false }

// Close implements transport.Transport. The memory belongs to its maker.
func (e *Endpoint) Close() error { return nil }

// inlineBytes views words as bytes; they are words for their alignment.
func inlineBytes(words *[inlineSize / 8]uint64) *[inlineSize]byte {
	return (*[inlineSize]byte)(unsafe.Pointer(words))
}

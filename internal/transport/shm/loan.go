package shm

import (
	"os"

	"github.com/tutti/tutti/internal/sharedheap"
)

// A loan is a frame whose payload stays in the sender's shared heap. The sender
// leaves it unchanged until the peer has taken the frame, or else recalls it.

// recalled is set in a loan's stamp, by the sender, before the payload changes.
const recalled = 1 << 31

// Heap returns the endpoint's shared heap, or nil.
func (e *Endpoint) Heap() *sharedheap.Heap { return e.heap }

// UseHeap lets the endpoint lend and borrow. All ranks call it or none does,
// before any frame.
func (e *Endpoint) UseHeap(file func() (*os.File, error)) { e.heap = sharedheap.New(file, e.rank) }

// Lend is Reserve for a payload at an offset of this rank's heap.
func (e *Endpoint) Lend(peer, offset, size int) bool {
	l := e.Link(peer)
	l.size, l.where, l.holder = size, inHeap, uint64(offset)
	return l.HasRoom(0)
}

// Sent returns a mark for the frames sent to peer so far.
func (e *Endpoint) Sent(peer int) uint64 { return e.Link(peer).sent }

// Taken reports whether peer has released all frames before a mark.
func (e *Endpoint) Taken(peer int, mark uint64) bool { return e.Link(peer).hasTaken(mark) }

// Recall withdraws the loans on a stream that peer may not have finished reading.
func (e *Endpoint) Recall(peer int, stream uint64) {
	l := e.Link(peer)
	for position := l.out.taken.Load(); position < l.sent; position++ {
		if s := &l.out.slots[position%ringSlots]; l.loans>>(position%ringSlots)&1 != 0 && s.stream == stream {
			s.stamp.Or(recalled)
		}
	}
}

// Intact reports whether what has been read of the loan that Peek(peer) returned
// is what the peer lent. Unlike a load, the update orders those reads before it.
func (e *Endpoint) Intact(peer int) bool {
	l := e.links[peer]
	return l.in.slots[l.taken%ringSlots].stamp.Or(0)&recalled == 0
}

// borrow finds a loan's payload. A failure leaves it empty, and is reported by
// Progress.
func (e *Endpoint) borrow(peer int, s *slot) []byte {
	payload, err := e.heap.View(peer, int(s.data[0]), int(s.data[1]))
	if e.err == nil {
		e.err = err
	}
	return payload
}

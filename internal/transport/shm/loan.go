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
func (l *Link) Lend(offset, size int) bool {
	l.size, l.where, l.holder = size, inHeap, uint64(offset)
	return l.HasRoom(0)
}

// Mark stands for the frames sent so far.
func (l *Link) Mark() uint64 { return l.sent }

// Recall withdraws the loans on a stream that peer may not have finished reading.
func (l *Link) Recall(stream uint64) {
	for position := l.out.taken.Load(); position < l.sent; position++ {
		if s := &l.out.slots[position%ringSlots]; l.loans>>(position%ringSlots)&1 != 0 && s.stream == stream {
			s.stamp.Or(recalled)
		}
	}
}

// Intact reports whether what has been read of the loan that Peek returned
// is what the peer lent. Unlike a load, the update orders those reads before it.
func (l *Link) Intact() bool {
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

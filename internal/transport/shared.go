package transport

import (
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/sharedheap"
)

// Bell lets a rank sleep until a peer has something for it.
type Bell interface {
	// Drowse tells peers to wake this rank when they send to it and, if forRoom is set,
	// when they make room for it. The caller then looks once more for what it awaits,
	// and calls either Sleep or Rouse.
	Drowse(forRoom bool)
	// Sleep waits until something has woken this rank since Drowse, or the timeout
	// passes, and reports which. It may also end when done does. Other goroutines may
	// use the transport meanwhile.
	Sleep(timeout time.Duration, done <-chan struct{}) (woken bool)
	// Rouse undoes Drowse and ends a Sleep. Any goroutine may call it at any time.
	Rouse()
}

// Lease identifies memory that a rank has opened to its peers. Zero is none.
type Lease uint64

// Kept identifies a payload that has outlasted its frame.
type Kept uint32

// Shared is a transport among ranks that share memory, and what that offers besides frames.
type Shared interface {
	Transport
	Bell
	// SharedPort is Port.
	SharedPort(peer int) SharedPort
	// Idle reports, more cheaply than Progress and Peek, that no frame is waiting. It looks
	// that many more times.
	Idle(polls int) bool
	// Return gives back what SharedPort.Keep has kept.
	Return(Kept)
	// Rotate has frames of up to 32 KiB go round about that many bytes of buffers, instead of
	// the fewest. By its next turn a buffer has left its reader's own cache, and is cheaper to write.
	Rotate(bytes int)

	// Heap returns the memory that peers can read where it lies, or nil.
	Heap() *sharedheap.Heap

	// Offer opens two runs of the given size to peers, or returns zero if they could not
	// reach them. sameProcess says that any address is valid for peers.
	Offer(runs [2]unsafe.Pointer, size int, sameProcess bool) Lease
	// End ends a lease. A peer that is Pinned at that moment may still be at work in it.
	End(Lease)
	// Pin begins a short stretch of work in peers' leases, and Unpin ends it.
	Pin()
	Unpin()
}

// SharedPort is a port of a Shared transport.
type SharedPort interface {
	Port

	// Holds reports whether the payload that Expect returned could be relayed.
	Holds() bool
	// Relay is Put, without a copy, for the payload that from.Expect returned. It may decline.
	Relay(f *Form, stream uint64, call uint32, from SharedPort) bool
	// Keep lets the payload that Peek returned outlast Release, if it can.
	Keep() (Kept, bool)

	// HasRoom reports whether the ring can take a frame of the given size.
	HasRoom(size int) bool
	// Spread reserves what this port has reserved for other ports too, each of which has
	// room. It may decline.
	Spread(others []SharedPort) bool
	// Cold reports whether the reserved buffer's lines were last read by a peer.
	Cold() bool

	// Lend is Reserve for a payload at an offset of this rank's heap. The sender leaves it
	// unchanged until the peer has taken the frame, or else recalls it.
	Lend(offset, size int) bool
	// Mark stands for the frames sent so far, and Taken reports whether the peer has
	// released them all.
	Mark() uint64
	Taken(mark uint64) bool
	// Recall withdraws the loans on a stream that the peer may not have finished reading.
	Recall(stream uint64)
	// Intact reports whether what has been read of the loan that Peek returned is what the
	// peer lent.
	Intact() bool

	// Leased returns the runs of the peer's lease, valid until Unpin, unless it has ended.
	Leased(id Lease, size int) (runs [2]unsafe.Pointer, ok bool)
	// Pinned identifies the stretch of work that the peer is in, or returns zero.
	Pinned() uint32
}

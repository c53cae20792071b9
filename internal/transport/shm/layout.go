// Package shm carries frames between ranks that share memory.
//
// Each ordered pair of ranks has a ring of one-line slots. A short payload rides
// in its slot and runs on into the next few. A longer one lies in a buffer that
// is handed over with the slot: the receiver, whose cache then holds its lines,
// uses it for its own next send.
package shm

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/transport"
)

// MaxRanks is the most ranks that can share one memory.
const MaxRanks = 4096

const (
	// Processors fetch lines in pairs, so words that different ranks write are
	// kept this far apart.
	linePair = 128

	slotSize, headerSize = 64, 32
	// ringSlots is also the width of a mask with a bit for each slot.
	ringSlots  = 64
	inlineSize = 256
	// overhang lets a frame that begins in the last slot run on without wrapping.
	overhang = inlineSize / slotSize

	// Any frame may take one of a rank's common buffers. The rest go only to a peer that
	// holds none of that size, so that peers which are busy elsewhere cannot starve it.
	smallSize, smallCommon, smallBuffers    = 4 << 10, 256, 384
	mediumSize, mediumCommon, mediumBuffers = 32 << 10, 64, 128
	largeSize, largeCommon, largeBuffers    = transport.MaxPayload, 32, 96
	firstMedium, firstLarge                 = smallBuffers, smallBuffers + mediumBuffers
	buffersPerRank                          = firstLarge + largeBuffers

	// These bound the buffers in flight to one peer.
	mediumWindow, largeWindow = 16, 8
)

// Memory is what the ranks of one host share. All of it starts zeroed, and a
// part costs nothing until it is first used.
type Memory interface {
	Mailbox(rank int) *Mailbox
	Ring(from, to int) *Ring
	// Buffer returns id.Size() bytes, aligned to a cache line.
	Buffer(id BufferID) []byte
	// Sleep waits for Wake or the timeout, unless the rank's mailbox no longer
	// says state. It may return early, as when done is closed.
	Sleep(rank int, state uint32, timeout time.Duration, done <-chan struct{})
	Wake(rank int)
}

// Mailbox holds the words through which peers reach one rank.
type Mailbox struct {
	// state is set by the owner before its last look at its rings, and read by
	// a peer after it has published a slot, so one of them sees the other.
	// Whoever wakes the owner resets it.
	state atomic.Uint32
	_     [linePair - 4]byte

	// senders has a bit for each peer that ever sent here, and senderCount
	// counts them. The peer sets both before its first slot.
	senderCount atomic.Uint32
	_           [linePair - 4]byte
	senders     [MaxRanks / 64]atomic.Uint64

	// away[i] counts the ranks that hold the owner's buffer i. A sender sets it,
	// and each holder counts down after its last access.
	away [buffersPerRank]atomic.Uint32

	// pins is odd while the owner is at work in peers' leases.
	pins atomic.Uint32
	_    [linePair - 4]byte

	leases [leasesPerRank]lease
}

// The values of Mailbox.state.
const (
	awake uint32 = iota
	wantsFrame
	wantsFrameOrRoom
)

// Ring is the queue of frames from one rank to another.
type Ring struct {
	slots [ringSlots + overhang]slot
	// taken counts released slots. The receiver writes it after its last
	// access to a slot; the sender reads it only when the ring seems full.
	taken atomic.Uint64
	_     [linePair - 8]byte
}

// slot is one cache line, written by the sender alone.
type slot struct {
	// stamp is written last and publishes the rest, and the buffer if there is
	// one. From the lowest bit: 8 for the lap of the ring, 8 for the kind, 15 for
	// where the payload is, and the recall of a loan.
	stamp                atomic.Uint32
	call                 uint32
	stream, shape, count uint64
	// data is the start of the payload, or else its BufferID or heap offset, and its size.
	data [(slotSize - headerSize) / 8]uint64
}

// These stand in a stamp for the size of a payload that is not inline.
const (
	inBuffer       = 0x7fff - iota
	inCommonBuffer // which several peers read
	inHeap
)

// where returns the size of a stamp's inline payload, or where else that is.
func where(stamp uint32) uint32 { return stamp >> 16 & 0x7fff }

// span returns how many slots a frame takes, given where its payload is.
func span(where uint32) uint64 {
	if where > inlineSize {
		return 1
	}
	return uint64(headerSize+where+slotSize-1) / slotSize
}

// inline returns the memory of a payload that begins in a slot of the ring.
func (r *Ring) inline(position uint64) *[inlineSize]byte {
	return (*[inlineSize]byte)(unsafe.Pointer(&r.slots[position%ringSlots].data))
}

// lap tells a fresh slot from the one that was there before, and from zero.
func lap(position uint64) uint8 { return uint8(position/ringSlots + 1) }

// BufferID numbers the buffers of all ranks, from zero.
type BufferID uint32

// BuffersPerRank is how many consecutive numbers each rank has.
const BuffersPerRank = buffersPerRank

func (id BufferID) home() int  { return int(id / buffersPerRank) }
func (id BufferID) index() int { return int(id % buffersPerRank) }

// Size returns the buffer's length in bytes.
func (id BufferID) Size() int {
	switch index := id.index(); {
	case index < firstMedium:
		return smallSize
	case index < firstLarge:
		return mediumSize
	default:
		return largeSize
	}
}

// sizeClass is the smallest kind of buffer that holds a payload.
type sizeClass uint8

const (
	small sizeClass = iota
	medium
	large
	sizeClasses
)

func classOf(size int) sizeClass {
	switch {
	case size <= smallSize:
		return small
	case size <= mediumSize:
		return medium
	default:
		return large
	}
}

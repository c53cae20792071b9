// Package peermem lets a process read a long message where it lies in another process of its
// host, while that one is busy elsewhere.
package peermem

import (
	"math/rand/v2"
	"os"
	"sync/atomic"
	"unsafe"
)

// Offer says where a message lies. The reader also finds Ticket at TicketAt for as long as the
// offer stands. That proves too that PID is the same process in its own namespace.
type Offer struct{ PID, Address, TicketAt, Ticket uint64 }

// Ticket is the offering process's part. It must lie on the heap, where it does not move.
type Ticket struct{ word atomic.Uint64 }

var pid = uint64(os.Getpid())

// Offer offers a message that lies on the heap, and stays unchanged until Revoke.
func (t *Ticket) Offer(message []byte) Offer {
	permit()
	ticket := rand.Uint64() | 3
	t.word.Store(ticket)
	return Offer{pid, uint64(uintptr(unsafe.Pointer(&message[0]))), uint64(uintptr(unsafe.Pointer(&t.word))), ticket}
}

// Revoke makes every Read fail that might see the message change.
func (t *Ticket) Revoke() { t.word.Store(0) }

// Attend tells the reader that the owner is free to help, without revoking the offer.
func (t *Ticket) Attend() { t.word.And(^uint64(1)) }

// Read fills dst with the bytes from an offset on, or fails. They count only if the offer
// Stands afterwards.
func (o *Offer) Read(dst []byte, offset int) bool { return read(o.PID, dst, o.Address+uint64(offset)) }

// Stands reports false if the offer has been revoked, or the system forbids reading it.
func (o *Offer) Stands() (stands, attended bool) {
	var ticket uint64
	stands = read(o.PID, unsafe.Slice((*byte)(unsafe.Pointer(&ticket)), 8), o.TicketAt) && ticket|1 == o.Ticket
	return stands, ticket != o.Ticket
}

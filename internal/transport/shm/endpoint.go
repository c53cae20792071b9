package shm

import (
	"math/bits"

	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/sparse"
	"github.com/tutti/tutti/internal/transport"
)

// Endpoint is one rank's transport to the others in its memory.
type Endpoint struct {
	memory      Memory
	rank        int
	mailbox     *Mailbox
	ranks       int
	links       sparse.Table[Link] // made on first use
	senders     []int
	senderLinks []*Link
	pools       [sizeClasses]pool
	heap        *sharedheap.Heap
	leasesMade  uint64
	err         error
}

// NewEndpoint returns the endpoint of one of the ranks in memory.
func NewEndpoint(memory Memory, rank, ranks int) *Endpoint {
	return &Endpoint{
		memory:  memory,
		rank:    rank,
		mailbox: memory.Mailbox(rank),
		links:   sparse.Make[Link](ranks),
		ranks:   ranks,
		pools: [...]pool{
			small:  {first: 0, common: smallCommon, count: smallBuffers, tradable: 2, batch: stockLimit},
			medium: {first: firstMedium, common: mediumCommon, count: mediumBuffers, tradable: mostTradable, batch: 1},
			large:  {first: firstLarge, common: largeCommon, count: largeBuffers, tradable: 8, batch: 1},
		},
	}
}

// Port implements transport.Transport.
func (e *Endpoint) Port(peer int) transport.Port { return e.link(peer) }

// SharedPort implements transport.Shared.
func (e *Endpoint) SharedPort(peer int) transport.SharedPort { return e.link(peer) }

func (e *Endpoint) link(peer int) *Link {
	l := e.links.Get(peer)
	if l == nil {
		l = &Link{
			endpoint: e, peer: peer, mailbox: e.memory.Mailbox(peer),
			out: e.memory.Ring(e.rank, peer), in: e.memory.Ring(peer, e.rank),
		}
		e.links.Set(peer, l)
	}
	return l
}

// Return implements transport.Shared.
func (e *Endpoint) Return(k transport.Kept) { e.recycle(BufferID(k), false) }

// Progress implements transport.Transport.
func (e *Endpoint) Progress() ([]int, error) {
	if int(e.mailbox.senderCount.Load()) > len(e.senders) {
		e.senders, e.senderLinks = e.senders[:0], e.senderLinks[:0]
		for word := range (e.ranks + 63) / 64 {
			for set := e.mailbox.senders[word].Load(); set != 0; set &= set - 1 {
				peer := word*64 + bits.TrailingZeros64(set)
				e.senders, e.senderLinks = append(e.senders, peer), append(e.senderLinks, e.link(peer))
			}
		}
	}
	return e.senders, e.err
}

// Idle implements transport.Shared.
func (e *Endpoint) Idle(polls int) bool {
	for ; polls >= 0; polls -= 1 + len(e.senderLinks)/2 {
		for _, l := range e.senderLinks {
			if l.arrived() {
				return false
			}
		}
	}
	return int(e.mailbox.senderCount.Load()) <= len(e.senders) && e.err == nil
}

// Unsent implements transport.Transport: a published slot needs nothing more.
func (e *Endpoint) Unsent() bool { return false }

// Close implements transport.Transport. The memory belongs to its maker.
func (e *Endpoint) Close() error { return nil }

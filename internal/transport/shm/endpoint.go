package shm

import (
	"math/bits"

	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport"
)

// Endpoint is one rank's transport to the others in its memory.
type Endpoint struct {
	memory       Memory
	rank         int
	mailbox      *Mailbox
	links        []*Link // made on first use
	senders      []int
	senderLinks  []*Link
	small, large pool
	heap         *sharedheap.Heap
	leasesMade   uint64
	err          error
}

// NewEndpoint returns the endpoint of one of the ranks in memory.
func NewEndpoint(memory Memory, rank, ranks int) *Endpoint {
	return &Endpoint{
		memory:  memory,
		rank:    rank,
		mailbox: memory.Mailbox(rank),
		links:   make([]*Link, ranks),
		small:   pool{first: 0, count: smallBuffers, batch: stockLimit},
		large:   pool{first: smallBuffers, count: largeBuffers, batch: 1},
	}
}

// Link returns this rank's link with a peer.
func (e *Endpoint) Link(peer int) *Link {
	if l := e.links[peer]; l != nil {
		return l
	}
	return e.connect(peer)
}

func (e *Endpoint) connect(peer int) *Link {
	e.links[peer] = &Link{
		endpoint: e, peer: peer, mailbox: e.memory.Mailbox(peer),
		out: e.memory.Ring(e.rank, peer), in: e.memory.Ring(peer, e.rank),
	}
	return e.links[peer]
}

// Reserve implements transport.Transport.
func (e *Endpoint) Reserve(peer, size int) ([]byte, bool) { return e.Link(peer).Reserve(size) }

// Reuse implements transport.Transport.
func (e *Endpoint) Reuse(from, peer int) bool {
	return e.Link(peer).reuse(e.links[from], len(e.links[from].frame.Payload))
}

// Send implements transport.Transport.
func (e *Endpoint) Send(peer int, h transport.Header, _ bool) {
	e.links[peer].send(h.Stream, h.Shape, h.Count, h.Call, h.Kind)
}

// Peek implements transport.Transport.
func (e *Endpoint) Peek(peer int) *transport.Frame {
	if l := e.Link(peer); l.Arrived() {
		return l.Frame()
	}
	return nil
}

// Release implements transport.Transport.
func (e *Endpoint) Release(peer int) { e.links[peer].Release() }

// Progress implements transport.Transport.
func (e *Endpoint) Progress() ([]int, error) {
	if int(e.mailbox.senderCount.Load()) > len(e.senders) {
		e.senders, e.senderLinks = e.senders[:0], e.senderLinks[:0]
		for word := range (len(e.links) + 63) / 64 {
			for set := e.mailbox.senders[word].Load(); set != 0; set &= set - 1 {
				peer := word*64 + bits.TrailingZeros64(set)
				e.senders, e.senderLinks = append(e.senders, peer), append(e.senderLinks, e.Link(peer))
			}
		}
	}
	return e.senders, e.err
}

// Idle reports, more cheaply than Progress and Peek, that no frame is waiting.
func (e *Endpoint) Idle() bool {
	for _, l := range e.senderLinks {
		if l.Arrived() {
			return false
		}
	}
	return int(e.mailbox.senderCount.Load()) <= len(e.senders) && e.err == nil
}

// Unsent implements transport.Transport: a published slot needs nothing more.
func (e *Endpoint) Unsent() bool { return false }

// Close implements transport.Transport. The memory belongs to its maker.
func (e *Endpoint) Close() error { return nil }

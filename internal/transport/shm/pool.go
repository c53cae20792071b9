package shm

import (
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
)

// mostTradable lets a message that fits a core's cache come back in the buffers that carried it.
const mostTradable = 16

// stockLimit is how many small buffers a rank takes at once. Their counts share a
// line with those that receivers write, so each visit to it is a cache miss.
const stockLimit = 8

// claimLimit bounds the bytes of the next buffer that are fetched ahead of need.
const claimLimit = 1 << 10

// pool hands out one rank's buffers of one size.
type pool struct {
	first, count int // their indices among the rank's buffers
	common       int // how many of them any frame may take
	batch        int // how many to stock at once
	// tradable is how many may stay with the ranks that receive them, and how many a rank
	// keeps. The others always go home, so that a rank that only sends never runs out.
	tradable int
	// The first lap of them are taken in turn, and next is the one whose turn it is.
	lap, next  int
	kept       [mostTradable]BufferID
	keptCount  int
	stock      [stockLimit]BufferID
	stockCount int
}

// take prefers the buffer that this rank read last, whose lines it holds, and
// then its own lowest free ones, so that few pages are ever touched.
func (e *Endpoint) take(p *pool, size int) (BufferID, bool) {
	if p.keptCount > 0 {
		p.keptCount--
		return p.kept[p.keptCount], true
	}
	if p.stockCount == 0 {
		e.restock(p)
	}
	if p.stockCount == 0 {
		return 0, false
	}
	if p.stockCount--; p.stockCount > 0 {
		// A rank that only sends must win each line back. The next payload is
		// likely as long as this one.
		next := e.memory.Buffer(p.stock[p.stockCount-1])
		for at := 0; at < min(size, claimLimit); at += 64 {
			kernel.Claim(unsafe.Pointer(&next[at]))
		}
	}
	return p.stock[p.stockCount], true
}

func (e *Endpoint) restock(p *pool) {
	for left := p.lap; left > 0 && p.stockCount < p.batch; left-- {
		e.stockIfFree(p, p.first+p.next)
		if p.next++; p.next == p.lap {
			p.next = 0
		}
	}
	for i := p.first + p.lap; i < p.first+p.common && p.stockCount < p.batch; i++ {
		e.stockIfFree(p, i)
	}
}

func (e *Endpoint) stockIfFree(p *pool, index int) {
	if away := &e.mailbox.away[index]; away.Load() == 0 {
		away.Store(1)
		p.stock[p.stockCount] = BufferID(e.rank*buffersPerRank + index)
		p.stockCount++
	}
}

// Rotate implements transport.Shared.
func (e *Endpoint) Rotate(bytes int) {
	p := &e.pools[medium]
	p.lap, p.next = min(bytes/mediumSize, p.common), 0
	p.batch = min(max(p.lap/16, 1), stockLimit)
}

// takeReserved returns a buffer for a peer that holds none.
func (e *Endpoint) takeReserved(p *pool) (BufferID, bool) {
	for i := p.first + p.common; i < p.first+p.count; i++ {
		if away := &e.mailbox.away[i]; away.Load() == 0 {
			away.Store(1)
			return BufferID(e.rank*buffersPerRank + i), true
		}
	}
	return 0, false
}

// recycle keeps a buffer that has been read, or sends it home.
func (e *Endpoint) recycle(id BufferID, common bool) {
	p := e.poolFor(id.Size())
	if !common && id.index() < p.first+p.tradable && p.keptCount < p.tradable {
		p.kept[p.keptCount] = id
		p.keptCount++
		return
	}
	home := e.memory.Mailbox(id.home())
	if home.away[id.index()].Add(^uint32(0)) == 0 {
		e.wakeIf(id.home(), home, wantsFrameOrRoom)
	}
}

func (e *Endpoint) poolFor(size int) *pool { return &e.pools[classOf(size)] }

package shm

import (
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
)

// tradable is how many of a rank's buffers of one size may stay with the ranks
// that receive them, and how many a rank keeps. The others always go home, so
// that a rank that only sends never runs out.
const tradable = 2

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
	kept         [tradable]BufferID
	keptCount    int
	stock        [stockLimit]BufferID
	stockCount   int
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
	for i := p.first; i < p.first+p.common && p.stockCount < p.batch; i++ {
		if away := &e.mailbox.away[i]; away.Load() == 0 {
			away.Store(1)
			p.stock[p.stockCount] = BufferID(e.rank*buffersPerRank + i)
			p.stockCount++
		}
	}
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
	if !common && id.index() < p.first+tradable && p.keptCount < tradable {
		p.kept[p.keptCount] = id
		p.keptCount++
		return
	}
	home := e.memory.Mailbox(id.home())
	if home.away[id.index()].Add(^uint32(0)) == 0 {
		e.wakeIf(id.home(), home, wantsFrameOrRoom)
	}
}

func (e *Endpoint) poolFor(size int) *pool {
	if size <= smallSize {
		return &e.small
	}
	return &e.large
}

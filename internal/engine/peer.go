package engine

import (
	"slices"

	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/shm"
)

// peer is this rank's state for one rank, which may be itself.
type peer struct {
	rank   int
	link   transport.Transport
	addr   int       // the peer's number on link
	shared *shm.Link // nil unless link is shared memory

	// The frames that count, sent to the peer and taken from it.
	sent, arrived uint64

	notices    queue[transport.Frame]
	parcels    queue[*parcel]
	backlogged bool
	incoming   *letter // the parcel that is partly here

	pace pace

	dictionary
	credit
}

func (e *Engine) peer(rank int) *peer {
	if p := e.peers[rank]; p != nil {
		return p
	}
	return e.newPeer(rank)
}

//go:noinline
func (e *Engine) newPeer(rank int) *peer {
	p := &peer{rank: rank}
	e.connect(p)
	e.peers[rank] = p
	return p
}

func (e *Engine) connect(p *peer) {
	if p.rank == e.Rank {
		p.link = &loopback{engine: e, self: p}
	} else if addr, ok := slices.BinarySearch(e.localRanks, p.rank); ok {
		p.link, p.addr, p.shared = e.Local, addr, e.Local.Link(addr)
	} else {
		p.link, p.addr = e.remote, p.rank
	}
}

// trySend sends a small frame if there is room.
func (p *peer) trySend(h transport.Header, payload []byte) bool {
	buffer, ok := p.link.Reserve(p.addr, len(payload))
	if ok {
		copy(buffer, payload)
		p.link.Send(p.addr, h, false)
	}
	return ok
}

// notify sends a control frame without waiting. Notices keep their order.
func (e *Engine) notify(p *peer, h transport.Header, payload []byte) {
	if counts(h.Kind) {
		p.sent++
	}
	if p.notices.len() > 0 || !p.trySend(h, payload) {
		p.notices.push(transport.Frame{Header: h, Payload: payload})
		e.markBacklogged(p)
	}
}

func (e *Engine) markBacklogged(p *peer) {
	if !p.backlogged {
		p.backlogged = true
		e.backlogged = append(e.backlogged, p)
	}
}

// flush sends what there was no room for before.
func (e *Engine) flush() {
	for i := 0; i < len(e.backlogged); {
		p := e.backlogged[i]
		for p.notices.len() > 0 && p.trySend(p.notices.front().Header, p.notices.front().Payload) {
			p.notices.pop()
		}
		for p.parcels.len() > 0 && e.push(*p.parcels.front()) {
			p.parcels.pop()
		}
		if p.backlogged = p.notices.len() > 0 || p.parcels.len() > 0; p.backlogged {
			i++
		} else {
			e.backlogged = slices.Delete(e.backlogged, i, i+1)
		}
	}
}

// loopback is the transport from a rank to itself. It always has room, because
// it delivers each frame at once.
type loopback struct {
	transport.Transport // the engine does not poll or close a loopback
	engine              *Engine
	self                *peer
	reserved            []byte
}

func (l *loopback) Reserve(_, size int) ([]byte, bool) {
	l.reserved = l.engine.buffers.get(size)
	return l.reserved, true
}

func (l *loopback) Send(_ int, h transport.Header, _ bool) {
	l.engine.dispatchLocal(l.self, h, l.reserved)
}

func (l *loopback) Reuse(int, int) bool { return false }

func (l *loopback) Peek(int) *transport.Frame { return nil }

package link

import (
	"time"

	"github.com/tutti/tutti/internal/transport"
)

// A chunk that has come unasked waits this long for its sink before it is buffered, and at
// most longestPatience while the rank has others to take.
const patience, longestPatience = 20 * time.Microsecond, 10 * time.Millisecond

// mayGoUnasked reports whether a message that is offered directly needs only credit, and no grant.
func (p *Peer) mayGoUnasked(o *Outgoing) bool {
	return o.Committed && p.lands && o.Size <= p.network.loop.Machine().Link.Chunk()
}

// expect prepares to take a message that its sender has started unasked.
func (p *Peer) expect(in *Incoming, lane uint32) *landing {
	l := p.network.spareLanding.Get()
	l.peer, l.in, l.size, l.chunk, l.lane, l.parked = p, in, in.size, in.size, lane|transport.Unasked, true
	p.network.loop.Wake()
	return l.list()
}

func (l *landing) unasked() bool { return l.lane&transport.Unasked != 0 }

// waits reports whether the landing stays parked. busy says that an older one is under way.
func (l *landing) waits(busy bool) bool {
	if in := l.in; l.parked && in != nil && in.sink == nil && !in.discarded {
		now := l.peer.network.loop.Now()
		if l.since == 0 {
			l.since = now
		}
		if age := now - l.since; age < patience || busy && age < longestPatience {
			return true
		}
	}
	l.parked = false
	return false
}

// choosePlace is called when a chunk that has come unasked is about to be received.
func (l *landing) choosePlace() {
	l.placed = true
	if in := l.in; in != nil && !in.discarded && in.data == nil && !l.peer.network.evacuated {
		if place, _ := l.placeFor(in); l.peer.Expose(place) {
			l.place = place
		}
	}
}

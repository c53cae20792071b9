package link

import (
	"time"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/transport"
)

const (
	// landingsLimit bounds the scratch memory of granted transfers. Further ones come in pieces.
	landingsLimit = 8
	// placedChunk is for bytes that need no work, and only bounds the wait for a recall.
	placedChunk = transport.MaxChunk
	// lateLooks is more than the messages that a transport holds for one peer.
	lateLooks = 1024
)

// Stager is a Sink that may have no Place, but memory that its Store will overwrite.
type Stager interface {
	// Stage returns that memory, or nil. Store can take each byte from its own offset there.
	Stage() []byte
}

// landing is the receiver's end of a direct transfer.
type landing struct {
	flight
	in *Incoming // nil once it has ended
	// place, unless nil, is where the sink wants the bytes. Otherwise they go through scratch.
	place []byte
	// buffered says that place is the link's own memory, for a message that had no sink.
	buffered bool
	// raw says that the sink has yet to work on what arrives in place.
	raw        bool
	scratch    [inFlight][]byte
	cancelling bool
	looks      int
	// parked says that it has come unasked, at a time, and would rather wait for its sink.
	parked bool
	since  time.Duration
	// placed says that its place has been chosen since.
	placed bool
}

// land prepares to take a message directly, if it can.
func (p *Peer) land(in *Incoming) *landing {
	n := p.network
	if n.evacuated || n.grantedLandings == landingsLimit || in.sink == nil && in.size > placedChunk {
		return nil
	}
	l := n.spareLanding.Get()
	place, unit := l.placeFor(in)
	l.peer, l.in, l.size, l.chunk = p, in, in.size, n.loop.Machine().Link.Chunk()
	if p.Expose(place) {
		if l.place = place; !l.raw {
			l.chunk = placedChunk
		}
	}
	l.chunk = max(min(l.chunk, in.size)/unit, 1) * unit
	ok := l.chunk <= placedChunk && (l.place != nil || l.scratchFor(0) != nil)
	if ok {
		l.lane, ok = p.direct.OpenLane()
	}
	if !ok {
		l.recycle()
		return nil
	}
	n.grantedLandings++
	l.start() // before the grant, so that the transport need not buffer the first chunks
	return l.list()
}

func (l *landing) list() *landing {
	n := l.peer.network
	n.landings, n.tookOff = append(n.landings, l), true
	n.loop.Remind()
	return l
}

// placeFor has a message without a sink come as one unit, since its own are not known.
func (l *landing) placeFor(in *Incoming) (place []byte, unit int) {
	if in.sink != nil {
		if place, unit = in.sink.Place(); in.sink.Cancellable() {
			return nil, unit
		}
		if stager, ok := in.sink.(Stager); ok && place == nil {
			place, l.raw = stager.Stage(), true
		}
		return place, unit
	}
	l.buffered, in.data = true, in.peer.network.buffers.Get(in.size)
	return in.data, in.size
}

// scratchFor returns nil if the transport cannot use Go's memory.
func (l *landing) scratchFor(offset int) []byte {
	scratch := &l.scratch[l.turn(offset)]
	if *scratch == nil {
		if *scratch = l.peer.network.buffers.Get(l.chunk); !l.peer.Expose(*scratch) {
			return nil
		}
	}
	return *scratch
}

func (l *landing) close() {
	if !l.unasked() {
		l.peer.direct.CloseLane(l.lane)
		l.peer.network.grantedLandings--
	}
	l.setRecalled(false)
	l.recycle()
}

func (l *landing) recycle() {
	n := l.peer.network
	for _, scratch := range l.scratch {
		n.buffers.Put(scratch)
	}
	n.spareLanding.Put(l)
}

// leavePlace has the rest come through scratch.
func (l *landing) leavePlace() {
	if l != nil && l.place != nil {
		l.place, l.cancelling = nil, true
		l.setRecalled(!l.buffered)
	}
}

// cut takes no more than the bytes that the sender had started.
func (l *landing) cut(sent uint64) {
	l.leavePlace()
	l.in, l.size, l.cancelling = nil, int(min(sent, uint64(l.size))), true
}

// advance reports whether the transfer is over.
func (l *landing) advance(effort progress.Effort) bool {
	p, n := l.peer, l.peer.network
	for {
		if l.cancelling && !l.cancel() {
			return false
		}
		if l.finished == l.started {
			l.setRecalled(false)
			if l.finished >= l.size {
				return true
			}
		}
		if !l.recalled {
			l.start()
		}
		c := l.at(l.finished)
		if l.finished == l.started || !p.direct.Test(c) || l.in != nil && l.in.leaves(effort) {
			return false
		}
		if l.in != nil && l.finished+len(c.Bytes) == l.size && !l.heardAll(effort) {
			return false
		}
		l.finished += len(c.Bytes)
		p.arrived++
		n.moves++
		n.chunksMoved++
		if in := l.in; in != nil {
			if l.place == nil || l.raw || l.buffered && in.sink != nil {
				in.store(c.Bytes)
			}
			in.count(len(c.Bytes))
		}
		// A transport may copy the next chunk as its receive starts, while a peer waits for this rank's.
		if l.finished < l.size && len(n.departures) > 0 {
			return false
		}
	}
}

// heardAll is asked before the last chunk counts. If the sender may have given up and left since
// its frames were last read to the end, it reads them, and reports whether none is left to say so.
func (l *landing) heardAll(effort progress.Effort) bool {
	p := l.peer
	now := p.network.loop.Now()
	if now-p.heard < lastChunksLimit/2 || l.looks > lateLooks {
		return true
	}
	if !p.port.Await(lateLooks) {
		p.heard = now
		return true
	}
	before := p.network.moves + p.network.news
	if p.Drain(effort); before != p.network.moves+p.network.news {
		l.looks++
	}
	return false
}

func (l *landing) start() {
	if l.unasked() && !l.placed {
		l.choosePlace()
	}
	for length := l.next(); length > 0; length = l.next() {
		c := l.at(l.started)
		if l.place != nil {
			c.Bytes = l.place[l.started:][:length]
		} else {
			c.Bytes = l.scratchFor(l.started)[:length]
		}
		if !l.peer.direct.StartReceive(c, l.lane) {
			return
		}
		l.started += length
	}
}

// cancel takes back the receives that no send has matched, and reports whether the others
// have ended. It goes backwards, so that no send can slip to a later receive.
func (l *landing) cancel() bool {
	port := l.peer.direct
	for end := l.started; end > l.finished; {
		c := l.at(end - 1)
		if c.State == transport.Moving && !port.Cancel(c) || !port.Test(c) {
			return false
		}
		if end -= len(c.Bytes); c.State == transport.Cancelled {
			l.started = end
		}
	}
	l.cancelling = false
	return true
}

package link

import (
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/transport"
)

// Between hosts, a long message that lies in one run moves directly: the transport sends
// from the program's memory, and receives into it or into scratch. Its announcement offers
// that, and its grant names a lane and the size of the chunks. A message of one chunk goes
// unasked if credit covers it and its program cannot cancel it: the announcement then names the
// lane, and the receiver takes it whether or not it has a sink.
//
// A chunk that has met its other end cannot be stopped. So an owner that gives up only
// recalls its transfer, and the call that it belongs to waits in Settle. A receiver would wait
// there for as long as its sender is stopped, so one that its program can cancel lends nothing:
// its chunks go through scratch, and can be left behind.

// inFlight is how many chunks of a transfer are under way, so that one moves while the
// other is used.
const inFlight = 2

// flight is what both ends of a direct transfer keep.
type flight struct {
	peer *Peer
	lane uint32
	// Bytes: of the transfer, of a chunk, given to the transport, and dealt with.
	size, chunk, started, finished int
	chunks                         [inFlight]transport.Chunk
	// recalled says that Settle waits for it.
	recalled bool
}

func (f *flight) turn(offset int) int { return offset / f.chunk % inFlight }

func (f *flight) at(offset int) *transport.Chunk { return &f.chunks[f.turn(offset)] }

// next returns the length of the chunk that may start now, or zero.
func (f *flight) next() int {
	if f.started-f.finished >= inFlight*f.chunk {
		return 0
	}
	return max(min(f.chunk, f.size-f.started), 0)
}

func (f *flight) setRecalled(recalled bool) {
	if n := f.peer.network; recalled && !f.recalled {
		n.recalls++
	} else if f.recalled && !recalled {
		n.recalls--
	}
	f.recalled = recalled
}

type flights struct {
	departures               []*departure
	landings                 []*landing
	pulls                    []*Incoming
	pulled                   uint64
	spareDeparture           pool.Records[departure]
	spareLanding             pool.Records[landing]
	recalls, grantedLandings int
	settled                  []func()
	pinned                   transport.Pinned // nil unless the remote transport is so
	advancing                bool
	evacuated                bool // until the next Run
	// tookOff says that a transfer has begun since lastChunk.
	tookOff     bool
	lastChunk   time.Duration
	chunksMoved uint64
}

// Flying reports whether any direct transfer or pull is under way.
func (n *Network) Flying() bool { return len(n.departures)+len(n.landings)+len(n.pulls) > 0 }

// Chunks counts those that this rank has sent or received directly.
func (n *Network) Chunks() uint64 { return n.chunksMoved }

// Direct reports whether a message of the given size is better sent directly.
func (p *Peer) Direct(bytes int) bool {
	return p.direct != nil && bytes >= p.network.loop.Machine().Link.DirectFrom()
}

// Steady reports whether a call that begins now may lend its memory to direct transfers. Where
// only one thread can move them, that thread must stay in the call.
func (n *Network) Steady(blocking bool) bool {
	return n.pinned == nil || blocking && n.pinned.OnThread()
}

// Expose reports whether a direct transfer may use b. Doing so for a whole buffer
// makes it cheap for the parts.
func (p *Peer) Expose(b []byte) bool { return b != nil && p.direct.Expose(b) }

// Advance moves the direct transfers on.
func (n *Network) Advance(effort progress.Effort) {
	if n.Flying() && !n.advancing {
		n.advance(effort)
	}
}

func (n *Network) advance(effort progress.Effort) {
	n.advancing = true
	moves := n.moves
	// Landings go first, since a transport may buffer a chunk that it finds without a receive.
	for i, busy := 0, false; i < len(n.landings); i++ {
		l := n.landings[i]
		if l.waits(busy) {
			continue
		}
		if busy = true; l.advance(effort) {
			n.landings, i = slices.Delete(n.landings, i, i+1), i-1
			l.close()
		}
	}
	for i := 0; i < len(n.departures); i++ { // either list may grow meanwhile
		if d := n.departures[i]; d.advance() {
			n.departures, i = slices.Delete(n.departures, i, i+1), i-1
			d.setRecalled(false)
			n.spareDeparture.Put(d)
		}
	}
	n.advancePulls(effort)
	n.advancing = false
	n.presumeProgress(effort, n.moves != moves)
	n.tellSettled()
}

// unseenProgress is how long a chunk is taken to be moving although it has not ended.
const unseenProgress = 20 * time.Millisecond

// presumeProgress keeps a wait from sleeping: a transport may move a chunk in many small
// steps, each of which needs a call.
func (n *Network) presumeProgress(effort progress.Effort, moved bool) {
	if effort == progress.Unattended || n.loop.Machine().Crowded() {
		return
	}
	if now := n.loop.Now(); moved || n.tookOff {
		n.lastChunk, n.tookOff = now, false
	} else if now-n.lastChunk < unseenProgress {
		n.moves++
	}
}

func (n *Network) tellSettled() {
	for n.recalls == 0 && len(n.settled) > 0 {
		f := n.settled[0]
		n.settled = n.settled[1:]
		f()
	}
}

// Settled reports whether the transport has let go of all memory that owners have recalled.
func (n *Network) Settled() bool { return n.recalls == 0 }

// Settle waits for that. A call that has failed does so before it returns.
func (n *Network) Settle() {
	if !n.Settled() {
		n.loop.Outlast(progress.Condition(n.Settled))
	}
}

// OnSettled calls f once that is so, which may be now.
func (n *Network) OnSettled(f func()) {
	n.settled = append(n.settled, f)
	n.tellSettled()
	n.loop.Remind()
}

// Evacuate waits until the transport can no longer write to the program's memory.
func (n *Network) Evacuate() {
	n.evacuated = true
	for _, l := range n.landings {
		l.leavePlace()
	}
	n.Settle()
}

// dropFlights leaves the transfers to a transport that has ended, which keeps their memory.
func (n *Network) dropFlights() {
	for _, d := range n.departures {
		d.finished, d.recalled = d.started, false
	}
	for _, l := range n.landings {
		l.place, l.recalled = nil, false
	}
	n.departures, n.landings, n.recalls, n.grantedLandings = nil, nil, 0, 0
	n.tellSettled()
}

package link

import (
	"slices"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// A process that computes cannot fill frames. So within a host, the receiver of a long send that
// does not block reads the bytes from the sender's memory, and then tells it to discard the
// message. If it cannot, because the system forbids that or the sender has withdrawn the
// message, it grants the rest as usual. It does so too once the sender waits, unless this rank is
// sending as well: two cores fill and empty frames faster than one reads.

const (
	// shortestPulled is about what the frames to one peer hold without the sender's help.
	shortestPulled = 256 << 10
	// pulledAtOnce bounds how long a pull keeps the rank from anything else.
	pulledAtOnce = 1 << 20
)

// pullable reports whether p should be offered a message to read by itself.
func (p *Peer) pullable(o *Outgoing) bool {
	return o.Detached && o.Size >= shortestPulled && p.shared != nil && !p.refusesPulls && !p.network.loop.Goroutines() && o.Source.Shared() < 0
}

func (n *Network) advancePulls(effort progress.Effort) {
	for i := 0; i < len(n.pulls); i++ { // the list may grow meanwhile
		if in := n.pulls[i]; !in.leaves(effort) {
			in.pull()
		}
	}
}

func (in *Incoming) stopPulling() {
	n := in.peer.network
	if i := slices.Index(n.pulls, in); i >= 0 {
		n.pulls = slices.Delete(n.pulls, i, i+1)
	}
	in.offer = nil
}

// grantRest gives up pulling. refused says that it failed.
func (in *Incoming) grantRest(refused bool) {
	h := transport.Header{Kind: wire.Grant, Stream: in.id, Shape: uint64(in.arrived)}
	if in.stopPulling(); refused {
		h.Call = 1
	}
	in.peer.Notify(h, nil)
}

// pull takes the next part.
func (in *Incoming) pull() {
	p, n, size := in.peer, in.peer.network, in.size-in.arrived
	if !in.discarded {
		stands, attended := in.offer.Stands()
		size = min(size, max(pulledAtOnce/in.offer.Unit, 1)*in.offer.Unit)
		if helped := stands && attended && !n.Ungranted(); helped || !stands || !in.read(size) {
			in.grantRest(!helped)
			return
		}
	}
	n.moves++
	if in.arrived+size == in.size {
		n.pulled++
		p.Notify(transport.Header{Kind: wire.Discard, Stream: in.id}, nil)
	}
	in.count(size)
}

func (in *Incoming) read(size int) bool {
	buffers := &in.peer.network.buffers
	if in.sink == nil && in.data == nil {
		in.data = buffers.Get(in.size)
	}
	place := in.data
	if in.sink != nil {
		place, _ = in.sink.Place()
	}
	if place != nil {
		return in.readInto(place[in.arrived:][:size], in.arrived)
	}
	scratch := buffers.Get(size)
	defer buffers.Put(scratch)
	ok := in.readInto(scratch, in.arrived)
	if ok {
		in.store(scratch)
	}
	return ok
}

func (in *Incoming) readInto(dst []byte, offset int) bool {
	ok := in.offer.Read(dst, offset)
	stands, _ := in.offer.Stands()
	return ok && stands
}

// Attend says that a goroutine stays in the library until the message has left.
func (o *Outgoing) Attend() {
	if o.pull != nil {
		o.ticket.Attend()
	}
}

// Pulled counts the messages that this rank has read from their senders' memory.
func (n *Network) Pulled() uint64 { return n.pulled }

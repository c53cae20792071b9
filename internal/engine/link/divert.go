package link

import (
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// Divert ends a message whose bytes its two ends will move by other means, and returns its
// sender's number for it. It returns zero, and does nothing, if the bytes have been granted
// or withdrawn.
func (in *Incoming) Divert() (id uint64) {
	if in.granted || in.ended {
		return 0
	}
	id = in.id
	in.end()
	in.peer.Notify(transport.Header{Kind: wire.Discard, Stream: id, Call: 1}, nil)
	in.peer.network.records.Put(in)
	return id
}

// Diversion returns the number of a Divertible message, and whether its receiver has diverted it.
func (o *Outgoing) Diversion() (id uint64, diverted bool) { return o.id, o.diverted }

// AwaitDiversion keeps a Divertible message out of the reserve, until the rank gives up on that.
func (in *Incoming) AwaitDiversion() { in.postponed, in.peer.network.divertible = true, true }

// GiveUpDiversions lets the reserve have those messages. A rank that has long been idle does so,
// since it may be polling for something that their senders would do next.
func (n *Network) GiveUpDiversions() {
	if !n.divertible {
		return
	}
	n.divertible = false
	for in := n.placeless.Oldest(); in != nil; in = in.link.Newer() {
		if in.header.Kind == wire.Message {
			in.Postpone(false)
		}
	}
}

package link

import (
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// To break a cycle, a rank takes an eighth more than it holds, so that a long flood needs
// few such breaks.
const (
	leastOverdraft = 64 << 10
	mostOverdraft  = 16 << 20
)

type inbound struct {
	// placeless are the announced messages that have no place yet.
	placeless fifo.List[Incoming]
	// unexamined says that one of them may fit the reserve.
	unexamined bool
	// divertible says that one of them may be waiting to be diverted.
	divertible bool
	records    pool.Records[Incoming]
	passedOn   fifo.Recent[uint64] // demands for room

	// held is the cost of all messages that this rank keeps for later, of which reserved
	// are not under credit. It refuses to go beyond limit.
	held, reserved, limit int
}

// SetLimit bounds the bytes that the rank keeps for later, cycle or not.
func (n *Network) SetLimit(bytes int) { n.limit = bytes }

// Limit returns that bound.
func (n *Network) Limit() int { return n.limit }

// Held returns the cost of the messages that the rank keeps for later.
func (n *Network) Held() int { return n.held }

// CheckLimit fails the job if the rank holds more than it may, where no send can be failed.
func (n *Network) CheckLimit(call string) {
	if n.held > n.limit+reserve {
		n.loop.FailJob(fault.Full(call, n.loop.Rank(), n.limit))
	}
}

// Overfull returns the error of a send, if that is to this rank and would take it past its limit.
func (p *Peer) Overfull(call string, size int) *fault.Error {
	if n := p.network; p.self && n.held+size > n.limit {
		return fault.Full(call, p.rank, n.limit)
	}
	return nil
}

// UseReserve buffers the announced messages that fit the reserve. A rank does so when it
// has nothing better to do, which lets most exchanges of blocking sends through at once.
func (n *Network) UseReserve() {
	if !n.unexamined || n.Flying() {
		return
	}
	n.unexamined = false
	for in, passed := n.placeless.Oldest(), 0; in != nil && passed < burst; {
		next := in.link.Newer()
		if !in.TryReserve() {
			passed++
		}
		in = next
	}
}

// TryReserve buffers the message, and reports whether it fits the reserve.
func (in *Incoming) TryReserve() bool {
	fits := !in.postponed && in.peer.network.reserved+in.size <= reserve
	if fits {
		in.Buffer()
	}
	return fits
}

// Insist asks for room for a message that is part of a cycle of waits.
func (n *Network) Insist(room diagnose.Room, certain bool) {
	n.transfers++
	demand := wire.Mix(uint64(n.loop.Rank()), n.transfers) &^ 1
	if certain {
		demand |= 1
	}
	n.insist(room, demand)
}

func (n *Network) insist(room diagnose.Room, demand uint64) {
	n.Peer(room.Rank).Notify(transport.Header{Kind: wire.Insist, Stream: room.Transfer, Shape: room.Limit, Call: uint32(room.Class), Count: demand}, nil)
}

// defers reports whether room for p's messages to objects can come without going beyond the
// budget: by the rank's own handlers, or from the ranks to which it must pass them on. Those
// get the demand instead, unless it has come round from there.
func (p *Peer) defers(demand uint64) bool {
	n := p.network
	if n.receiver.Serves() {
		return true
	}
	onward := n.receiver.Onward(p)
	if len(onward) == 0 || fifo.Holds(&n.passedOn, demand) {
		return false
	}
	n.passedOn.Add(demand)
	for _, room := range onward {
		n.insist(room, demand)
	}
	return true
}

// onInsist buffers the named message. For a short one it takes some more of its kind too,
// since the sender will be in the same cycle again at once.
func (p *Peer) onInsist(class wire.Class, id, limit, demand uint64) {
	n, account, in := p.network, &p.earning[class], p.incoming[id]
	if id == 0 && limit != account.Limit() || id != 0 && (in == nil || in.granted) { // room is on its way
		return
	}
	if class == wire.Handled && p.defers(demand) {
		return
	}
	needed := leastOverdraft
	if in != nil {
		needed = in.size
	}
	if n.held+needed > n.limit {
		p.Notify(transport.Header{Kind: wire.Full, Count: uint64(n.limit)}, nil)
		return
	}
	quota := max(account.Window(), leastOverdraft)
	if certain := demand&1 != 0; certain {
		quota = max(quota, min(n.held/8, mostOverdraft, (n.limit-n.held)/8))
	}
	if in != nil {
		next := in.link.Newer()
		in.Buffer()
		for quota -= needed; next != nil && quota > 0; {
			in, next = next, next.link.Newer()
			if in.peer == p && wire.ClassOf(in.header.Kind) == class && in.size <= quota {
				quota -= wire.Received.Cost(in.size)
				in.Buffer()
			}
		}
	}
	if quota > 0 && needed <= longestEager {
		p.grant(class, account.Overdraw(quota))
	}
}

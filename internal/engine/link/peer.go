package link

import (
	"math"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/credit"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// Peer is this rank's link with one rank, which may be itself.
type Peer struct {
	network *Network
	port    transport.Port
	shared  transport.SharedPort // nil unless port is one
	direct  transport.DirectPort // likewise
	rank    int
	self    bool
	remote  bool
	// refusesPulls says that it has failed to read a message from this rank's memory.
	refusesPulls bool
	// lands says that it has granted a direct transfer, and so is able to take them.
	lands bool
	// heard is when this rank last made sure that it had read all of the peer's frames.
	heard time.Duration

	// The frames that count, sent to the peer and taken from it, and likewise those of waves.
	sent, arrived, wavesSent, wavesArrived uint64
	spending                               [wire.Classes]credit.Sender
	earning                                [wire.Classes]credit.Receiver

	// queue holds what must leave in order and has lacked room. The bytes of transfers
	// go after it, the prepaid ones first.
	queue            fifo.Queue[queued]
	prepaid, granted fifo.Queue[*Outgoing]
	backlogged       bool
	outbox           int // its part of Network.outbox

	incoming map[uint64]*Incoming
	names    wire.Dictionary
	pace     pace
}

// queued is a whole frame, or else a message or its announcement.
type queued struct {
	header  transport.Header
	payload []byte
	out     *Outgoing
	// posted says that the payload is a copy in the outbox.
	posted bool
}

// find makes a rank's peer the latest, and first makes it if need be.
func (n *Network) find(rank int) {
	p := n.peers.Get(rank)
	if p == nil {
		p = &Peer{network: n, rank: rank, self: rank == n.loop.Rank()}
		p.open()
		n.connect(p)
		n.peers.Set(rank, p)
	}
	n.latest = p
}

func (p *Peer) open() {
	for class := range p.spending {
		p.spending[class], p.earning[class] = p.network.banks[class].Open()
		if p.self { // a send to oneself never waits
			p.spending[class].Receive(credit.Grant{Limit: math.MaxUint64, Window: math.MaxUint64})
		}
	}
}

func (n *Network) connect(p *Peer) {
	if p.self {
		p.port = &loopback{peer: p}
	} else if number, ok := slices.BinarySearch(n.neighbours, p.rank); ok {
		p.shared = n.local.SharedPort(number)
		p.port = p.shared
	} else if p.remote = true; n.remote != nil {
		p.port = n.remote.Port(p.rank)
		p.direct, _ = p.port.(transport.DirectPort)
	} else {
		p.port = closedPort{}
	}
}

// disconnect starts afresh with a peer whose transport ends with the Run, and drops what
// is under way. Only control frames are, unless the job has failed.
func (p *Peer) disconnect() {
	p.port, p.direct, p.lands, p.queue, p.names = closedPort{}, nil, false, fifo.Queue[queued]{}, wire.Dictionary{}
	for class := range p.earning {
		p.network.banks[class].Close(&p.earning[class])
	}
	p.open()
}

// Rank returns the peer's world rank.
func (p *Peer) Rank() int { return p.rank }

// Port returns the transport's end, for a caller that sends and takes its own frames. It
// asks MaySend before each, and reports it to Sent or Arrived.
func (p *Peer) Port() transport.Port { return p.port }

// Shared returns the port if the peer is another rank of this host, and otherwise nil.
func (p *Peer) Shared() transport.SharedPort { return p.shared }

// Self reports whether the peer is this rank.
func (p *Peer) Self() bool { return p.self }

// Names returns the texts that the peer has explained.
func (p *Peer) Names() *wire.Dictionary { return &p.names }

// MaySend reports whether a frame of the given cost would be in order, and under credit.
func (p *Peer) MaySend(class wire.Class, cost int) bool {
	return p.queue.Len() == 0 && p.spending[class].Allows(cost)
}

// Sent accounts for a frame of the given cost. Only a wave's costs nothing.
func (p *Peer) Sent(class wire.Class, cost int) {
	p.spending[class].Spend(cost)
	if cost > 0 {
		p.sent++
	} else {
		p.wavesSent++
	}
}

// Arrived counts a frame of the given cost that the caller has taken from the port itself.
func (p *Peer) Arrived(cost int) {
	if cost > 0 {
		p.arrived++
	} else {
		p.wavesArrived++
	}
}

// Free returns the credit of a message that is gone. No frame may be reserved.
func (p *Peer) Free(class wire.Class, cost int) {
	if p.earning[class].Release(cost) {
		p.renew(class)
	}
}

// Hold records that a copy of a message is kept, until Drop.
func (p *Peer) Hold(cost int) { p.network.held += cost }

// Drop is Free for a message that was held.
func (p *Peer) Drop(class wire.Class, cost int) {
	p.network.held -= cost
	p.Free(class, cost)
}

// Withhold is Hold for a second copy of a message, whose credit then needs a second Drop.
func (p *Peer) Withhold(class wire.Class, cost int) {
	p.Hold(cost)
	p.earning[class].Release(-cost)
}

// busyCost is the cost for which a window widens once its peer keeps it in use.
const busyCost = 16 << 10

func (p *Peer) renew(class wire.Class) {
	r := &p.earning[class]
	p.network.banks[class].Widen(r, min(r.Window()/2, busyCost))
	p.grant(class, r.Renew())
}

func (p *Peer) grant(class wire.Class, g credit.Grant) {
	if !p.self {
		p.Notify(transport.Header{Kind: wire.Credit, Call: uint32(class), Count: g.Limit, Shape: g.Window}, nil)
	}
}

// Short reports whether a message of the given size is one that credit is meant for.
func (p *Peer) Short(class wire.Class, bytes int) bool {
	return p.self || bytes <= longestEager && p.spending[class].Short(class.Cost(bytes))
}

// HasCredit reports whether credit covers a cost, after a look for more. It takes no frame
// but credit, so it is safe in the middle of any call.
func (p *Peer) HasCredit(class wire.Class, cost int) bool {
	for !p.spending[class].Allows(cost) {
		f := p.port.Peek()
		if f == nil || f.Kind != wire.Credit {
			return false
		}
		p.Take(f)
	}
	return true
}

// Covered is HasCredit without the look.
func (p *Peer) Covered(class wire.Class, cost int) bool { return p.spending[class].Allows(cost) }

// CreditRoom describes a wait for credit.
func (p *Peer) CreditRoom(class wire.Class) diagnose.Room {
	return diagnose.Room{Rank: p.rank, Class: class, Limit: p.spending[class].Limit()}
}

// Introduce sees to it that the peer can explain a hash in the frames that follow. It
// returns the edition of the peer's dictionary, until whose end that holds.
func (p *Peer) Introduce(text wire.Text) (edition uint32) {
	if p.names.Give(text.Hash) {
		p.Notify(transport.Header{Kind: wire.Name, Shape: text.Hash}, text.JSON)
	}
	return p.names.Edition()
}

// Notify sends a control frame without waiting. The payload must stay unchanged.
func (p *Peer) Notify(h transport.Header, payload []byte) {
	if wire.Counts(h.Kind) {
		p.sent++
	}
	if p.queue.Len() > 0 || !p.trySend(h, payload, false) {
		p.enqueue(queued{header: h, payload: payload})
	}
}

func (p *Peer) trySend(h transport.Header, payload []byte, more bool) bool {
	buffer, ok := p.port.Reserve(len(payload))
	if ok {
		copy(buffer, payload)
		p.port.Send(h, more)
	}
	return ok
}

func (p *Peer) enqueue(q queued) {
	p.queue.Push(q)
	p.markBacklogged()
}

func (p *Peer) markBacklogged() {
	if n := p.network; !p.backlogged {
		p.backlogged, n.backlogged = true, append(n.backlogged, p)
		n.loop.Remind()
		n.loop.Wake() // so that it listens for room too
	}
}

// Recalled reports whether f is a loan that the peer took back while this rank read it.
func (p *Peer) Recalled(f *transport.Frame) bool { return f.Lent && !p.shared.Intact() }

// Malformed ends the job: nothing that the peer sends can be trusted any more.
func (p *Peer) Malformed(what string) {
	loop := p.network.loop
	loop.FailJob(fault.New(fault.ErrPeerFailed, "Run", []int{p.rank},
		"rank %d sent rank %d a malformed frame: %s", p.rank, loop.Rank(), what))
}

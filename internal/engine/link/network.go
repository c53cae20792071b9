// Package link moves messages between one rank and its peers, over any transport.
//
// A short message is sent at once, under credit, so its receiver can always take it. Any
// other is announced, and its bytes follow once the receiver has a place for them: the
// receive that matches it, or a small reserve, or, to break a cycle of waits, whatever
// it takes. Announcements and short messages keep their order, and pass the bytes of
// long ones.
//
// All methods expect the rank's lock to be held.
package link

import (
	"context"
	"time"

	"github.com/tutti/tutti/internal/engine/credit"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/sparse"
	"github.com/tutti/tutti/internal/transport"
)

// What a rank holds for its peers, in bytes, unless a cycle of waits needs more.
var terms = [wire.Classes]credit.Terms{
	wire.Received: {Shared: 6 << 20, Spare: 8 << 20, Widest: 4 << 20},
	wire.Handled:  {Shared: 4 << 20, Spare: 4 << 20, Widest: 1 << 20},
}

const (
	// longestEager is the longest message that is sent unasked.
	longestEager = 1 << 20
	// reserve holds announced messages that an idle rank takes ahead of their receives.
	reserve = 8 << 20
	// outboxBudget holds the copies of messages to objects that have yet to leave.
	outboxBudget = 4 << 20
)

// Outcome is what became of a frame.
type Outcome uint8

// The outcomes.
const (
	// Left means that it stays in the transport for now.
	Left Outcome = iota
	Taken
	// Awaited is Taken for a frame that may end a wait. The frames behind it then stay
	// where the next call will read them without a copy.
	Awaited
)

// Receiver is given what is not the link layer's own.
type Receiver interface {
	// OnFrame acts on a frame or keeps a copy, unless it prefers to leave it. It sees to
	// the credit of a message, by Peer.Free or Peer.Hold.
	OnFrame(p *Peer, f *transport.Frame, effort progress.Effort) Outcome
	// OnAnnouncement takes charge of a transfer.
	OnAnnouncement(in *Incoming) Outcome
	// Serves reports whether handlers are working through the messages to objects, so that
	// room for more will come by itself.
	Serves() bool
	// Onward returns the room that the rank lacks to pass on p's broadcasts.
	Onward(p *Peer) []diagnose.Room
}

// Traffic is what a rank has sent on its program's behalf.
type Traffic struct{ Messages, Bytes int64 }

// Network is one rank's links. It outlasts a Run.
type Network struct {
	loop     *progress.Loop
	receiver Receiver
	errors   *wire.Errors
	ranks    int

	local      transport.Shared
	heap       *sharedheap.Heap
	neighbours []int               // world rank by number in local
	remote     transport.Transport // nil within one host

	peers      sparse.Table[Peer]
	latest     *Peer   // that was asked for
	backlogged []*Peer // with something to send
	nextSender int
	banks      [wire.Classes]credit.Bank

	// moves counts frames of payload, and news the others.
	moves, news uint64
	traffic     Traffic

	outbound
	inbound
	flights
	buffers pool.Bytes
}

// New returns the network of one of the given number of ranks. neighbours are the world
// ranks that share local, ascending.
func New(loop *progress.Loop, r Receiver, errors *wire.Errors, ranks int, local transport.Shared, neighbours []int) *Network {
	n := &Network{loop: loop, receiver: r, errors: errors, ranks: ranks, local: local, heap: local.Heap(), neighbours: neighbours, peers: sparse.Make[Peer](ranks)}
	for class := range n.banks {
		n.banks[class] = credit.NewBank(terms[class], ranks)
	}
	n.find(loop.Rank())
	return n
}

// Begin starts a Run, in which remote, unless nil, reaches the ranks of other hosts.
func (n *Network) Begin(remote transport.Transport) {
	n.remote, n.evacuated, n.pinned = remote, false, nil
	if pinned, ok := remote.(transport.Pinned); ok && pinned.OneThread() {
		n.pinned = pinned
	}
	for _, p := range n.peers.All() {
		n.connect(p)
	}
}

// End returns the Run's remote transport, for the caller to close.
func (n *Network) End() transport.Transport {
	remote := n.remote
	n.remote = nil
	n.dropFlights()
	for _, p := range n.peers.All() {
		if p.remote {
			p.disconnect()
		}
	}
	return remote
}

// OneThread reports whether only Run's thread can move frames between hosts.
func (n *Network) OneThread() bool { return n.pinned != nil }

// Peer returns the link with a world rank, which may be this one.
func (n *Network) Peer(rank int) *Peer {
	if n.latest.rank != rank {
		n.find(rank)
	}
	return n.latest
}

// Local returns what the ranks of this host share.
func (n *Network) Local() transport.Shared { return n.local }

// Heap returns the memory that they can read where it lies, or nil.
func (n *Network) Heap() *sharedheap.Heap { return n.heap }

// Errors returns the means to send and receive errors.
func (n *Network) Errors() *wire.Errors { return n.errors }

// Buffers returns the rank's scratch memory.
func (n *Network) Buffers() *pool.Bytes { return &n.buffers }

// Moves counts the frames of payload that have been sent or taken.
func (n *Network) Moves() uint64 { return n.moves }

// Moved records progress that a fast path has made.
func (n *Network) Moved() { n.moves++ }

// Traffic returns what has been counted.
func (n *Network) Traffic() Traffic { return n.traffic }

// Count adds to the traffic.
func (n *Network) Count(messages, bytes int) {
	n.traffic.Messages += int64(messages)
	n.traffic.Bytes += int64(bytes)
}

// Frames sums the frames that count, to and from the chosen ranks.
func (n *Network) Frames(chosen func(rank int) bool) (sent, arrived uint64) {
	for rank, p := range n.peers.All() {
		if chosen(rank) {
			sent, arrived = sent+p.sent, arrived+p.arrived
		}
	}
	return sent, arrived
}

// AllFrames is Frames with those of waves.
func (n *Network) AllFrames(chosen func(rank int) bool) (sent, arrived uint64) {
	for rank, p := range n.peers.All() {
		if chosen(rank) {
			sent, arrived = sent+p.sent+p.wavesSent, arrived+p.arrived+p.wavesArrived
		}
	}
	return sent, arrived
}

// Tell sends a notice to world ranks.
func (n *Network) Tell(ranks []int, h transport.Header, notice wire.Notice) {
	payload := wire.Encode(notice)
	for _, rank := range ranks {
		n.Peer(rank).Notify(h, payload)
	}
}

// Blocked reports whether anything waits for room in a transport.
func (n *Network) Blocked() bool { return len(n.backlogged) > 0 }

// Unsent reports whether peers may be waiting for frames that need this rank.
func (n *Network) Unsent() bool { return n.Blocked() || n.remote != nil && n.remote.Unsent() }

// Unfinished reports whether any message needs this rank in order to leave, or to arrive directly.
func (n *Network) Unfinished() bool { return n.Unsent() || n.Ungranted() || n.Flying() }

// lingerLimit bounds how long a call stays to see its last frames off.
const lingerLimit = 2 * time.Millisecond

// Linger lets MPI finish sending before the program takes the core, which on a rank
// bound to one core would keep the progress timer waiting.
func (n *Network) Linger() {
	if n.remote != nil {
		n.linger()
	}
}

func (n *Network) linger() {
	if n.remote.Unsent() {
		n.lingering.network, n.lingering.until = n, n.loop.Now()+lingerLimit
		n.loop.Await(context.Background(), &n.lingering)
	}
}

type lingering struct {
	network *Network
	until   time.Duration
}

func (l *lingering) Poll() bool {
	if remote := l.network.remote; remote != nil {
		_, _ = remote.Progress() // the next sweep gets the same
	}
	return l.Ready()
}

func (l *lingering) Ready() bool {
	n := l.network
	return n.remote == nil || !n.remote.Unsent() || n.loop.Now() >= l.until
}

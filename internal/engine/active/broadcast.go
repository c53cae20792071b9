package active

import (
	"context"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// A broadcast goes down a tree that is rooted at its origin. Each rank passes it on as it
// arrives, without waiting for its own handlers. Package inbox restores the origin's order.

// radix is the most children that a rank has.
const radix = 4

// tree is what a rank has sent to an object, as far as order depends on it.
type tree struct {
	broadcasts uint32
	// direct holds the other ranks that have been sent a message since the latest broadcast.
	direct map[*link.Peer]struct{}
	latest *link.Peer // of those
}

// hasTree reports whether any rank is more than one step from the origin.
func (o *Object) hasTree() bool { return o.team.Size() > radix+1 }

// noteDirect records a message to p, and returns how many broadcasts it must follow.
func (o *Object) noteDirect(p *link.Peer) uint64 {
	if p.Rank() == o.scheduler.rank {
		return 0
	}
	if p != o.latest {
		if o.direct == nil {
			o.direct = map[*link.Peer]struct{}{}
		}
		o.direct[p], o.latest = struct{}{}, p
	}
	return uint64(o.broadcasts)
}

// children returns the ranks to which this one passes an origin's broadcasts.
func (o *Object) children(origin int) (peers []*link.Peer) {
	s, size := o.scheduler, o.team.Size()
	root, _ := o.team.Position(origin)
	own, _ := o.team.Position(s.rank)
	first := (own-root+size)%size*radix + 1
	for child := first; child < min(first+radix, size); child++ {
		peers = append(peers, s.network.Peer(o.team.Members()[(root+child)%size]))
	}
	return peers
}

// Broadcast is Send to every rank of the group.
func (o *Object) Broadcast(ctx context.Context, call string, method, size int, fill func([]byte)) error {
	if !o.hasTree() {
		return o.Send(ctx, call, []int{0, 1, 2, 3, radix}[:o.team.Size()], method, size, fill)
	}
	s, message := o.scheduler, make([]byte, size, size+64)
	fill(message)
	s.loop.Lock()
	defer s.loop.Unlock()
	if s.loop.Tracing() {
		defer s.loop.Trace("call", call, o.name, time.Now())
	}
	self, children := s.network.Peer(s.rank), o.children(s.rank)
	ep, err := o.enterWithRoom(ctx, call, size+4*(len(o.direct)+1), append(children, self)...)
	if err != nil {
		return err
	}
	o.broadcasts++
	var fenced []int
	for p := range o.direct {
		fenced = append(fenced, p.Rank())
		p.PostBytes(transport.Header{Kind: wire.Active | wire.Fence, Stream: o.id, Count: uint64(o.broadcasts)}, nil)
	}
	o.direct, o.latest = nil, nil

	h := transport.Header{Kind: ep.account(self), Stream: o.id, Shape: ep.id, Call: uint32(method)}
	s.network.Count(1+len(children), size*(1+len(children)))
	self.PostBytes(h, message)
	h.Count, message = inbox.Relay(s.rank, o.broadcasts), wire.AppendFenced(message, fenced)
	for _, p := range children {
		h.Kind = ep.account(p) | wire.Relayed
		p.PostBytes(h, message)
	}
	for _, p := range children {
		if p.OutboxFull(radix * len(message)) {
			return fault.AsError(o.awaitRoom(ctx, &roomWait{call: call, peer: p, size: radix * len(message), posted: true}))
		}
	}
	return nil
}

type relayKey struct {
	origin int
	object uint64
}

// relay is a broadcast that this rank has yet to pass on. It keeps its epoch open, and
// holds credit of the parent's, so that a slow child slows the origin.
type relay struct {
	header   transport.Header
	epoch    *Epoch
	parent   *link.Peer
	children []*link.Peer // that have yet to get it
	message  []byte       // nil until it is whole
}

// beginRelay returns the relay of a message that has been announced or has come, or nil if
// this rank is a leaf.
func (s *Scheduler) beginRelay(parent *link.Peer, h *transport.Header) *relay {
	o, origin := s.object(h.Stream), (&inbox.Envelope{Header: *h}).Origin()
	if origin >= s.ranks || !o.team.Has(origin) {
		parent.Malformed("a broadcast from outside its group")
		return nil
	}
	children := o.children(origin)
	if children == nil {
		return nil
	}
	r, key := &relay{header: *h, epoch: s.epoch(h.Shape), parent: parent, children: children}, relayKey{origin, o.id}
	r.epoch.node.Begin()
	if s.relays[key] == nil {
		if s.relays == nil {
			s.relays = map[relayKey]*fifo.Queue[*relay]{}
		}
		s.relays[key] = new(fifo.Queue[*relay])
	}
	s.relays[key].Push(r)
	s.loop.Remind()
	return r
}

func (r *relay) fill(message []byte) {
	r.message = append([]byte{}, message...)
	r.parent.Withhold(wire.Handled, wire.Handled.Cost(len(message)))
}

// pass sends what it can, also in an epoch that has failed: later messages wait for this one.
func (r *relay) pass() (done bool) {
	if r.message == nil {
		return false
	}
	for h := r.header; len(r.children) > 0; r.children = r.children[1:] {
		p := r.children[0]
		if lacksCredit(p, len(r.message)) || p.OutboxFull(radix*len(r.message)) {
			return false
		}
		h.Kind = r.epoch.account(p) | wire.Relayed
		if r.epoch.failure != nil {
			r.epoch.inform(p.Rank())
		}
		p.PostBytes(h, r.message)
	}
	r.parent.Drop(wire.Handled, wire.Handled.Cost(len(r.message)))
	r.epoch.end()
	return true
}

// Relaying reports whether any broadcast has yet to be passed on. The lock is held.
func (s *Scheduler) Relaying() bool { return len(s.relays) > 0 }

// Relay passes on the broadcasts for which there is room. The lock is held.
func (s *Scheduler) Relay() {
	for key, line := range s.relays {
		for line.Len() > 0 && (*line.Front()).pass() {
			line.Pop()
		}
		if line.Len() == 0 {
			delete(s.relays, key)
		}
	}
}

// relaying is the scheduler as the subject of the relays that wait for credit.
type relaying Scheduler

func (s *relaying) Describe() diagnose.Wait {
	w := diagnose.Wait{Call: "objgroup.Broadcast", Passive: true}
	for _, line := range s.relays {
		if r := *line.Front(); r.message != nil && lacksCredit(r.children[0], len(r.message)) {
			w.Rooms = append(w.Rooms, r.children[0].CreditRoom(wire.Handled))
		}
	}
	slices.SortFunc(w.Rooms, func(a, b diagnose.Room) int { return a.Rank - b.Rank })
	return w
}

func (s *relaying) Abandon(err *fault.Error) { s.loop.FailJob(err) }

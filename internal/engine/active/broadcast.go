package active

import (
	"context"

	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/wire"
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
	if !o.hasTree() || p.Rank() == o.scheduler.rank {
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
	if ob := s.loop.Observer(); ob != nil {
		ob.Enter(call, o.name, size)
		defer ob.Leave()
	}
	if o.mixed {
		if err := o.checkRecipients(ctx, call, method, func(int) bool { return true }); err != nil {
			return err
		}
	}
	self, children := s.network.Peer(s.rank), o.children(s.rank)
	ep, err := o.enterWithRoom(ctx, call, size+4*(len(o.direct)+1), append(children, self)...)
	if err != nil {
		return err
	}
	o.postToTree(ep, children, method, message)
	for _, p := range children {
		if !p.OutboxFull(radix * len(message)) {
			continue
		}
		if err := o.awaitRoom(ctx, &roomWait{call: call, peer: p, size: radix * len(message), posted: true}); err != nil {
			return err
		}
	}
	return nil
}

func (o *Object) postToTree(ep *Epoch, children []*link.Peer, method int, message []byte) {
	s, size := o.scheduler, len(message)
	self := s.network.Peer(s.rank)
	if ob := s.loop.Observer(); ob != nil {
		ob.Broadcast(o.team.Members(), o.id, size)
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
}

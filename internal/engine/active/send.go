package active

import (
	"cmp"
	"context"
	"slices"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Send has fill write a message of the given size, and queues it for a method of the
// objects of the ranks. It does not wait for their handlers, but may for room.
func (o *Object) Send(ctx context.Context, call string, ranks []int, method, size int, fill func([]byte)) error {
	s, long := o.scheduler, longCopy(size, fill) // which all the ranks share
	s.loop.Lock()
	defer s.loop.Unlock()
	err := o.send(ctx, call, ranks, method, size, fill, long)
	long.Release()
	return fault.AsError(err)
}

func (o *Object) send(ctx context.Context, call string, ranks []int, method, size int, fill func([]byte), long *pool.Long) *fault.Error {
	s, members := o.scheduler, o.team.Members()
	if ob := s.loop.Observer(); ob != nil {
		ob.Enter(call, o.name, size)
		defer ob.Leave()
	}
	for _, rank := range ranks {
		if (rank < 0 || rank >= len(members)) && rank != p2p.NoRank {
			return o.outOfRange(call, rank)
		}
	}
	if o.mixed {
		if err := o.checkRecipients(ctx, call, method, func(rank int) bool { return slices.Contains(ranks, rank) }); err != nil {
			return err
		}
	}
	for _, rank := range ranks {
		if rank == p2p.NoRank {
			continue
		}
		p := s.network.Peer(members[rank])
		ep, err := o.enter(ctx, call)
		if err == nil && (lacksCredit(p, size) || p.Rank() == s.rank) {
			ep, err = o.enterWithRoom(ctx, call, size, p)
		}
		if err != nil {
			return err
		}
		o.post(ep, p, method, size, fill, long)
		if p.OutboxFull(size) {
			if err := o.awaitRoom(ctx, &roomWait{call: call, peer: p, size: size, posted: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

// longCopy returns a message that is too long to be written under the lock, and otherwise nil.
func longCopy(size int, fill func([]byte)) (long *pool.Long) {
	if size > transport.MaxPayload {
		long = pool.GetLong(size)
		fill(long.Bytes)
	}
	return long
}

func (o *Object) post(ep *Epoch, p *link.Peer, method, size int, fill func([]byte), long *pool.Long) {
	kind, follows := ep.account(p), o.noteDirect(p)
	o.scheduler.network.Count(1, size)
	if long != nil {
		p.PostLong(transport.Header{Kind: kind, Stream: o.id, Shape: ep.id, Count: follows, Call: uint32(method)}, long)
	} else {
		p.Post(transport.Header{Kind: kind, Stream: o.id, Shape: ep.id, Count: follows, Call: uint32(method)}, size, fill)
	}
	o.observeSend(p.Rank(), size)
}

// lacksCredit reports whether a message of the given size must wait before it is posted. A
// long one need not: it is announced.
func lacksCredit(p *link.Peer, size int) bool {
	return !p.Covered(wire.Handled, wire.Handled.Cost(size)) && p.Short(wire.Handled, size)
}

// enterWithRoom is enter, once all the peers may be sent a message of the given size.
func (o *Object) enterWithRoom(ctx context.Context, call string, size int, peers ...*link.Peer) (*Epoch, *fault.Error) {
	for {
		ep, err := o.enter(ctx, call)
		var short *link.Peer
		for _, p := range peers {
			if err = cmp.Or(err, p.Overfull(call, size)); lacksCredit(p, size) {
				short = p
			}
		}
		if err != nil || short == nil {
			return ep, err
		}
		if err := o.awaitRoom(ctx, &roomWait{call: call, peer: short, size: size}); err != nil {
			return nil, err
		}
	}
}

// roomWait is a wait for credit for a message or, once that is posted, for it to leave.
type roomWait struct {
	object *Object
	call   string
	peer   *link.Peer
	size   int
	posted bool
	// epoch, unless nil, ends the wait by failing.
	epoch *Epoch
	entry progress.Entry
	err   *fault.Error
}

func (o *Object) awaitRoom(ctx context.Context, w *roomWait) *fault.Error {
	s := o.scheduler
	w.object = o
	s.starving++
	defer func() { s.starving-- }()
	s.loop.Wait(ctx, w, &w.entry)
	return w.err
}

func (w *roomWait) Ready() bool {
	return w.err != nil || w.epoch != nil && w.epoch.failure != nil || w.posted && !w.peer.OutboxFull(w.size) || !w.posted && !lacksCredit(w.peer, w.size)
}

func (w *roomWait) Poll() bool {
	w.object.scheduler.loop.Sweep(progress.Lazy)
	return w.Ready()
}

func (w *roomWait) Abandon(err *fault.Error) { w.err = err }

func (s *Scheduler) postedRooms(p *link.Peer) []diagnose.Room {
	return slices.DeleteFunc(s.network.PostedRooms(), func(r diagnose.Room) bool { return r.Rank != p.Rank() })
}

func (w *roomWait) Describe() diagnose.Wait {
	about, rank := diagnose.Wait{Call: w.call, Comm: w.object.channel.Comm().Describe()}, w.peer.Rank()
	if !w.posted {
		about.Rooms = []diagnose.Room{w.peer.CreditRoom(wire.Handled)}
		return about
	}
	about.Rooms = w.object.scheduler.postedRooms(w.peer)
	if len(about.Rooms) == 0 {
		about.Others = []int{rank}
	}
	return about
}

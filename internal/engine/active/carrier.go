package active

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
)

// A carrier is an object that runs a protocol of its own, as a collection does. It could not
// recover from a lost message, so its messages are sent and handled also under an epoch that has
// failed. Posting never waits, so it can post under its own lock. The methods in this file take
// the rank's.

// Admit returns the epoch of a program's call, if that may go ahead.
func (o *Object) Admit(ctx context.Context, call string) (*Epoch, error) {
	o.scheduler.loop.Lock()
	ep, err := o.enter(ctx, call)
	o.scheduler.loop.Unlock()
	return ep, fault.AsError(err)
}

// EpochOf returns the epoch of a handler's context. It needs no lock.
func (o *Object) EpochOf(ctx context.Context) *Epoch { return o.scheduler.epochOf(ctx) }

// carrying returns the epoch that counts a message of ep's: the outermost, if this rank has left ep.
func (ep *Epoch) carrying() *Epoch {
	if ep.ended {
		return ep.scheduler.root
	}
	return ep
}

// Carry posts a message, which fill writes unless it is given whole. It reports whether the
// sender should wait for room before it sends the rank more.
func (o *Object) Carry(ep *Epoch, rank, method, size int, fill func([]byte), whole []byte) (crowded bool) {
	s := o.scheduler
	var long *pool.Long
	if whole == nil {
		long = longCopy(size, fill)
	} else {
		long = pool.Foreign(whole)
	}
	s.loop.Lock()
	if p := s.network.Peer(o.team.Members()[rank]); s.loop.Usable() {
		if err := p.Overfull("collection.Send", size); err != nil {
			ep.fail(err, false)
		}
		o.post(ep.carrying(), p, method, size, fill, long)
		crowded = lacksCredit(p, size) || p.OutboxFull(size)
	}
	long.Release()
	s.loop.Unlock()
	return crowded
}

// CarryToAll is Carry to every rank. It returns those that it has posted to.
func (o *Object) CarryToAll(ep *Epoch, method int, message []byte) (ranks []int) {
	s := o.scheduler
	if !o.hasTree() {
		for rank := range o.team.Size() {
			o.Carry(ep, rank, method, len(message), nil, message)
			ranks = append(ranks, rank)
		}
		return ranks
	}
	s.loop.Lock()
	defer s.loop.Unlock()
	children := o.children(s.rank)
	if s.loop.Usable() {
		o.postToTree(ep.carrying(), children, method, message)
	}
	for _, p := range children {
		rank, _ := o.team.Position(p.Rank())
		ranks = append(ranks, rank)
	}
	return ranks
}

// AwaitRoom waits, as Send does, until a rank can be sent a message of the given size.
func (o *Object) AwaitRoom(ctx context.Context, call string, rank, size int) error {
	s := o.scheduler
	s.loop.Lock()
	defer s.loop.Unlock()
	p := s.network.Peer(o.team.Members()[rank])
	for _, w := range [...]roomWait{{size: size}, {size: size, posted: true}} {
		if w.call, w.peer = call, p; !w.Ready() {
			if err := o.awaitRoom(ctx, new(w)); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckBacklog refuses a call if the bytes that a carrier holds back would take the rank past its limit.
func (o *Object) CheckBacklog(call string, bytes int) error {
	s := o.scheduler
	s.loop.Lock()
	defer s.loop.Unlock()
	if limit := s.network.Limit(); s.network.Held()+bytes > limit {
		return fault.Full(call, s.rank, limit)
	}
	return nil
}

// Abandon frees, on this rank alone, an object that all ranks have failed to complete.
func (o *Object) Abandon() { o.retire() }

// Context returns that of the epoch's handlers. The caller is one, or keeps the epoch open.
func (ep *Epoch) Context() context.Context {
	ep.scheduler.loop.Lock()
	defer ep.scheduler.loop.Unlock()
	return ep.scope()
}

// Failed reports whether the epoch has. It needs no lock.
func (ep *Epoch) Failed() bool { return ep.failed.Load() }

// Fail fails the epoch. An error without a call gets the epoch's.
func (ep *Epoch) Fail(err *fault.Error) {
	ep.scheduler.loop.Lock()
	defer ep.scheduler.loop.Unlock()
	ep.fail(err, false)
}

// FailJob is for a carrier that has lost data.
func (o *Object) FailJob(err *fault.Error) { o.scheduler.root.Fail(err) }

// Hold adds to the bytes that the rank keeps for later. The epoch fails if that passes the limit.
func (ep *Epoch) Hold(bytes int) {
	s := ep.scheduler
	s.loop.Lock()
	defer s.loop.Unlock()
	if s.network.Peer(s.rank).Hold(bytes); bytes > 0 && s.network.Held() > s.network.Limit() {
		ep.fail(fault.Full("collection.Send", s.rank, s.network.Limit()), false)
	}
}

// Keep holds the epoch open until Release, for work that only a message can set going.
func (ep *Epoch) Keep() {
	ep.scheduler.loop.Lock()
	defer ep.scheduler.loop.Unlock()
	ep.node.Begin()
	ep.kept++
}

// Release undoes Keep.
func (ep *Epoch) Release() {
	ep.scheduler.loop.Lock()
	defer ep.scheduler.loop.Unlock()
	ep.kept--
	ep.end()
}

// Parking is kept work that depends on something which the program may never do.
type Parking struct {
	epoch *Epoch
	team  *team.Team // of the ranks that could do it
	// unmet, unless nil, is the error of an epoch of them all that has nothing else left.
	unmet func() *fault.Error
	drop  progress.Handler
}

// Park is Keep until Leave. If the epoch fails first, it has drop run like a handler, which must
// Leave unless that has happened meanwhile. unmet is called under the rank's lock.
func (o *Object) Park(ep *Epoch, unmet func() *fault.Error, drop progress.Handler) *Parking {
	ep.Keep()
	s, p := ep.scheduler, &Parking{ep, o.team, unmet, drop}
	s.loop.Lock()
	defer s.loop.Unlock()
	if s.parked == nil {
		s.parked = map[*Parking]struct{}{}
	}
	if s.parked[p] = struct{}{}; ep.failure != nil {
		p.evict()
	}
	return p
}

// Defer has work run like a handler when the rank is next idle, and before the epoch ends. It
// must be comparable.
func (ep *Epoch) Defer(work progress.Handler) {
	ep.scheduler.loop.Lock()
	defer ep.scheduler.loop.Unlock()
	ep.carrying().deferWork(work)
}

func (p *Parking) evict() { p.epoch.carrying().deferWork(p.drop) }

// Leave undoes Park.
func (p *Parking) Leave() {
	s := p.epoch.scheduler
	s.loop.Lock()
	delete(s.parked, p)
	s.loop.Unlock()
	p.epoch.Release()
}

func (ep *Epoch) evictParked() {
	for p := range ep.scheduler.parked {
		if p.epoch == ep {
			p.evict()
		}
	}
}

// unmet returns the error of some parked work of an epoch, or of any if that is nil.
func (s *Scheduler) unmet(ep *Epoch) *fault.Error {
	for p := range s.parked {
		if p.unmet != nil && (ep == nil || p.epoch == ep && ep.encloses(p.team)) {
			return p.unmet()
		}
	}
	return nil
}

// Unmet describes some work that the rank has parked, or is "". The lock is held.
func (s *Scheduler) Unmet() string {
	if err := s.unmet(nil); err != nil {
		return err.Detail
	}
	return ""
}

// carries reports whether a message is a carrier's.
func (s *Scheduler) carries(m *inbox.Message) bool {
	o := s.object(m.Stream)
	return o != nil && o.carrier
}

// unlikeCarriers returns the error of ranks whose methods differ: a carrier's messages may go to any.
func (o *Object) unlikeCarriers(call string, all []catalogue) error {
	members := o.team.Members()
	for i, other := range all {
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(all[0])), slices.Sorted(maps.Keys(other))) {
			a, inFirst := all[0][name]
			if b, inOther := other[name]; a != b || inFirst != inOther {
				ranks := []int{members[0], members[i]}
				return fault.New(fault.ErrMismatch, call, ranks, "%s disagree on %s of collection %q: rank %d has %s, rank %d has %s",
					fault.Ranks(ranks), name, o.name, ranks[0], cmp.Or(a.Against(b), "none"), ranks[1], cmp.Or(b.Against(a), "none"))
			}
		}
	}
	return nil
}

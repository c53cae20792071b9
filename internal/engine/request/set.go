package request

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
)

// Set holds the requests of one Run.
type Set struct {
	loop      *progress.Loop
	network   *link.Network
	post      *p2p.Post
	held      held.Set
	claimants held.Claimants

	// uncollected have not ended, or have an error that no Wait has returned.
	uncollected fifo.List[Request]
	kept        int // their number
	spare       pool.Records[transfer]
	follower    *follower // of the latest transfer's context
	transfers   int       // under way
	lifetimes   int       // that have not ended
	ends        uint64
	waking      int // goroutines that have yet to notice the end of a request

	// A program that selects on a request's channel is outside the library, so one
	// goroutine waits in its place for all the watched transfers.
	watched  map[*transfer]struct{}
	watching bool
}

// NewSet returns an empty set.
func NewSet(loop *progress.Loop, network *link.Network, post *p2p.Post) *Set {
	return &Set{loop: loop, network: network, post: post}
}

// Len returns how many requests the set keeps. The lock is held.
func (s *Set) Len() int { return s.kept }

// Transferring reports whether any transfer is under way. The lock is held.
func (s *Set) Transferring() bool { return s.transfers > 0 }

// Waking reports whether a goroutine is about to return from Wait. The lock is held.
func (s *Set) Waking() bool { return s.waking > 0 }

// MayUse reports whether a transfer may yet read or write an allocation. The lock is held.
func (s *Set) MayUse(allocation []byte) bool {
	for r := range s.all {
		if r.transfer != nil && r.transfer.MayUse(allocation) || r.held.MayLieIn(allocation) {
			return true
		}
	}
	return false
}

// all yields the uncollected requests, oldest first.
func (s *Set) all(yield func(*Request) bool) {
	for r := s.uncollected.Oldest(); r != nil; r = r.link.Newer() {
		if !yield(r) {
			return
		}
	}
}

func (s *Set) keep(r *Request) {
	if !r.kept && s.loop.Live() {
		r.kept, s.kept = true, s.kept+1
		s.uncollected.Push(r, &r.link)
	}
}

func (s *Set) forget(r *Request) {
	if r.kept {
		r.kept, s.kept = false, s.kept-1
		s.uncollected.Remove(&r.link)
	}
}

// Start begins a transfer. It takes the lock.
func (s *Set) Start(ctx context.Context, c *comm.Comm, t *p2p.Transfer) *Request {
	s.loop.Enter()
	defer s.loop.Unlock()
	if ob := s.loop.Observer(); ob != nil {
		ob.EnterRequest(t.Call, c.Name(), t.Bytes())
		defer ob.LeaveRequest()
	}
	if held.StandsIn { // Hold replaces its buffers
		t = new(*t)
	}
	x, buffers := s.spare.Get(), s.held.Hold(&s.claimants, &t.Dst, &t.Src, t.Type)
	if err := s.post.Start(ctx, c, t, &x.Operation); err != nil {
		buffers.Return(0)
		return s.refuse(err)
	}
	r := &Request{set: s, transfer: x, held: buffers} // only now, when a short message has left
	x.request, x.ctx = r, ctx
	s.transfers++
	if x.Notify(x); !r.ended() {
		s.keep(r)
	}
	if !x.Ready() {
		s.loop.Remind()
		r.under = s.hold(ctx)
		s.follow(x)
	}
	return r
}

// refuse returns the request of a transfer that could not begin.
func (s *Set) refuse(err error) *Request {
	s.loop.Observer().EndRequest(s.loop.Observer().Current())
	return (&Request{set: s}).end(err)
}

// Go runs, on a goroutine of its own, the function that bind returns for a copy of c. It
// takes the lock, under which it calls bind.
func (s *Set) Go(ctx context.Context, c *comm.Comm, bind func(own *comm.Comm) func(context.Context) error) *Request {
	const call = "Go"
	s.loop.Lock()
	defer s.loop.Unlock()
	if ob := s.loop.Observer(); ob != nil {
		defer ob.End(ob.Begin(call, c.Name(), 0))
	}
	r := &Request{set: s}
	s.keep(r)
	if ctx == nil {
		return r.end(fault.Refused(call, s.loop.Rank(), fault.ErrNilContext))
	}
	if err := cmp.Or(c.Unusable(call), s.loop.MayWait(ctx, call)); err != nil {
		return r.end(err)
	}
	own := c.Copy()
	r.function = s.newLifetime(ctx)
	f, ctx := bind(own), s.loop.Background(r.function)
	s.loop.Go(func() error {
		growStack(0)
		return f(ctx)
	}, func(err error, returned bool) {
		if err != nil {
			s.spread(own, err, returned)
		}
		own.Close()
		r.end(err)
	})
	return r
}

// spread takes a background function's error to its communicator, and its panic to the
// whole job.
func (s *Set) spread(own *comm.Comm, err error, returned bool) {
	rank := s.loop.Rank()
	failure := fault.New(fault.ErrPeerFailed, "Go", []int{rank}, "a background function failed on rank %d", rank).Because(err)
	if !returned {
		s.loop.FailJob(failure)
		return
	}
	own.Fail(failure, own.Calls()+1)
	own.Reported()
	s.network.CatchUp(progress.Unattended) // a program whose calls all fail at once never waits, and notices would pile up
}

// growStack gives a new goroutine room for a collective. Growing later, with many
// frames to move and more than once, takes longer than a short collective does.
//
//go:noinline
func growStack(i uint8) byte {
	var room [6 << 10]byte
	return room[i]
}

// watch sees to it that a goroutine waits for r's transfer, if it has one.
func (s *Set) watch(r *Request, confidence progress.Confidence) {
	x := r.transfer
	if x == nil || r.ended() {
		return
	}
	if !x.Entry().Listed() || confidence == progress.Always {
		s.loop.List(x.ctx, x.Entry(), &x.Operation, confidence)
	}
	if s.watched == nil {
		s.watched = map[*transfer]struct{}{}
	}
	s.watched[x] = struct{}{}
	if !s.watching {
		s.watching = true
		go s.runWatcher()
	}
}

// runWatcher is called without the lock.
func (s *Set) runWatcher() {
	s.loop.Lock()
	defer s.loop.Unlock()
	if !s.loop.Await(context.Background(), progress.Condition(func() bool { return len(s.watched) == 0 })) {
		for x := range s.watched {
			x.Abandon(s.loop.Interruption(x.ctx, x.Describe()))
		}
	}
	s.watching = false
	s.network.Settle() // the timer does not serve a job that has failed
}

// Pending returns a condition that holds once all requests have ended that have not yet, or
// nil if there are none. It has all of them watched, so that those that cannot end find
// out together. The lock is held.
func (s *Set) Pending() progress.Condition {
	var pending []*Request
	for r := range s.all {
		if !r.ended() {
			s.watch(r, progress.Always)
			pending = append(pending, r)
		}
	}
	if pending == nil {
		return nil
	}
	return func() bool {
		for len(pending) > 0 && pending[0].ended() {
			pending = pending[1:]
		}
		return len(pending) == 0
	}
}

// Collect waits for all requests and returns the errors that nobody has collected. It
// takes the lock.
func (s *Set) Collect() error {
	var errs []error
	for {
		s.loop.Lock()
		s.Pending()
		left := slices.Collect(s.all)
		s.loop.Unlock()
		if len(left) == 0 {
			return errors.Join(errs...)
		}
		for _, r := range left {
			errs = append(errs, s.collect(r))
		}
	}
}

// collect takes the lock.
func (s *Set) collect(r *Request) error {
	err := r.Wait()
	s.loop.Lock()
	defer s.loop.Unlock()
	if r.cancelled || r.continued {
		return nil
	}
	return err
}

// End waits for the watcher to leave, once the loop has ended. The lock is held.
func (s *Set) End() {
	s.loop.Outlast(progress.Condition(func() bool { return !s.watching }))
	s.replaceFollower(nil)
	s.held.Wait()
	s.claimants.End()
}

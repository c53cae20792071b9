package request

import (
	"context"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fifo"
)

// follower ends transfers when their context does. Following one takes several times as long as a
// short message, so transfers in a row share a follower, and the latest stays for the next.
type follower struct {
	done      <-chan struct{}
	stop      func() bool
	transfers fifo.List[transfer]
}

func (s *Set) follow(x *transfer) {
	done := x.ctx.Done()
	if done == nil {
		return
	}
	if s.follower == nil || s.follower.done != done {
		f := &follower{done: done}
		f.stop = context.AfterFunc(x.ctx, func() { s.endAll(f) })
		s.replaceFollower(f)
	}
	x.follower = s.follower
	x.follower.transfers.Push(x, &x.link)
}

func (s *Set) unfollow(x *transfer) {
	if f := x.follower; f != nil {
		x.follower = nil
		f.transfers.Remove(&x.link)
		s.stopIfUnused(f)
	}
}

func (s *Set) replaceFollower(f *follower) {
	f, s.follower = s.follower, f
	if f != nil {
		s.stopIfUnused(f)
	}
}

func (s *Set) stopIfUnused(f *follower) {
	if f != s.follower && f.transfers.Oldest() == nil {
		f.stop()
	}
}

// endAll takes the lock. It abandons all before it waits for any to let go of its memory.
func (s *Set) endAll(f *follower) {
	s.loop.Lock()
	defer s.loop.Unlock()
	if s.follower == f {
		s.follower = nil
	}
	if f.transfers.Oldest() == nil {
		return
	}
	if s.loop.Live() {
		s.loop.Sweep(progress.Unattended) // what has come already is not given up
	}
	for x := f.transfers.Oldest(); x != nil; x = f.transfers.Oldest() {
		s.unfollow(x)
		s.interrupt(x.request)
	}
	s.network.Settle()
}

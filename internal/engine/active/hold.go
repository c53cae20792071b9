package active

import (
	"context"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// Hold keeps the epoch of ctx open until the first call of release. It returns nil for a
// context that comes from no rank. Both take the lock.
func Hold(ctx context.Context) (release func(error)) {
	const call = "Hold"
	ep, ok := progress.InnermostEpoch(ctx).(*Epoch)
	if !ok {
		return nil
	}
	s, released := ep.scheduler, false
	s.loop.Lock()
	defer s.loop.Unlock()
	late := ep.ended || s.epochs[ep.id] != ep
	if late && ep.failure == nil { // the work that it was for would be lost in silence
		s.root.fail(fault.New(fault.ErrClosed, call, []int{s.rank}, "the context's epoch has ended on rank %d", s.rank), false)
	}
	if late {
		return func(error) {}
	}
	ep.node.Begin()
	s.holds++
	return func(err error) {
		s.loop.Lock()
		defer s.loop.Unlock()
		if released || s.unusable(call) != nil {
			return
		}
		released = true
		if err != nil {
			ep.fail(fault.New(fault.ErrPeerFailed, "", []int{s.rank}, "work that held the epoch open failed on rank %d", s.rank).Because(err), false)
		}
		s.holds--
		ep.end()
	}
}

// Held reports whether some goroutine holds an epoch open. The lock is held.
func (s *Scheduler) Held() bool { return s.holds > 0 }

package request

import (
	"context"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/fault"
)

// Sequel is the rest of a transfer, given how that has ended. It returns the request's error.
type Sequel func(p2p.Status, error) error

// StartWith is Start for a request that ends only when a sequel has, which runs on a goroutine
// of its own. It takes the lock.
func (s *Set) StartWith(ctx context.Context, c *comm.Comm, t *p2p.Transfer, sequel Sequel) *Request {
	first := s.Start(s.loop.Background(ctx), c, t)
	s.loop.Lock()
	defer s.loop.Unlock()
	r := &Request{set: s, first: first}
	first.continued = true
	s.keep(r)
	usable := t.Usable
	s.loop.Go(func() error {
		if usable != nil {
			s.release(first, usable)
		}
		err := first.Wait()
		return sequel(first.Status(), err)
	}, func(err error, returned bool) {
		if rank := s.loop.Rank(); !returned {
			s.loop.FailJob(fault.New(fault.ErrPeerFailed, t.Call, []int{rank}, "a transfer failed on rank %d", rank).Because(err))
		}
		r.end(err)
	})
	return r
}

// release is p2p.Operation.Release for a request that may have ended. It takes the lock.
func (s *Set) release(r *Request, usable func() bool) {
	s.loop.Lock()
	defer s.loop.Unlock()
	if x := r.transfer; !r.ended() {
		x.users++
		x.Release(x.ctx, usable)
		x.users--
	}
}

// Refuse returns the request of a transfer that could not begin. It takes the lock.
func (s *Set) Refuse(err error) *Request {
	s.loop.Lock()
	defer s.loop.Unlock()
	return (&Request{set: s}).end(err)
}

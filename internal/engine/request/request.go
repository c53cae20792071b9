// Package request keeps a Run's background functions and non-blocking transfers.
// Exported methods of a Request take the rank's lock; those of a Set say if they do.
package request

import (
	"context"
	"sync/atomic"

	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// Request is a background function or a non-blocking transfer.
type Request struct {
	set  *Set
	held held.Buffers
	// transfer is nil for a background function, and for a transfer that never began.
	transfer *transfer
	// watched spares all but the first call of Done the lock.
	watched atomic.Bool

	joiners int // goroutines that wait for its background function
	ended   bool
	done    chan struct{}
	err     error
}

// transfer is ended by whichever goroutine completes it.
type transfer struct {
	p2p.Operation
	request *Request
	ctx     context.Context
	stop    func() bool // stops following ctx
}

// Failed returns a request that has ended with an error, and belongs to no Run.
func Failed(err error) *Request {
	r := &Request{ended: true, done: make(chan struct{}), err: err}
	close(r.done)
	r.watched.Store(true)
	return r
}

// end keeps a failed request in its set until its error is collected.
func (r *Request) end(err error) *Request {
	r.ended, r.err = true, err
	r.set.waking += r.joiners
	if err == nil {
		delete(r.set.uncollected, r)
	}
	r.held.Offer(r.received(), r.done)
	return r
}

// received returns how many elements of dst an ended request has filled.
func (r *Request) received() int {
	if r.transfer == nil || r.err != nil {
		return 0
	}
	return r.transfer.Status().Count
}

// Finished implements p2p.Owner.
func (x *transfer) Finished() {
	s := x.request.set
	if x.stop != nil {
		x.stop()
	}
	s.transfers--
	s.loop.Unlist(x.Entry())
	delete(s.watched, x)
	x.request.end(fault.AsError(x.Err()))
}

// Done returns a channel that is closed when the request has ended.
func (r *Request) Done() <-chan struct{} {
	if !r.watched.Swap(true) {
		r.set.loop.Lock()
		defer r.set.loop.Unlock()
		r.set.watch(r, progress.Background)
	}
	return r.done
}

// Wait returns the request's error, once it has ended.
func (r *Request) Wait() error {
	if r.set == nil {
		return r.err
	}
	loop := r.set.loop
	loop.Lock()
	defer loop.Unlock()
	if !r.ended && (r.transfer == nil || r.transfer.Receiving()) {
		if err := loop.MayWait(context.Background(), "Wait"); err != nil {
			return err
		}
	}
	r.await()
	delete(r.set.uncollected, r)
	return r.err
}

// Status waits for the request and describes the message that it received.
func (r *Request) Status() p2p.Status {
	if r.set == nil {
		return p2p.Status{}
	}
	loop, x := r.set.loop, r.transfer
	loop.Lock()
	defer loop.Unlock()
	if x != nil && x.Receiving() {
		if err := loop.MayWait(context.Background(), "Status"); err != nil {
			x.Abandon(err) // Wait or Run reports it
		}
	}
	r.await()
	if x == nil {
		return p2p.Status{}
	}
	return x.Status()
}

func (r *Request) await() {
	loop := r.set.loop
	defer r.held.Collect()
	if x := r.transfer; x != nil {
		if !r.ended {
			loop.Wait(x.ctx, &x.Operation, x.Entry())
		}
		x.Linger()
		return
	}
	if r.ended {
		return
	}
	r.joiners++
	loop.Join(func() {
		if r.set.network.OneThread() { // Run's thread must not block
			loop.Await(context.Background(), progress.Condition(func() bool { return r.ended }))
		}
		if !r.ended { // the function's own goroutine does the waiting
			loop.Unlocked(func() { <-r.done })
		}
	})
	r.set.waking--
}

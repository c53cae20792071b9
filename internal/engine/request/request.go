// Package request keeps a Run's background functions and non-blocking transfers.
// Exported methods of a Request take the rank's lock; those of a Set say if they do.
package request

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
)

// Request is a background function or a non-blocking transfer.
type Request struct {
	set  *Set
	held held.Buffers
	link fifo.Link[Request] // in Set.uncollected, if kept
	// transfer is nil for a background function, and for one that never began or has been recycled.
	transfer *transfer
	// first, unless nil, is the transfer that a background function continues.
	first *Request
	// continued marks such a transfer, whose error is that function's to report.
	continued bool
	status    p2p.Status
	// function is a background function's context, and under that of the one which started it.
	function, under *lifetime
	// settled spares Done the lock once the request has ended.
	settled atomic.Bool

	kept, cancelled bool
	joiners         int // goroutines in join
	// order is zero until the request has ended, and then its place among those that have.
	order uint64
	done  chan struct{} // made on first use
	err   error
}

// transfer is ended by whichever goroutine completes it.
type transfer struct {
	p2p.Operation
	request *Request
	ctx     context.Context
	// follower, unless nil, ends it with ctx.
	follower *follower
	link     fifo.Link[transfer]
	users    int // goroutines in await
}

// await keeps the transfer from being recycled while the lock is released.
func (x *transfer) await() {
	x.users++
	if !x.request.ended() {
		x.Attend()
		x.request.set.loop.Wait(x.ctx, &x.Operation, x.Entry())
	}
	x.Linger()
	x.users--
}

// Failed returns a request that has ended with an error, and belongs to no Run.
func Failed(err error) *Request {
	r := &Request{order: 1, err: err}
	r.channel()
	return r
}

func (r *Request) ended() bool { return r.order != 0 }

// end keeps a failed request in its set until its error is collected.
func (r *Request) end(err error) *Request {
	s := r.set
	s.ends++
	r.order, r.err = s.ends, err
	s.waking += r.joiners
	if err == nil || r.cancelled {
		s.forget(r)
	} else {
		s.keep(r)
	}
	r.function.release()
	r.under.release()
	if r.held.Offer(r.received(), r.done); r.done != nil {
		r.settled.Store(true)
	}
	return r
}

// received returns how many elements of dst an ended request has filled.
func (r *Request) received() int {
	if r.err != nil {
		return 0
	}
	return r.status.Count
}

func (r *Request) channel() <-chan struct{} {
	if r.done == nil {
		if r.done = make(chan struct{}); r.ended() {
			r.held.Collect()
			close(r.done)
			r.settled.Store(true)
		}
	}
	return r.done
}

// Finished implements p2p.Owner.
func (x *transfer) Finished() {
	s := x.request.set
	s.unfollow(x)
	s.loop.Observer().EndRequest(x.Subject())
	s.transfers--
	s.loop.Unlist(x.Entry())
	if len(s.watched) > 0 {
		delete(s.watched, x)
	}
	x.request.status = x.Status()
	x.request.end(fault.AsError(x.Err()))
}

// Done returns a channel that is closed when the request has ended. It makes progress, for
// the sake of a program that polls on a rank with one core.
func (r *Request) Done() <-chan struct{} {
	if r.settled.Load() {
		return r.done
	}
	s := r.set
	s.loop.Lock()
	defer s.loop.Unlock()
	if x := r.transfer; x != nil && !r.ended() && !s.watching {
		s.loop.Glance(&x.Operation) // which is quicker than starting a watcher
	}
	if !r.ended() {
		s.watch(r, progress.Background)
		s.loop.Poll(r.ended)
	}
	return r.channel()
}

// Test is Wait that makes progress once instead of waiting.
func (r *Request) Test() (done bool, err error) {
	if r.set == nil {
		return true, r.err
	}
	s := r.set
	s.loop.Lock()
	defer s.loop.Unlock()
	if !r.ended() {
		if s.loop.Poll(r.ended); !r.ended() {
			s.list(r, progress.Background)
			s.interrupt(r)
		}
	}
	if !r.ended() {
		return false, nil
	}
	r.held.Collect()
	s.forget(r)
	return true, r.err
}

// Cancel withdraws a transfer, or ends a background function's context. Run then ignores
// the request's error.
func (r *Request) Cancel() {
	if r.set == nil {
		return
	}
	r.set.loop.Lock()
	defer r.set.loop.Unlock()
	r.cancel()
}

func (r *Request) cancel() {
	s := r.set
	r.cancelled = true
	switch x := r.transfer; {
	case r.ended():
		s.forget(r)
	case r.first != nil:
		r.first.cancel()
	case x == nil:
		r.function.cancel()
	case !x.Ready():
		w := x.Describe()
		x.Abandon(fault.GaveUp(w.Call, s.loop.Rank(), w.Awaited(s.loop.Rank()), context.Canceled))
	}
}

// needsPeers reports whether the request can only end once another rank has made a call.
func (r *Request) needsPeers() bool {
	if r.first != nil {
		return r.first.needsPeers()
	}
	return !r.ended() && (r.transfer == nil || r.transfer.Receiving())
}

// Wait returns the request's error, once it has ended.
func (r *Request) Wait() error {
	if r.set == nil {
		return r.err
	}
	loop := r.set.loop
	loop.Lock()
	defer loop.Unlock()
	if ob := loop.Observer(); ob != nil {
		defer ob.End(ob.Begin("Wait", "", 0))
	}
	if r.needsPeers() {
		if err := loop.MayWait(context.Background(), "Wait"); err != nil {
			return err
		}
	}
	r.await()
	r.set.forget(r)
	return r.err
}

// Status waits for the request and describes the message that it received.
func (r *Request) Status() p2p.Status {
	if r.set == nil {
		return p2p.Status{}
	}
	loop := r.set.loop
	loop.Lock()
	defer loop.Unlock()
	if ob := loop.Observer(); ob != nil && !r.ended() {
		defer ob.End(ob.Begin("Status", "", 0))
	}
	own := cmp.Or(r.first, r)
	if x := own.transfer; x != nil && x.Receiving() {
		if err := loop.MayWait(context.Background(), "Status"); err != nil {
			x.Abandon(err) // Wait or Run reports it
		}
	}
	r.await()
	if x := own.transfer; x != nil {
		return x.Status()
	}
	return own.status
}

func (r *Request) await() {
	s := r.set
	if x := r.transfer; x != nil {
		x.await()
		if r.held.Collect(); r.ended() && r.err == nil && x.users+r.joiners == 0 {
			r.transfer = nil
			s.spare.Put(x)
		}
		return
	}
	if r.ended() {
		r.held.Collect()
		return
	}
	s.join([]*Request{r}, func() {
		if s.network.OneThread() { // Run's thread must not block
			s.loop.Await(context.Background(), progress.Condition(r.ended))
		}
		if done := r.channel(); !r.ended() { // the function's own goroutine does the waiting
			s.loop.Unlocked(func() { <-done })
		}
	})
}

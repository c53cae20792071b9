package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/internal/fault"
)

// Request is a background function or a non-blocking transfer.
type Request struct {
	comm *Comm
	// settle, unless nil, waits for the transfer and ends the request. The first
	// goroutine to want the result calls it, and the others wait for done.
	settle func()
	once   sync.Once
	// watched says that a goroutine was started to call it.
	watched atomic.Bool

	done   chan struct{}
	status Status
	err    error
}

func (c *Comm) newRequest() *Request {
	r := &Request{comm: c, done: make(chan struct{})}
	if c.engine.live {
		c.engine.requests[r] = struct{}{}
	}
	return r
}

// end keeps a failed request on the Run's list until its error is collected.
func (r *Request) end(err error) *Request {
	e := r.comm.engine
	if r.err = err; err == nil {
		delete(e.requests, r)
	}
	close(r.done)
	e.ended++
	return r
}

// Go runs f on a goroutine of its own, with a copy of c.
func (c *Comm) Go(ctx context.Context, f func(context.Context, *Comm) error) *Request {
	e := c.engine
	e.lock()
	defer e.unlock()
	r := c.newRequest()
	if err := cmp.Or(c.unusable("Go"), c.mayWait(ctx, "Go")); err != nil {
		return r.end(err)
	}
	c.copiesMade++
	own := c.derive(mix(mix(c.id, copiesOf), c.copiesMade), c.name+".Go#"+strconv.FormatUint(c.copiesMade, 10), c.team)
	own.background = true
	e.copies++
	ctx = &scope{Context: ctx, engine: e, role: inBackground}
	go fault.Guard(func() error {
		growStack(0)
		return f(ctx, own)
	}, func(err error, returned bool) {
		e.lock()
		defer e.unlock()
		if err != nil {
			own.failBackground(err, returned)
		}
		own.close()
		e.copies--
		r.end(err)
	})
	return r
}

// failBackground spreads a background function's error to its communicator, and
// its panic to the whole job.
func (c *Comm) failBackground(err error, returned bool) {
	e := c.engine
	failure := fault.New(fault.ErrPeerFailed, "Go", e.self(), "a background function failed on rank %d", e.Rank).Because(err)
	if !returned {
		e.failJob(failure)
		return
	}
	c.fail(failure, c.calls+1)
	delete(e.untold, c)
}

// Start begins a transfer, which then advances whenever the rank does.
func (c *Comm) Start(ctx context.Context, t *Transfer) *Request {
	e := c.engine
	e.lock()
	defer e.unlock()
	r, x := c.newRequest(), new(transfer)
	if err := x.start(ctx, c, t); err != nil {
		return r.end(err)
	}
	e.transfers++
	var unwatch func() bool
	r.settle = func() {
		e.lock()
		defer e.unlock()
		err := x.await(ctx)
		unwatch()
		e.transfers--
		r.status = x.receive.status
		r.end(asError(err))
	}
	unwatch = context.AfterFunc(ctx, func() { r.once.Do(r.settle) })
	return r
}

// Done returns a channel that is closed when the request has ended.
func (r *Request) Done() <-chan struct{} {
	if r.settle != nil && !r.ready() && r.watched.CompareAndSwap(false, true) {
		go r.once.Do(r.settle)
	}
	return r.done
}

// Wait returns the request's error, once it has ended.
func (r *Request) Wait() error {
	e := r.comm.engine
	if r.settle != nil && !r.watched.Load() {
		r.once.Do(r.settle)
	}
	e.lock()
	defer e.unlock()
	if e.oneThread && !r.ready() {
		_ = e.wait(context.Background(), r) // a failed job ends the request too
	}
	if !r.ready() {
		e.unlocked(func() { <-r.done })
	}
	delete(e.requests, r)
	return r.err
}

// Status waits for the request and describes the message that it received.
func (r *Request) Status() Status {
	<-r.Done()
	return r.status
}

func (r *Request) ready() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *Request) poll() bool { return r.ready() }

func (r *Request) subject() subject {
	warned := true // the request's own wait says more
	return subject{call: "Wait", comm: r.comm, warned: &warned}
}

// collectRequests waits for all requests and returns the errors that nobody has
// collected. It is called without the lock.
func (e *Engine) collectRequests() error {
	var errs []error
	for {
		e.lock()
		pending := slices.Collect(maps.Keys(e.requests))
		e.unlock()
		if len(pending) == 0 {
			return errors.Join(errs...)
		}
		for _, r := range pending {
			errs = append(errs, r.Wait())
		}
	}
}

// growStack gives a new goroutine room for a collective. Growing later, with many
// frames to move and more than once, takes longer than a short collective does.
//
//go:noinline
func growStack(i uint8) byte {
	var room [6 << 10]byte
	return room[i]
}

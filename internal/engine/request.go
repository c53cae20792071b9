package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/tutti/tutti/internal/fault"
)

// Request is a background function or a non-blocking transfer.
type Request struct {
	comm *Comm
	// started is nil for a background function, and once the request has ended.
	started *started

	// sent says that it has sent frames.
	sent bool
	// needsNoWatcher spares all but the first call of Done the lock.
	needsNoWatcher atomic.Bool

	ended  bool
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
	if r.ended, r.err = true, err; err == nil {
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
	own := c.derive(mix(mix(c.id, copiesOf), c.copiesMade), origin{Parent: c.id, Copy: c.copiesMade},
		c.name+".Go#"+strconv.FormatUint(c.copiesMade, 10), c.team)
	own.background = own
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
	e.catchUp(absent) // a program whose calls all fail at once never waits, and notices would pile up
}

// Done returns a channel that is closed when the request has ended.
func (r *Request) Done() <-chan struct{} {
	if !r.needsNoWatcher.Swap(true) {
		r.comm.engine.lock()
		defer r.comm.engine.unlock()
		r.watch()
	}
	return r.done
}

// Wait returns the request's error, once it has ended.
func (r *Request) Wait() error {
	e := r.comm.engine
	e.lock()
	defer e.unlock()
	if !r.ended && (r.started == nil || !r.started.receive.done) {
		if err := r.comm.mayWait(context.Background(), "Wait"); err != nil {
			return err
		}
	}
	r.await()
	delete(e.requests, r)
	return r.err
}

// Status waits for the request and describes the message that it received.
func (r *Request) Status() Status {
	r.comm.engine.lock()
	defer r.comm.engine.unlock()
	if x := r.started; x != nil && !x.receive.done {
		if err := r.comm.mayWait(context.Background(), "Status"); err != nil {
			x.abandon(err) // Wait or Run reports it
		}
	}
	r.await()
	return r.status
}

func (r *Request) await() {
	e := r.comm.engine
	e.joining++
	defer func() { e.joining-- }()
	if x := r.started; x != nil {
		x.await(x.ctx, x)
	} else if e.oneThread && !r.ended {
		_ = e.wait(context.Background(), r) // a failed job ends the request too
	}
	if !r.ended {
		e.unlocked(func() { <-r.done })
	}
	if r.sent && e.remote != nil {
		e.linger()
	}
}

func (r *Request) ready() bool { return r.ended }

func (r *Request) poll() bool { return r.ready() }

func (r *Request) subject() subject {
	warned := true // the request's own wait says more
	return subject{call: "Wait", comm: r.comm, warned: &warned}
}

// serveRequests runs handlers until all requests have ended, since
// another rank may need a message handled before it does its part in one.
func (e *Engine) serveRequests() *fault.Error {
	if len(e.objects) == 0 || len(e.requests) == 0 {
		return nil
	}
	if err := e.closing.becomeServer("Run"); err != nil {
		return err
	}
	defer e.stopServing()
	for pending := e.watchPending(); len(pending) > 0; pending = e.watchPending() { // handlers may start more
		for _, r := range pending {
			if err := e.serve(e.ctx, server{handles: true, epoch: e.root, request: r}); err != nil || e.root.failure != nil {
				return cmp.Or(e.root.failure, err)
			}
		}
	}
	return nil
}

// watchPending returns the requests that have not ended. All are watched, so that
// those that cannot end find out together.
func (e *Engine) watchPending() (pending []*Request) {
	for r := range e.requests {
		if !r.ended {
			r.watch()
			pending = append(pending, r)
		}
	}
	return pending
}

// collectRequests waits for all requests and returns the errors that nobody has
// collected. It is called without the lock.
func (e *Engine) collectRequests() error {
	var errs []error
	for {
		e.lock()
		e.watchPending()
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

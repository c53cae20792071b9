package engine

import (
	"context"
	"time"

	"github.com/tutti/tutti/internal/fault"
)

// A program that selects on a request's channel is outside the library, so a
// watcher waits in its place. A few watchers take the requests in turn.
const (
	mostWatchers = 8
	watcherTurn  = 5 * probeAfter
)

// started is a non-blocking transfer. Whichever goroutine completes it ends its request.
type started struct {
	transfer
	request  *Request
	ctx      context.Context
	stop     func() bool // stops following ctx
	watched  bool
	since    time.Duration // when it was first watched
	warned   bool
	deserted desertion
}

// Start begins a transfer, which then advances whenever the rank does.
func (c *Comm) Start(ctx context.Context, t *Transfer) *Request {
	e := c.engine
	e.lock()
	defer e.unlock()
	x := &started{request: c.newRequest(), ctx: ctx}
	if err := x.start(ctx, c, t); err != nil {
		return x.request.end(err)
	}
	e.transfers++
	x.request.started, x.parcel.owner, x.receive.owner = x, x, x
	if x.advanced(); !x.ready() {
		x.stop = context.AfterFunc(ctx, func() {
			e.lock()
			defer e.unlock()
			x.await(ctx, x)
		})
	}
	return x.request
}

// advanced is called when a half is done.
func (x *started) advanced() {
	if x != nil && x.transfer.ready() {
		x.end(x.outcome())
	}
}

func (x *started) end(err *fault.Error) {
	r := x.request
	if x.stop != nil {
		x.stop()
	}
	r.comm.engine.transfers--
	r.started, r.status, r.sent = nil, x.receive.status, x.parcel.started
	r.end(asError(err))
}

// await waits for t, which is x or a turn of it, and withdraws x if it cannot end.
func (x *started) await(ctx context.Context, t task) {
	if x.ready() {
		return
	}
	if err := x.request.comm.engine.wait(ctx, t); err != nil && !x.ready() {
		x.abandon(err)
	}
}

func (x *started) abandon(err *fault.Error) {
	x.parcel.owner, x.receive.owner = nil, nil
	x.withdraw(err)
	x.end(err)
}

func (x *started) ready() bool { return x.request.ended }

func (x *started) poll() bool { return x.ready() || x.transfer.poll() }

func (x *started) subject() subject {
	s := x.transfer.subject()
	s.warned, s.deserted = &x.warned, &x.deserted
	return s
}

// watch sees to it that a goroutine waits for r's transfer, if it has one.
func (r *Request) watch() {
	e, x := r.comm.engine, r.started
	if x == nil || x.watched {
		return
	}
	x.watched, x.since = true, now()
	if e.unwatched.push(x); e.watchers < mostWatchers {
		e.watchers++
		go e.runWatcher()
	}
}

// runWatcher is called without the lock.
func (e *Engine) runWatcher() {
	e.lock()
	defer e.unlock()
	for e.unwatched.len() > 0 {
		x := e.unwatched.pop()
		if x.await(&scope{Context: x.ctx, engine: e, role: inBackground}, turn{x, now() + watcherTurn}); !x.ready() {
			e.unwatched.push(x)
		}
	}
	e.watchers--
}

// turn is a watcher's wait, which ends early if other transfers lack a watcher.
type turn struct {
	*started
	until time.Duration
}

func (t turn) ready() bool {
	return t.started.ready() || t.request.comm.engine.unwatched.len() > 0 && now() > t.until
}

func (t turn) poll() bool { return t.started.poll() || t.ready() }

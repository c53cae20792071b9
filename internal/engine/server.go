package engine

import (
	"context"
	"time"

	"github.com/tutti/tutti/internal/fault"
)

// server is the one goroutine of a rank that may run handlers, and what it is
// waiting for.
type server struct {
	comm *Comm // nil while no goroutine serves
	call string
	// handles is false while the end of an epoch is being confirmed.
	handles bool

	// The wait ends when the epoch fails or, if it had failed, at the deadline.
	epoch  *Epoch
	failed bool

	// It also ends when one of these is set and comes true.
	op       *op
	request  *Request
	done     func() bool
	settling bool // nothing to handle for quiet polls, and no work open
	quiet    int
	deadline time.Duration

	polls    int // since the last handler
	finished bool
}

// becomeServer claims the right to run handlers.
func (c *Comm) becomeServer(call string) *fault.Error {
	e := c.engine
	if e.server.comm != nil {
		return e.badArgument(call, "another goroutine, or a call further out, is running this rank's handlers")
	}
	e.server.comm, e.server.call = c, call
	return nil
}

func (e *Engine) stopServing() { e.server = server{} }

// serve runs handlers until the wait that goal describes is over.
func (e *Engine) serve(ctx context.Context, goal server) *fault.Error {
	s := &e.server
	goal.comm, goal.call, goal.failed = s.comm, s.call, goal.epoch.failure != nil
	*s = goal
	for handled := 1; ; handled++ {
		if s.ask(); s.over() {
			return nil
		}
		if !s.handles || !e.hasMessage() {
			if err := e.wait(ctx, s); err != nil {
				return err
			}
			if s.over() {
				return nil
			}
		}
		e.handleNext()
		s.polls = 0
		if handled%burst == 0 {
			if e.sweep(patient); handled%(burst*burst) == 0 {
				e.sweep(stalled) // a rank that is never idle must still get past what it has left
			}
			if err := e.interruption(ctx, s, nil); err != nil {
				return err
			}
			if s.settling && handled >= burst*burst {
				return nil // the messages may be another epoch's, and never end
			}
		}
	}
}

// ask calls the program's condition.
func (s *server) ask() {
	if s.done != nil {
		s.comm.engine.unlocked(func() { s.finished = s.done() })
	}
}

func (s *server) over() bool {
	ep := s.epoch
	switch {
	case s.finished, s.op != nil && s.op.done, s.request != nil && s.request.ended, !s.failed && ep.failure != nil:
		return true
	case s.failed && now() > ep.giveUp:
		return true
	case !s.settling || s.comm.engine.hasMessage():
		return false
	case ep.node.Open() == 0:
		return s.polls >= s.quiet
	default:
		if s.deadline == 0 {
			s.deadline = now() + ep.patience
		}
		s.finished = (s.polls%sweepEvery == 1 || ep.engine.waiters > 0) && now() > s.deadline
		return s.finished
	}
}

func (s *server) ready() bool { return s.handles && s.comm.engine.hasMessage() || s.over() }

func (s *server) poll() bool {
	e := s.comm.engine
	if s.polls++; len(e.reductions) == 1 && e.reductions[0].stream.active != nil {
		e.reductions[0].stream.active.advance(e.machine.spins / 4) // quicker than a sweep's delivery
		if s.ready() {
			return true
		}
	}
	if e.sweep(patient); s.ready() {
		// A short message that was already there is probably one of many, and
		// taking them together costs less than a sweep for each.
		if s.polls == 1 && e.staged.ready && e.staged.size <= cheapCopy/16 {
			e.drain(e.staged.from, patient)
		}
		return true
	}
	if e.unprepared != nil {
		e.unprepared.Prepare()
		e.unprepared = nil
	}
	if e.waiters > 0 { // the condition may depend on more than handlers
		s.ask()
	}
	return s.finished
}

func (s *server) subject() subject {
	var about subject
	if s.op != nil && !s.op.done {
		about = s.op.subject()
	} else {
		about = s.epoch.awaited(s.comm, s.done != nil)
	}
	if about.call = s.call; s.done == nil {
		about.warned = &s.epoch.warned
	}
	return about
}

// Until runs handlers until done returns true.
func (c *Comm) Until(ctx context.Context, done func() bool) error {
	const call = "Until"
	e := c.engine
	e.lock()
	defer e.unlock()
	if e.Trace != nil {
		defer c.traceCall(call, time.Now())
	}
	if err := c.mayServe(ctx, call); err != nil {
		return err
	}
	if err := c.becomeServer(call); err != nil {
		return err
	}
	defer e.stopServing()
	ep := e.scopeOf(ctx).epoch
	if ep.failure == nil {
		if err := e.serve(ctx, server{handles: true, epoch: ep, done: done}); err != nil {
			return err
		}
	}
	if ep.failure != nil {
		return ep.failure.In(call)
	}
	return nil
}

// mayServe checks a call that is to run handlers.
func (c *Comm) mayServe(ctx context.Context, call string) *fault.Error {
	if err := c.inForeground(ctx, call); err != nil {
		return err
	}
	if err := c.mayWait(ctx, call); err != nil {
		return err
	}
	return c.unusable(call)
}

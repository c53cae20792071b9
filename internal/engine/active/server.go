package active

import (
	"cmp"
	"context"
	"time"

	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// burst is how many handlers run between looks at the context.
const burst = 64

// server is the one goroutine of a rank that may run handlers.
type server struct {
	scheduler *Scheduler
	comm      *comm.Comm // nil while no goroutine serves
	call      string
	entry     progress.Entry
	// standsIn says that it makes way for any other goroutine that wants to serve.
	standsIn bool
	// verdict is why its wait cannot end, and described the reduction that it last named.
	verdict   *fault.Error
	described *reduction

	method *Method // of the latest handler
	goal
	// failed says that the epoch had failed when the wait began.
	failed bool
	polls  int // since the last handler
	// finished is what until has said, and asked that it has been asked after the last handler.
	finished, asked bool
	deadline        time.Duration
	// It sweeps once in stride handlers.
	stride, unswept int
	swept           time.Duration
}

// goal is what a server waits for. The wait ends when the epoch fails, or when one of the
// other conditions is set and comes true.
type goal struct {
	epoch *Epoch
	// handles is false while the end of an epoch is being confirmed.
	handles bool
	// flushes has streams send what they have left whenever no handler is due.
	flushes bool
	// waiter, unless nil, is the entry of the call for whose sake a stand-in serves.
	waiter *progress.Entry

	wave  *coll.Op
	ready progress.Condition // the library's, asked under the lock
	until func() bool        // the program's, asked without
	// settling waits for quiet polls with nothing to handle, and for open work to end.
	settling bool
	quiet    int
}

// becomeServer claims the right to run handlers.
func (s *Scheduler) becomeServer(ctx context.Context, c *comm.Comm, call string) *fault.Error {
	v := &s.server
	if v.standsIn {
		if err := s.awaitVacancy(ctx, call); err != nil {
			return err
		}
	}
	if v.comm != nil {
		return fault.BadArgument(call, s.rank, "another goroutine, or a call further out, is running this rank's handlers")
	}
	v.begin(ctx, s, c, call)
	return nil
}

func (v *server) begin(ctx context.Context, s *Scheduler, c *comm.Comm, call string) {
	v.scheduler, v.comm, v.call, v.epoch = s, c, call, s.root
	s.loop.List(ctx, &v.entry, (*serverWait)(v), progress.Always)
}

func (s *Scheduler) stopServing() {
	s.loop.Unlist(&s.server.entry)
	v := &s.server
	v.standsIn, v.flushes, v.ready = false, false, nil
	v.method, v.comm, v.verdict, v.handles, v.until, v.polls, v.stride = nil, nil, nil, false, nil, 0, 0
}

// Serves reports whether handlers are working through the inbox. The lock is held.
func (s *Scheduler) Serves() bool {
	if s.loop.Handling() {
		return !s.loop.HandlerWaits()
	}
	return s.server.handles && s.starving == 0 && s.due()
}

// Handler names the one that is running, or is "". The lock is held.
func (s *Scheduler) Handler() string {
	if !s.loop.Handling() || s.server.method == nil {
		return ""
	}
	return s.server.method.Name
}

// Listens reports whether a message from any rank could start a handler. The lock is held.
func (s *Scheduler) Listens() bool { return s.server.comm != nil && len(s.objects) > 0 }

// Still reports that the handlers and waves can go on only once a frame has come, or once
// another goroutine has ended a wait. The lock is held.
func (s *Scheduler) Still() bool {
	v := &s.server
	if s.loop.Handling() {
		return s.loop.HandlerWaits()
	}
	// No wave can end an epoch in which this rank has work open.
	if v.comm == nil && s.calls.line.Oldest() != nil {
		return false
	}
	return v.comm == nil || !v.Ready() && (!v.settling || v.epoch.node.Open() > 0)
}

// serve runs handlers until the wait that g describes is over.
func (s *Scheduler) serve(ctx context.Context, g *goal) *fault.Error {
	v := &s.server
	v.epoch, v.handles, v.wave, v.ready, v.until, v.settling, v.quiet = g.epoch, g.handles, g.wave, g.ready, g.until, g.settling, g.quiet
	v.flushes = g.flushes
	v.failed, v.polls, v.finished, v.asked, v.deadline = g.epoch.failure != nil, 0, false, false, 0
	for handled := 1; ; handled++ {
		if !v.asked {
			v.ask()
		}
		v.asked = false
		if v.finished {
			return nil
		}
		if handled > 1 && s.inbox.Len()+s.results.Len() > 0 {
			v.lookAround()
		}
		for watched := false; ; {
			if v.over() {
				return v.verdict
			}
			if v.handles && s.due() {
				s.handleNext()
				break
			}
			if v.flushes && s.flushDue() {
				s.flush()
				continue
			}
			if !watched {
				if watched = true; v.watch(handled == 1) {
					break
				}
			} else if !s.loop.AwaitListed(ctx, v, cmp.Or(g.waiter, &v.entry)) {
				return s.loop.Interruption(ctx, (*serverWait)(v).Describe())
			}
		}
		v.polls = 0
		if v.until != nil {
			v.entry.Renew()
		}
		if handled%burst != 0 {
			continue
		}
		// A rank that is never idle must still get past what it has left.
		s.makeRoom()
		if handled%(burst*burst) == 0 {
			if v.flushes && s.flushDue() {
				s.flush()
			}
			s.loop.Sweep(progress.Thorough)
		}
		if s.loop.Interrupted(ctx) {
			return s.loop.Interruption(ctx, (*serverWait)(v).Describe())
		}
		if v.settling && handled >= burst*burst {
			return nil // the messages may be another epoch's, and never end
		}
	}
}

// slowHandlers is the time from which a run of handlers is worth a sweep.
const slowHandlers = 20 * time.Microsecond

// lookAround sweeps between handlers, so that what came during one has its turn next. Among
// quick handlers from other ranks it does so less and less often: it would only chase their
// senders' cache lines.
func (v *server) lookAround() {
	s := v.scheduler
	v.unswept++
	if v.unswept < v.stride && !s.delivery.own {
		return
	}
	if !s.delivery.own {
		now := s.loop.Now()
		v.stride = min(2*v.stride+1, burst)
		if now-v.swept > slowHandlers {
			v.stride = 0
		}
		v.swept, v.unswept = now, 0
	}
	s.loop.Sweep(progress.Lazy)
}

// ask calls the program's condition.
func (v *server) ask() {
	if v.until != nil {
		v.scheduler.loop.Unlocked(func() { v.finished = v.until() })
	}
}

// clockEvery is how many polls may pass between readings of the clock.
const clockEvery = 64

func (v *server) over() bool {
	ep, s := v.epoch, v.scheduler
	switch {
	case v.finished, v.verdict != nil, v.wave != nil && v.wave.Ready(), v.ready != nil && v.ready(), !v.failed && ep.failure != nil:
		return true
	case !v.settling || s.due():
		return false
	case ep.node.Open() == 0:
		return v.polls >= v.quiet
	default:
		if v.deadline == 0 {
			v.deadline = s.loop.Now() + ep.patience
		}
		v.finished = (v.polls%clockEvery == 1 || s.loop.Slow()) && s.loop.Now() > v.deadline
		return v.finished
	}
}

// Ready implements progress.Task.
func (v *server) Ready() bool {
	return v.handles && v.scheduler.due() || v.flushes && v.scheduler.flushDue() || v.over()
}

// Poll implements progress.Task.
func (v *server) Poll() bool {
	s := v.scheduler
	v.polls++
	if len(s.reductions) == 1 && s.reductions[0].running() {
		s.reductions[0].op.Advance(s.loop.Spins() / 4) // quicker than a sweep's delivery
		if v.Ready() {
			return true
		}
	}
	s.loop.Sweep(progress.Lazy)
	if v.Ready() {
		return true
	}
	if v.handles {
		s.makeRoom()
	}
	if s.unprepared != nil {
		s.unprepared.Prepare()
		s.unprepared = nil
	}
	if s.loop.Slow() { // the condition may depend on more than handlers
		v.ask()
	}
	return v.finished
}

// serverWait is a server as a subject in the account of waits.
type serverWait server

func (v *serverWait) Describe() diagnose.Wait {
	s, ep := v.scheduler, v.epoch
	var w diagnose.Wait
	v.described = nil
	if v.wave != nil && !v.wave.Ready() {
		w = v.wave.Describe()
	} else {
		w, v.described = ep.awaited(v.comm, v.until != nil)
	}
	if v.until != nil || v.ready != nil {
		w.Kind = diagnose.OnAnyone
	}
	w.Call, w.Doubtful, w.Passive = v.call, s.Serves(), v.ready != nil || v.standsIn || s.loop.Handling()
	if v.until == nil {
		w.Details, w.WindingDown, w.Closing = ep.details(), v.failed, ep == s.root
	}
	return w
}

func (v *serverWait) Abandon(err *fault.Error) {
	if r := v.described; r != nil && err.Kind != fault.ErrDeadlock { //nolint:errorlint // a kind is never wrapped
		r.stream.comm.Fail(err, r.stream.comm.Calls()) // which fails the reduction's epoch
	} else {
		v.verdict = err
	}
}

// Until runs handlers until done returns true.
func (s *Scheduler) Until(ctx context.Context, c *comm.Comm, done func() bool) error {
	const call = "Until"
	s.loop.Lock()
	defer s.loop.Unlock()
	if ob := s.loop.Observer(); ob != nil {
		defer ob.End(ob.Begin(call, c.Name(), 0))
	}
	err := s.mayServe(ctx, c, call)
	if err == nil {
		err = s.becomeServer(ctx, c, call)
	}
	if err == nil {
		err = s.serveUntil(ctx, call, done)
		s.network.Settle() // for the reductions that have failed
	}
	return fault.AsError(err)
}

// serveUntil is apart from Until because Go's defers are slow in a function with many returns.
func (s *Scheduler) serveUntil(ctx context.Context, call string, done func() bool) *fault.Error {
	defer s.stopServing()
	ep := s.epochOf(ctx)
	if ep.failure == nil {
		if err := s.serve(ctx, &goal{handles: true, flushes: true, epoch: ep, until: done}); err != nil {
			return err
		}
		s.flush()
	}
	if ep.failure != nil {
		return ep.failure.In(call)
	}
	return nil
}

// mayServe checks a call that is to run handlers.
func (s *Scheduler) mayServe(ctx context.Context, c *comm.Comm, call string) *fault.Error {
	if err := s.inForeground(ctx, c, call); err != nil {
		return err
	}
	if err := s.loop.MayWait(ctx, call); err != nil {
		return err
	}
	return c.Unusable(call)
}

package active

import (
	"context"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// Poll, Call and a stream's Send run handlers only while no other goroutine does, and make way
// for an Epoch or Until that begins meanwhile.

// vacant reports whether a goroutine may stand in as the server.
func (s *Scheduler) vacant() bool { return s.server.comm == nil && s.claims == 0 }

// awaitVacancy has a stand-in leave.
func (s *Scheduler) awaitVacancy(ctx context.Context, call string) *fault.Error {
	v := &s.server
	s.claims++
	left := s.loop.Await(ctx, progress.Condition(func() bool { return !v.standsIn }))
	if s.claims--; left {
		return nil
	}
	w := (*serverWait)(v).Describe()
	w.Call = call
	return s.loop.Interruption(ctx, w)
}

// standIn serves, if that is vacant, until ready holds or another goroutine wants to.
func (s *Scheduler) standIn(ctx context.Context, c *comm.Comm, call string, g goal) *fault.Error {
	ready := g.ready
	g.handles, g.ready = true, func() bool { return ready() || s.claims > 0 }
	s.server.begin(ctx, s, c, call)
	s.server.standsIn = true
	defer s.stopServing()
	return s.serve(ctx, &g)
}

// attend waits for w, which is Ready also once its epoch has failed, and serves whenever it can.
func (s *Scheduler) attend(ctx context.Context, c *comm.Comm, call string, w progress.Call, g goal) {
	g.ready = w.Ready
	for !w.Ready() {
		if s.vacant() {
			if err := s.standIn(ctx, c, call, g); err != nil {
				w.Abandon(err)
			}
		} else if !s.loop.AwaitListed(ctx, sweeping{s, func() bool { return w.Ready() || s.vacant() }}, g.waiter) {
			w.Abandon(s.loop.Interruption(ctx, w.Describe()))
		}
	}
}

// sweeping is a condition that frames bring about.
type sweeping struct {
	scheduler *Scheduler
	progress.Condition
}

func (t sweeping) Poll() bool {
	t.scheduler.loop.Sweep(progress.Lazy)
	return t.Ready()
}

// Poll runs the handlers of what has arrived, and sends what streams have left. It returns how
// many messages and results were handled.
func (s *Scheduler) Poll(ctx context.Context, c *comm.Comm) (handled int, err error) {
	const call = "Poll"
	s.loop.Lock()
	defer s.loop.Unlock()
	var ep *Epoch
	if ctx != nil && s.loop.Usable() && s.backlogEntry.Listed() && !c.InBackground() {
		ep = s.epochOf(ctx)
	}
	if ep == nil {
		return 0, s.inForeground(ctx, c, call)
	}
	before := s.handled
	if s.loop.Poll(s.hasWork) && s.vacant() {
		s.drain(ctx, c, call)
		s.flushUnlessFull(ctx, c, call)
	}
	handled = s.handled - before
	switch {
	case ep.failure != nil:
		return handled, ep.failure.In(call)
	case !c.Usable():
		return handled, c.Unusable(call)
	case s.loop.Interrupted(ctx):
		return handled, s.interrupted(ctx, call)
	}
	return handled, nil
}

func (s *Scheduler) interrupted(ctx context.Context, call string) *fault.Error {
	cause := ctx.Err()
	if err := s.loop.Unusable(call); err != nil {
		return err
	}
	return fault.GaveUp(call, s.rank, nil, cause)
}

func (s *Scheduler) hasWork() bool { return s.inbox.Len()+s.results.Len()+len(s.unflushed) > 0 }

// drain stands in for the handlers that are due, but not for what those send to their own rank.
func (s *Scheduler) drain(ctx context.Context, c *comm.Comm, call string) {
	left := s.inbox.Len() + s.results.Len()
	if left == 0 {
		return
	}
	s.server.begin(ctx, s, c, call)
	s.server.standsIn = true
	defer s.stopServing()
	for ; left > 0 && s.claims == 0 && s.due() && !s.loop.Interrupted(ctx); left-- {
		s.handleNext()
	}
	s.makeRoom()
}

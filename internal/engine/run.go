package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// The methods in this file are called without the lock, in the order given.

// Begin starts a Run. It returns the world, and the context that carries the
// outermost epoch.
func (e *Engine) Begin(ctx context.Context, s Settings) (context.Context, *Comm, error) {
	world := e.reset(ctx, s)
	return &e.root.main, world, e.surveyMachines(ctx)
}

func (e *Engine) reset(ctx context.Context, s Settings) *Comm {
	e.lock()
	defer e.unlock()
	e.session = session{
		Settings: s, ctx: ctx, number: e.number + 1, live: true, machine: unsurveyed,
		requests: map[*Request]struct{}{}, untold: map[*Comm]struct{}{},
	}
	e.remote = s.Remote
	threaded, ok := s.Remote.(interface{ OneThread() bool })
	e.oneThread = ok && threaded.OneThread()
	for _, p := range e.peers {
		if p != nil {
			e.connect(p)
		}
	}
	e.window = min(max(inboxBudget/len(e.Hosts), smallestWindow), largestWindow)

	everyone := make([]int, len(e.Hosts))
	for rank := range everyone {
		everyone[rank] = rank
	}
	world := e.open(mix(0, e.number), "world", e.newTeam(everyone))
	e.closing = e.open(mix(world.id, closingOf), "world", e.newTeam(everyone))
	e.root = e.epoch(mix(e.closing.id, epochsOf))
	e.root.enter(ctx, e.closing, "Run")
	e.pump, e.pumpSoon = time.AfterFunc(pumpPeriod, e.runPump), false
	e.pump.Stop()
	e.armPump()
	return world
}

// Finish ends a Run whose function returned nil: it waits for this rank's
// requests and for all ranks' handlers, and returns the errors that no call has.
func (e *Engine) Finish() error {
	e.lock()
	e.returned = true
	e.unlock()
	if err := e.locked(e.serveRequests); err != nil {
		return err
	}
	if err := e.collectRequests(); err != nil {
		return err
	}
	if err := e.locked(func() *fault.Error { return e.root.finish(e.ctx, "Run") }); err != nil {
		return err
	}
	if err := e.collectRequests(); err != nil { // those that handlers started
		return err
	}
	return e.locked(e.audit)
}

func (e *Engine) locked(f func() *fault.Error) error {
	e.lock()
	defer e.unlock()
	return asError(f())
}

// audit waits until every frame has arrived, and fails if any shows that ranks
// disagreed. It returns nil only if no rank found that.
func (e *Engine) audit() *fault.Error {
	if err := e.closing.becomeServer("Run"); err != nil {
		return err
	}
	defer e.stopServing()
	for previous := (tally{1}); ; {
		var frames tally
		e.sweep(stalled)
		frames[0], frames[1] = e.frameCounts(func(int) bool { return true })
		if err := e.root.sum(e.ctx, &frames, kernel.Sum, false); err != nil {
			return err
		}
		if frames[0] == frames[1] && frames == previous {
			break
		}
		previous = frames
	}
	for _, c := range e.comms {
		if c != e.closing {
			c.rejectEarly()
		}
	}
	for c := range e.untold {
		return c.doom
	}
	return e.root.sum(e.ctx, new(tally), kernel.Sum, false)
}

// Closing returns a communicator of all ranks that is not the program's.
func (e *Engine) Closing() *Comm { return e.closing }

// StopTrace hands the recorder back to the caller of Begin.
func (e *Engine) StopTrace() {
	e.lock()
	defer e.unlock()
	e.Trace = nil
}

// End makes all further calls fail. If the Run went well, it also closes the
// remote transport.
func (e *Engine) End(well bool) error {
	if !well {
		_ = e.collectRequests() // they fail with the job, whose error says more
	}
	e.lock()
	defer e.unlock()
	for e.live, e.Trace = false, nil; e.watchers > 0; { // their requests have ended, so they are leaving
		e.unlocked(func() { time.Sleep(20 * time.Microsecond) })
	}
	e.pump.Stop()
	for id, c := range e.comms {
		if c.team != nil {
			c.doom = cmp.Or(c.doom, e.unusable("Run"))
			c.close()
			delete(e.comms, id)
		}
	}
	for _, o := range e.objects {
		o.destroyed = true
	}
	clear(e.objects)
	e.lastObject, e.retired, e.tombs = nil, retired[*Comm]{}, retired[*Object]{}
	remote := e.remote
	for _, p := range e.backlogged { // only probes and their answers are left
		if p.link == remote {
			p.notices = queue[transport.Frame]{}
		}
	}
	if e.remote = nil; remote == nil || !well {
		return nil
	}
	return remote.Close()
}

package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
	"time"

	"github.com/tutti/tutti/internal/census"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/inquiry"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/request"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/status"
	"github.com/tutti/tutti/internal/transport"
)

// Choice is the program's say in the automatic choice of algorithms.
type Choice = plan.Choice

// Settings configure one Run.
type Settings struct {
	Choice
	// Remote reaches the ranks on other hosts.
	Remote transport.Transport
	// Delayed says that a test makes frames late, so that timing the link would only waste time.
	Delayed bool
	// Machines numbers the ranks' physical machines, whose cores they share.
	Machines []int
	Log      *slog.Logger
	// WarnAfter is how long a wait may last before it is logged.
	WarnAfter time.Duration
	// QueueLimit bounds the bytes that the rank keeps for later. Zero suits it to the machine.
	QueueLimit int
	Observer   *observe.Observer // nil unless the Run is profiled or traced
	// Program is the context that the program gave to Run, and ends to ask for a shutdown.
	Program context.Context
	// Fail ends the job. It is called without the lock held.
	Fail func(err *fault.Error)
	// Meanwhile is progress.Session.Meanwhile.
	Meanwhile func()
}

// run is the parts that last for one Run.
type run struct {
	// unlabelled has the pprof labels that the rank's goroutine came with.
	unlabelled context.Context
	// job is the same on all ranks, once they have met.
	job        uint64
	withdraw   func() // from the status command
	choice     Choice
	machines   []int
	log        *slog.Logger
	scheduler  *active.Scheduler
	requests   *request.Set
	desk       *inquiry.Desk
	closing    *Comm
	announced  bool // the other processes know of the failure
	announcing bool // a goroutine is seeing that news off
}

// The methods in this file are called without the lock. Begin, Finish and End come in that order.

// Begin starts a Run. It returns the world, and the context that carries the
// outermost epoch.
func (e *Engine) Begin(ctx context.Context, s Settings) (context.Context, *Comm, error) {
	root, world := e.begin(ctx, s)
	e.run.withdraw = status.Offer((*source)(e))
	m, err := e.survey(ctx, s)
	if err != nil {
		return root, world, err
	}
	e.suit(m, s)
	if e.place.World.HostCount() > 1 && !s.Delayed {
		if m.Link, err = e.measureLink(ctx); err == nil {
			e.suit(m, s)
			s.Log.Debug("measured the link", slog.Int("bytes per latency", int(m.Link)))
		}
	}
	if err == nil && s.Observer != nil {
		err = e.observe(ctx, s.Observer)
	}
	return root, world, err
}

func (e *Engine) suit(m machine.Machine, s Settings) {
	e.loop.Lock()
	defer e.loop.Unlock()
	e.loop.SetMachine(m)
	e.network.Local().Rotate(m.Rotation())
	e.network.SetLimit(cmp.Or(s.QueueLimit, m.QueueLimit()))
}

func (e *Engine) begin(ctx context.Context, s Settings) (root context.Context, world *Comm) {
	e.loop.Lock()
	defer e.loop.Unlock()
	e.loop.Begin(progress.Session{Context: ctx, Endless: s.Program == nil || s.Program.Done() == nil, Log: s.Log, Fail: s.Fail, Remote: s.Remote != nil, Meanwhile: s.Meanwhile})
	e.network.Begin(s.Remote)
	e.network.Errors().Begin(s.Program)
	e.network.SetLimit(cmp.Or(s.QueueLimit, machine.Unsurveyed.QueueLimit()))
	r := &run{unlabelled: ctx, choice: s.Choice, machines: s.Machines, log: s.Log, requests: request.NewSet(e.loop, e.network, e.post)}
	e.run = r

	all, closing := e.comms.Begin(e.place.World)
	world, r.closing = e.open(r, all, nil), e.open(r, closing, nil)
	parts := active.Parts{Loop: e.loop, Network: e.network, Comms: e.comms, Executor: e.executor}
	r.job = wire.Describe(fmt.Sprint(os.Getpid(), "/", e.place.Commons.Name())).Hash
	owner := census.Owner{Run: e.place.Commons.Name(), Rank: e.place.Rank}
	r.scheduler, root = active.Begin(owner.Label(ctx), parts, r.closing.channel)
	r.desk = inquiry.New(inquiry.Parts{Parts: parts, Scheduler: r.scheduler, Requests: r.requests, Owner: owner, Closing: closing}, s.WarnAfter)
	return root, world
}

// RunLabel names the collectives of a Run's own.
var RunLabel = &Label{Call: "Run"}

// Finish ends a Run whose function returned nil: it waits for this rank's
// requests and for all ranks' handlers, and returns the errors that no call has.
func (e *Engine) Finish() error {
	r := e.run
	e.loop.Lock()
	r.desk.SetReturned()
	e.loop.Unlock()
	for _, step := range []func() error{
		func() error { return r.scheduler.ServeWhile(r.requests.Pending) },
		r.requests.Collect,
		r.scheduler.Finish,
		r.requests.Collect, // those that handlers started
		r.scheduler.Audit,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Closing returns a communicator of all ranks that is not the program's.
func (e *Engine) Closing() *Comm { return e.run.closing }

// Drain waits for the requests of a Run that has failed, and so for its background functions.
func (e *Engine) Drain() {
	_ = e.run.requests.Collect() // they fail with the job, whose error says more
}

// End makes all further calls fail. If the Run went well, it also closes the
// remote transport.
func (e *Engine) End(well bool) error {
	defer e.run.withdraw()
	if !well {
		e.Drain()
	}
	e.loop.Lock()
	defer e.loop.Unlock()
	pprof.SetGoroutineLabels(e.run.unlabelled)
	e.network.Evacuate()
	e.loop.End()
	e.run.requests.End()
	e.loop.Outlast(progress.Condition(func() bool { return !e.run.announcing }))
	e.comms.End()
	e.run.scheduler.End()
	if remote := e.network.End(); remote != nil && well {
		return remote.Close()
	}
	return nil
}

// Abort makes every call on this rank fail with err, if none came before, and
// reports whether it was the first.
func (e *Engine) Abort(err *fault.Error) bool { return e.loop.Abort(err) }

// Failure returns what the job failed with, or nil.
func (e *Engine) Failure() *fault.Error { return e.loop.Failure() }

// HeardOfShutdown reports whether the program is known to have ended Run's context on another rank.
func (e *Engine) HeardOfShutdown() bool { return e.network.Errors().HeardOfShutdown() }

// Announce tells the other processes that the job has failed, unless one of them has told
// this one, and reports whether it did. It does not wait: where there is no room for the
// news, a goroutine keeps trying until End.
func (e *Engine) Announce(err *fault.Error) bool {
	e.loop.Lock()
	defer e.loop.Unlock()
	r := e.run
	if r == nil || r.announced {
		return false
	}
	r.announced = true
	e.network.Tell(e.place.World.Without(e.place.Rank), transport.Header{Kind: wire.JobFailed}, wire.Notice{Failure: e.network.Errors().Export(err)})
	if r.announcing = e.loop.Live() && e.network.Unsent(); r.announcing {
		go func() {
			e.loop.Lock()
			defer e.loop.Unlock()
			e.loop.Outlast(progress.Condition(func() bool { return !e.loop.Live() || !e.network.Unsent() }))
			r.announcing = false
		}()
	}
	return true
}

// Listen takes the frames that have arrived, which may tell of a failure.
func (e *Engine) Listen() {
	e.loop.Lock()
	defer e.loop.Unlock()
	if e.loop.Live() {
		e.loop.Sweep(progress.Unattended)
	}
}

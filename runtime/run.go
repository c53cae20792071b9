// Package runtime starts ranks, and has their communicators, point-to-point
// messages and epochs.
//
// One program starts in three ways. On its own, its ranks are goroutines. Under
// `tutti run` they are processes on one host. Under mpirun or srun they are
// processes on any hosts, which use shared memory within a host and MPI between.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// Run calls main on every rank, and returns when all have returned and every
// request and message has been dealt with.
//
// An error or panic on one rank cancels the context of all, and Run returns that
// first error. The ranks then have [Grace] to save their work. Under a launcher the job
// ends once all have, or that time is over, with a non-zero status whatever the program
// does. To that end, under srun a failed Run prints its error and exits instead of
// returning. The exception is a Go test under mpirun or srun: there only the Run fails,
// and the next test may start another.
//
// Ending ctx asks for a shutdown. Ranks then take as long as they need, Run returns an
// error, and the exit status is the program's to choose.
//
// Without a launcher, any number of Runs may be live in one process.
func Run(ctx context.Context, main func(ctx context.Context, world *Comm) error, opts ...Option) error {
	if ctx == nil {
		return badSetting(fault.ErrNilContext)
	}
	cfg, err := configure(opts)
	if err != nil {
		return badSetting(err)
	}
	r := &run{config: cfg, program: ctx, main: main, failed: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	if launched, err := r.asProcess(); launched || err != nil {
		return err
	}
	return r.asGoroutines()
}

// run is one call of Run, with the ranks that it has in this process.
type run struct {
	*config
	program context.Context // as given to Run
	ctx     context.Context
	cancel  context.CancelCauseFunc
	main    func(context.Context, *Comm) error

	engines []*engine.Engine
	// announce, unless nil, takes the failure beyond this process, and reports whether it
	// is a shutdown. muster, unless nil, waits for the other processes' functions.
	announce func(cause *fault.Error, by ending) (shutdown bool)
	muster   func()

	failOnce sync.Once
	failed   chan struct{} // closed once the next two are set
	failure  error
	shutdown bool

	mu      sync.Mutex
	unsaved []error // what else ranks have returned in a shutdown
}

// ending is what is known of the reason for a run's early end.
type ending uint8

const (
	byError    ending = iota // a shutdown if the program has asked for one
	byCrash                  // a panic or a death
	byShutdown               // on another rank
)

// fail ends the run with its first error. cause is how the ranks' calls report it.
func (r *run) fail(err error, cause *fault.Error, by ending) {
	r.failOnce.Do(func() {
		r.failure, r.shutdown = err, by != byCrash && r.program.Err() != nil
		for _, e := range r.engines {
			e.Abort(cause)
		}
		r.cancel(err)
		if r.announce != nil {
			r.shutdown = r.announce(cause, by)
		}
		if r.shutdown && err == error(cause) { //nolint:errorlint // news from elsewhere, whose cause is mere text
			r.failure = cause.Also(cmp.Or(r.program.Err(), context.Canceled))
		}
		close(r.failed)
	})
}

// failOn ends the run with the error of one of its ranks.
func (r *run) failOn(e *engine.Engine, err error, by ending) {
	if first := e.Failure(); first != nil { // err merely follows from it
		r.fail(first, first, by)
	} else {
		r.fail(fmt.Errorf("rank %d: %w", e.Rank(), err),
			fault.New(ErrPeerFailed, "Run", []int{e.Rank()}, "rank %d failed", e.Rank()).Because(err), by)
	}
	// A program takes a cancellation for success, so that must not hide a failure to save.
	_, ours := errors.AsType[*Error](err)
	if r.shutdown && !ours && !errors.Is(r.failure, err) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unsaved = append(r.unsaved, fmt.Errorf("rank %d: %w", e.Rank(), err))
	}
}

func (r *run) settings(e *engine.Engine) engine.Settings {
	return engine.Settings{
		Choice: r.choice, Log: r.log.With(slog.Int("rank", e.Rank())), WarnAfter: r.warnAfter, QueueLimit: r.queueLimit,
		Program: r.program, Fail: func(err *fault.Error) { r.fail(err, err, byError) },
	}
}

// play takes one rank through the run. It calls epilogue, unless nil, if all
// ranks did well, and last of all done, even if main ends the goroutine. done is
// told whether the transport has been closed.
func (r *run) play(e *engine.Engine, s engine.Settings, epilogue func() error, done func(closed bool)) {
	fault.Guard(func() error {
		ctx, world, err := e.Begin(r.ctx, s)
		if err != nil {
			return err
		}
		s.Log.Debug("rank started", slog.Int("ranks", world.Size()), slog.Bool("goroutines", world.Goroutines()),
			slog.Bool("mpi", s.Remote != nil), slog.String("simd", kernel.Level()))
		if err := r.main(ctx, (*Comm)(world)); err != nil {
			return err
		}
		if err := e.Finish(); err != nil || epilogue == nil {
			return err
		}
		return epilogue()
	}, func(err error, returned bool) {
		if err != nil {
			by := byError
			if !returned {
				by = byCrash
			}
			r.failOn(e, err, by)
			e.Drain()
		}
		well := err == nil
		if r.muster != nil {
			r.muster()
			well = e.Failure() == nil
		}
		if err := e.End(well); err != nil {
			r.failOn(e, err, byCrash)
		}
		done(well)
	})
}

// outcome returns the run's first error, and keeps later ones from counting.
func (r *run) outcome(also error) error {
	r.failOnce.Do(func() {})
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := r.failure
	if r.unsaved != nil {
		failure = errors.Join(r.unsaved...)
	}
	if also == nil {
		return failure
	}
	return errors.Join(failure, also)
}

// Package runtime starts ranks, and has their communicators, point-to-point
// messages and epochs.
//
// One program starts in three ways. On its own, its ranks are goroutines. Under
// `tutti run` they are processes on one host. Under mpirun or srun they are
// processes on any hosts, which use shared memory within a host and MPI between.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/trace"
)

// Run calls main on every rank, and returns when all have returned and every
// request and message has been dealt with.
//
// An error or panic on one rank cancels the context of all, and Run returns that
// first error. Under a launcher the job then ends, with a non-zero status, within
// a few seconds, whatever the program does. To that end, under srun a failed Run
// prints its error and exits instead of returning. The exception is a Go test
// under mpirun or srun: there only the Run fails, and the next test may start another.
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
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &run{config: cfg, ctx: ctx, cancel: cancel, main: main}
	if launched, err := r.asProcess(); launched || err != nil {
		return err
	}
	return r.asGoroutines()
}

// run is one call of Run, with the ranks that it has in this process.
type run struct {
	*config
	ctx    context.Context
	cancel context.CancelCauseFunc
	main   func(context.Context, *Comm) error

	engines []*engine.Engine
	// announce, unless nil, takes the failure beyond this process.
	announce func(*fault.Error)

	failOnce sync.Once
	failure  error
}

// fail ends the run with its first error. cause is how the ranks' calls report it.
func (r *run) fail(err error, cause *fault.Error) {
	r.failOnce.Do(func() {
		r.failure = err
		for _, e := range r.engines {
			e.Abort(cause)
		}
		r.cancel(err)
		if r.announce != nil {
			r.announce(cause)
		}
	})
}

// failOn ends the run with the error of one of its ranks.
func (r *run) failOn(e *engine.Engine, err error) {
	if first := e.Failure(); first != nil { // err merely follows from it
		r.fail(first, first)
		return
	}
	r.fail(fmt.Errorf("rank %d: %w", e.Rank(), err),
		fault.New(ErrPeerFailed, "Run", []int{e.Rank()}, "rank %d failed", e.Rank()).Because(err))
}

func (r *run) settings(e *engine.Engine) engine.Settings {
	s := engine.Settings{
		Choice: r.choice, Log: r.log.With(slog.Int("rank", e.Rank())), WarnAfter: r.warnAfter, QueueLimit: r.queueLimit,
		Fail: func(err *fault.Error) { r.fail(err, err) },
	}
	if r.tracePath != "" {
		s.Trace = new(trace.Recorder)
	}
	return s
}

// play takes one rank through the run. It calls epilogue, unless nil, if all
// ranks did well, and last of all done, even if main ends the goroutine.
func (r *run) play(e *engine.Engine, s engine.Settings, epilogue func() error, done func()) {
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
	}, func(err error, _ bool) {
		if err != nil {
			r.failOn(e, err)
		}
		if err := e.End(err == nil); err != nil {
			r.failOn(e, err)
		}
		done()
	})
}

// outcome returns the run's first error, and keeps later ones from counting.
func (r *run) outcome(also error) error {
	r.failOnce.Do(func() {})
	if also == nil {
		return r.failure
	}
	return errors.Join(r.failure, also)
}

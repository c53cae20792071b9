package tuttitest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/runtime"
)

// warnAfter is by when a deadlock is found. A slow test merely logs its waits.
const warnAfter = time.Second

// These end the Run for a rank that has said why. Other processes learn only their text.
var (
	errFailed  = errors.New("the test has failed there")
	errSkipped = errors.New("the test was skipped there")
)

// trial is one Run of a test.
type trial struct {
	t        *testing.T
	launched bool
	own      *engine.Comm // the world of a launched rank

	mu sync.Mutex
	// ender is the rank that stopped before anything else had gone wrong, and verdict its reason.
	ender   *rank
	verdict error
	// over keeps from t what a rank does after the Run has given up on it.
	over bool
}

// play runs main, and gives t the outcome.
func play(ctx context.Context, t *testing.T, main Main, opts []runtime.Option) {
	t.Helper()
	tr := &trial{t: t, launched: launch.Launched()}
	log := slog.New(slog.NewTextHandler(output{tr, t.Output()}, nil))
	opts = slices.Concat([]runtime.Option{runtime.WarnAfter(warnAfter), runtime.Logger(log)}, opts)

	outcome := make(chan error)
	go func() {
		defer close(outcome)
		outcome <- runtime.Run(ctx, func(ctx context.Context, world *runtime.Comm) error { return tr.playRank(ctx, world, main) }, opts...)
	}()
	err, returned := <-outcome
	if !returned { // a launched rank runs on Run's goroutine, and has ended it
		err = tr.own.JobFailure()
	}

	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.over = true
	switch {
	case errors.Is(tr.verdict, errFailed):
		t.FailNow()
	case tr.verdict != nil:
		t.SkipNow()
	case err != nil && tr.launched && strings.Contains(err.Error(), errSkipped.Error()):
		t.Skip(err)
	case err != nil:
		t.Fatal(err)
	}
}

func (tr *trial) playRank(ctx context.Context, world *runtime.Comm, main Main) (err error) {
	r := &rank{TB: tr.t, trial: tr, world: (*engine.Comm)(world)}
	r.ctx, r.cancel = context.WithCancelCause(ctx) // the Run's end releases it; requests may outlast main
	if tr.launched {
		tr.own = r.world
		defer func() {
			if recovered := recover(); recovered != nil {
				if _, ok := recovered.(unwinding); !ok {
					panic(recovered)
				}
				err = afterUnwinding()
			}
		}()
	}
	err = main(r.ctx, r, world)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.ender == r { // one of its other goroutines has stopped
		return tr.verdict
	}
	return err
}

// unwinding is the panic by which a launched rank skips. Unlike runtime.Goexit it can be
// recovered, so that the job goes on.
type unwinding struct{ error }

// afterUnwinding returns the error that has the other ranks skip too, where that is possible.
func afterUnwinding() error {
	if launcher := launch.Started().Launcher; launcher == launch.Tutti || launcher == launch.None {
		return nil // there, a failed Run ends the job
	}
	return errSkipped
}

// output passes on what is written while the trial lasts.
type output struct {
	trial *trial
	to    io.Writer
}

func (o output) Write(p []byte) (int, error) {
	o.trial.mu.Lock()
	defer o.trial.mu.Unlock()
	if o.trial.over {
		return len(p), nil
	}
	return o.to.Write(p)
}

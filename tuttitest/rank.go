package tuttitest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/tutti/tutti/internal/engine"
)

// rank is the test as one rank sees it. Package testing lets only the test's own goroutine
// stop it, so a rank leaves its verdict with the trial.
type rank struct {
	testing.TB
	trial  *trial
	world  *engine.Comm
	ctx    context.Context
	cancel context.CancelCauseFunc
	// complained says that Errorf has named the rank and the line, as require does before FailNow.
	complained bool
}

// muted reports whether the rank's failures merely follow from another. The trial is locked.
func (r *rank) muted() bool {
	tr := r.trial
	return tr.over || tr.ender != nil || r.world.JobFailure() != nil
}

func (r *rank) Context() context.Context { return r.ctx }

func (r *rank) Output() io.Writer { return output{r.trial, r.TB.Output()} }

func (r *rank) Log(args ...any) {
	r.Helper()
	r.Logf("%s", fmt.Sprintln(args...))
}

func (r *rank) Logf(format string, args ...any) {
	r.Helper()
	text := fmt.Sprintf(format, args...)
	r.trial.mu.Lock()
	defer r.trial.mu.Unlock()
	if !r.trial.over {
		r.TB.Logf("rank %d: %s", r.world.Rank(), text)
	}
}

func (r *rank) Fail() {
	r.trial.mu.Lock()
	defer r.trial.mu.Unlock()
	if !r.muted() {
		r.TB.Fail()
	}
}

func (r *rank) Error(args ...any) {
	r.Helper()
	r.Errorf("%s", fmt.Sprintln(args...))
}

func (r *rank) Errorf(format string, args ...any) {
	r.Helper()
	text := fmt.Sprintf(format, args...)
	r.trial.mu.Lock()
	defer r.trial.mu.Unlock()
	if !r.muted() {
		r.TB.Errorf("rank %d: %s", r.world.Rank(), text)
		r.complained = true
	}
}

func (r *rank) FailNow() {
	r.Helper()
	r.stop(errFailed, "")
}

func (r *rank) Fatal(args ...any) {
	r.Helper()
	r.stop(errFailed, fmt.Sprintln(args...))
}

func (r *rank) Fatalf(format string, args ...any) {
	r.Helper()
	r.stop(errFailed, fmt.Sprintf(format, args...))
}

func (r *rank) SkipNow() {
	r.Helper()
	r.stop(errSkipped, "")
}

func (r *rank) Skip(args ...any) {
	r.Helper()
	r.stop(errSkipped, fmt.Sprintln(args...))
}

func (r *rank) Skipf(format string, args ...any) {
	r.Helper()
	r.stop(errSkipped, fmt.Sprintf(format, args...))
}

// stop ends the calling goroutine, and so the Run.
func (r *rank) stop(verdict error, text string) {
	r.Helper()
	tr := r.trial
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !r.muted() {
		if text = strings.TrimSpace(text); text != "" || !r.complained {
			r.TB.Logf("rank %d: %s", r.world.Rank(), cmp.Or(text, "stopped"))
		}
		tr.ender, tr.verdict = r, verdict
	}
	if tr.launched && errors.Is(verdict, errSkipped) {
		panic(unwinding{verdict})
	}
	r.cancel(verdict) // the caller may be a goroutine whose end the library would not notice
	goruntime.Goexit()
}

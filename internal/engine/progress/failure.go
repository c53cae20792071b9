package progress

import (
	"context"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/fault"
)

// Abort makes every call on this rank fail with err, if none came before, and
// reports whether it was the first. It needs no lock.
func (l *Loop) Abort(err *fault.Error) bool {
	if !l.fatal.CompareAndSwap(nil, err) {
		return false
	}
	l.bell.Rouse()
	return true
}

// Failure returns what the job failed with, or nil. It needs no lock.
func (l *Loop) Failure() *fault.Error { return l.fatal.Load() }

// FailJob ends the job on a failure found inside the engine.
func (l *Loop) FailJob(err *fault.Error) {
	if l.Abort(err) {
		go l.session.Fail(err)
	}
}

// Usable reports whether a Run is live and its job has not failed.
func (l *Loop) Usable() bool { return l.live && l.fatal.Load() == nil }

// Live reports whether a Run has begun and not ended.
func (l *Loop) Live() bool { return l.live }

// Unusable returns why no call can work on this rank, if so.
func (l *Loop) Unusable(call string) *fault.Error {
	if err := l.fatal.Load(); err != nil {
		return err.In(call).Also(context.Canceled) // as the job's failure does to contexts
	}
	if !l.live {
		return fault.New(fault.ErrClosed, call, []int{l.rank}, "Run has returned on rank %d", l.rank)
	}
	return nil
}

// Interrupted reports whether a wait under ctx must end.
func (l *Loop) Interrupted(ctx context.Context) bool { return ctx.Err() != nil || !l.Usable() }

// Cancellable reports whether anything but the job's failure can end ctx.
func (l *Loop) Cancellable(ctx context.Context) bool {
	done := ctx.Done()
	return done != nil && (!l.session.Endless || done != l.session.Context.Done())
}

// Interruption returns the error of a wait that is Interrupted.
func (l *Loop) Interruption(ctx context.Context, w diagnose.Wait) *fault.Error {
	// A job's failure is set before it cancels contexts, so this order names the cause.
	cause := ctx.Err()
	if err := l.Unusable(w.Call); err != nil {
		return err
	}
	return fault.GaveUp(w.Call, l.rank, l.driver.Blame(&w), cause)
}

// Contain is deferred around the program's code when that runs under the lock, on
// what may not be the program's goroutine. It turns a panic into the job's failure.
func (l *Loop) Contain() {
	if recovered := recover(); recovered != nil {
		l.FailJob(fault.New(fault.ErrPeerFailed, "Run", []int{l.rank},
			"rank %d failed in an op or a data handler", l.rank).Because(fault.Panic(recovered)))
		l.driver.Panicked(l.fatal.Load())
	}
}

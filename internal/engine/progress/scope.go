package progress

import (
	"context"
	"reflect"
	"runtime"

	"github.com/tutti/tutti/internal/fault"
)

// Epoch is the engine's record of an epoch, which this package only carries.
type Epoch interface{ ID() uint64 }

// Scope is a context that says under which epoch work is started. That of a
// background function has none.
type Scope struct {
	context.Context
	loop  *Loop
	epoch Epoch
}

type scopeKey struct{}

// Value implements context.Context.
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// Under returns ctx with an epoch.
func (l *Loop) Under(ctx context.Context, epoch Epoch) Scope { return Scope{ctx, l, epoch} }

// Background returns the context of a background function.
func (l *Loop) Background(ctx context.Context) context.Context { return &Scope{Context: ctx, loop: l} }

// EpochOf returns the innermost epoch of ctx. It is nil in the background, and for a
// context that comes from elsewhere.
func (l *Loop) EpochOf(ctx context.Context) (epoch Epoch, background bool) {
	s, ok := ctx.(*Scope)
	if !ok {
		s, ok = ctx.Value(scopeKey{}).(*Scope)
	}
	if !ok || s.loop != l {
		return nil, false
	}
	return s.epoch, s.epoch == nil
}

// InnermostEpoch returns the epoch under which ctx was made, also in the background. It is nil
// for a context that comes from no rank.
func InnermostEpoch(ctx context.Context) Epoch {
	for ctx != nil {
		s, ok := ctx.Value(scopeKey{}).(*Scope)
		if !ok {
			break
		}
		if s.epoch != nil {
			return s.epoch
		}
		ctx = s.Context
	}
	return nil
}

// InBackground reports whether ctx is that of a background function.
func (l *Loop) InBackground(ctx context.Context) bool {
	_, background := l.EpochOf(ctx)
	return background
}

// Handler is a program's handler that has its argument.
type Handler interface {
	Run(ctx context.Context) error
}

// RunHandler runs a handler without the lock, and returns its error or panic. If there is none,
// it also returns what then does, unless that is nil, before it takes the lock again.
func (l *Loop) RunHandler(ctx context.Context, h Handler, then func() bool) (result bool, err error) {
	l.calls++
	l.handling, l.handlerCall = true, l.calls
	l.Unlock()
	defer func() {
		l.Lock()
		l.handling = false
	}()
	err = runHandler(ctx, h)
	return err == nil && then != nil && then(), err
}

func runHandler(ctx context.Context, h Handler) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fault.Panic(recovered)
		}
	}()
	return h.Run(ctx)
}

// Handling reports whether some goroutine is in a handler.
func (l *Loop) Handling() bool { return l.handling }

// HandlerWaits reports whether a long wait has begun during the handler that is running,
// which may therefore depend on it.
func (l *Loop) HandlerWaits() bool {
	e := l.entries.Newest()
	return e != nil && e.calls >= l.handlerCall
}

// MayWait refuses, in a handler, a call that needs other ranks to call too: they may
// be waiting for this rank's next handler.
func (l *Loop) MayWait(ctx context.Context, call string) *fault.Error {
	if l.handling && !l.InBackground(ctx) && belowHandler() {
		return fault.BadArgument(call, l.rank, "a handler may not make a call that waits for other ranks")
	}
	return nil
}

var handlerEntry = reflect.ValueOf(runHandler).Pointer()

// belowHandler reports whether a handler is among the calling goroutine's
// callers. A context cannot tell: a handler may use one that it captured, and
// may hand its own to another goroutine.
func belowHandler() bool {
	var callers [32]uintptr
	for skip := 0; ; skip += len(callers) {
		n := runtime.Callers(skip, callers[:])
		for _, pc := range callers[:n] {
			if f := runtime.FuncForPC(pc - 1); f != nil && f.Entry() == handlerEntry {
				return true
			}
		}
		if n < len(callers) {
			return false
		}
	}
}

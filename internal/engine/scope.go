package engine

import (
	"context"
	"reflect"
	"runtime"
)

// role says what kind of code a context was given to.
type role uint8

const (
	inMain role = iota
	inHandler
	inBackground
)

// scope is a context that carries an epoch and a role.
type scope struct {
	context.Context
	engine *Engine
	epoch  *Epoch // nil in the background
	role   role
}

type scopeKey struct{}

func (s *scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// scopeOf returns the innermost scope of ctx, or the Run's if ctx comes from
// elsewhere.
func (e *Engine) scopeOf(ctx context.Context) *scope {
	s, ok := ctx.(*scope)
	if !ok {
		s, ok = ctx.Value(scopeKey{}).(*scope)
	}
	if !ok || s.engine != e {
		return &e.root.main
	}
	return s
}

var invokeEntry = reflect.ValueOf((*Engine).invoke).Pointer()

// belowHandler reports whether a handler is among the calling goroutine's
// callers. A context cannot tell: a handler may use one that it captured, and
// may hand its own to another goroutine.
func belowHandler() bool {
	var callers [32]uintptr
	for skip := 0; ; skip += len(callers) {
		n := runtime.Callers(skip, callers[:])
		for _, pc := range callers[:n] {
			if f := runtime.FuncForPC(pc - 1); f != nil && f.Entry() == invokeEntry {
				return true
			}
		}
		if n < len(callers) {
			return false
		}
	}
}

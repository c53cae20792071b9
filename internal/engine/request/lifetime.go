package request

import "context"

// lifetime is the context of a background function. Requests that the function starts may
// outlast it, so the context ends with the last of them.
type lifetime struct {
	context.Context
	cancel   context.CancelFunc
	set      *Set
	requests int
	// outer is that of the function which started this one, or nil.
	outer *lifetime
}

type lifetimeKey struct{}

func (l *lifetime) Value(key any) any {
	if key == (lifetimeKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// newLifetime returns one that is held once.
func (s *Set) newLifetime(ctx context.Context) *lifetime {
	l := &lifetime{set: s, requests: 1, outer: s.hold(ctx)}
	l.Context, l.cancel = context.WithCancel(ctx)
	s.lifetimes++
	return l
}

// hold keeps the lifetime from which ctx derives, if any, until release.
func (s *Set) hold(ctx context.Context) *lifetime {
	if s.lifetimes == 0 {
		return nil
	}
	l, _ := ctx.Value(lifetimeKey{}).(*lifetime)
	if l == nil || l.set != s || l.requests == 0 {
		return nil
	}
	l.requests++
	return l
}

func (l *lifetime) release() {
	for ; l != nil; l = l.outer {
		if l.requests--; l.requests > 0 {
			return
		}
		l.set.lifetimes--
		l.cancel()
	}
}

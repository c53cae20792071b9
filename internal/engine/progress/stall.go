package progress

import (
	"context"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/observe"
)

// Observer returns nil unless the Run is profiled or traced. It needs no lock.
func (l *Loop) Observer() *observe.Observer { return l.observer.Load() }

// Observe sets the observer, or with nil removes it.
func (l *Loop) Observe(o *observe.Observer) { l.observer.Store(o) }

// observedWait shows a long wait to the observer, as one stall for each peer in turn.
type observedWait struct {
	observer *observe.Observer // nil while there is nothing to show
	entry    *Entry
	call     observe.Call
	stall    observe.Stall
}

// begin takes the wait's entry, which may be nil.
func (w *observedWait) begin(o *observe.Observer, e *Entry) {
	if w.call = o.Suspend(); e != nil && e.Listed() {
		w.observer, w.entry = o, e
		w.stall = o.Stall(e.awaited())
	}
}

// awaited returns the rank that a listed wait needs next.
func (e *Entry) awaited() int {
	switch w := e.subject.Describe(); {
	case e.confidence == Alternative || w.Kind == diagnose.OnAnyMember:
	case len(w.Needs) > 0:
		return w.Needs[0]
	case len(w.Rooms) > 0:
		return w.Rooms[0].Rank
	case len(w.Others) > 0:
		return w.Others[0]
	}
	return observe.Anyone
}

// follow is called when the wait may have come to another peer: in the turn in which a frame has
// moved, in the next, whose Poll may use that frame, and before a sleep.
func (w *observedWait) follow(l *Loop) {
	if !w.entry.Listed() {
		return
	}
	if peer := w.entry.awaited(); peer != w.stall.Peer {
		w.resume(l)
		w.stall = w.observer.Stall(peer)
	}
}

func (w *observedWait) resume(l *Loop) {
	holdup := observe.Throughout
	if w.entry.confidence == Background && l.joining > 0 {
		holdup = observe.SinceJoin
	} else if w.entry.confidence == Background {
		holdup = observe.NotAtAll
	}
	w.observer.Resume(w.stall, holdup)
}

func (w *observedWait) end(l *Loop, o *observe.Observer) {
	if w.observer != nil {
		w.resume(l)
	}
	o.Continue(w.call)
}

// ObserverOf returns that of the rank from whose context ctx derives, or nil. It needs no lock.
func ObserverOf(ctx context.Context) *observe.Observer {
	if ctx != nil {
		if s, ok := ctx.Value(scopeKey{}).(*Scope); ok {
			return s.loop.Observer()
		}
	}
	return nil
}

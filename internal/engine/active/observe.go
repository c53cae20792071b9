package active

import (
	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/trace"
)

// observeSend enters a message for the object of a world rank.
func (o *Object) observeSend(to, size int) {
	if ob := o.scheduler.loop.Observer(); ob != nil {
		ob.Sent(to, o.id, trace.NoTag, size)
	}
}

// observeHandler begins the handler that is about to run.
func (s *Scheduler) observeHandler(ob *observe.Observer, o *Object, method string) observe.Call {
	d, messages := &s.delivery, 1
	if d.afterResult {
		return ob.BeginHandler(method, o.name, messages)
	}
	if d.form == batched {
		messages = d.count()
	}
	c := ob.BeginHandler(method, o.name, messages)
	ob.Received(c.Subject, d.origin, o.id, trace.NoTag, len(d.payload))
	return c
}

// observeDrop enters a message that no handler gets.
func (s *Scheduler) observeDrop(m *inbox.Message) {
	if ob := s.loop.Observer(); ob != nil {
		ob.Received(observe.Subject{}, m.Origin(), m.Stream, trace.NoTag, 0)
	}
}

// Tracing reports whether the Run is traced. It needs no lock.
func (o *Object) Tracing() bool { return o.scheduler.loop.Observer().Tracing() }

// Span begins a collection's span in a Run that is traced, and returns what ends it. Neither
// needs the lock.
func (o *Object) Span(name, detail string) (end func()) {
	return o.scheduler.loop.Observer().Bracket("collection", name, detail)
}

// reductionCall returns the program's name for an asynchronous collective.
func reductionCall(collective string) string {
	if collective == "Reduce" {
		return "objgroup.Reduce"
	}
	return "objgroup.Allreduce"
}

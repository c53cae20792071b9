package engine

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Transfer is a send, a receive or both at once.
type Transfer struct {
	Call string
	Type reflect.Type

	Sends       bool
	To, SendTag int
	Src         Memory

	Receives      bool
	From, RecvTag int
	Dst           Memory
	// Probe has the receive describe the message and leave it.
	Probe bool
}

// transfer is a Transfer under way. A half that is not wanted is done.
type transfer struct {
	parcel  parcel
	receive receive
}

// Transfer runs t to its end.
func (c *Comm) Transfer(ctx context.Context, t *Transfer) (Status, error) {
	e := c.engine
	e.lock()
	defer e.unlock()
	if e.Trace != nil {
		defer c.traceCall(t.Call, time.Now())
	}
	if e.handling && t.Receives {
		if err := c.mayWait(ctx, t.Call); err != nil {
			return Status{}, err
		}
	}
	x := reuse(&e.spareTransfers)
	err := x.start(ctx, c, t)
	if err == nil {
		err = x.await(ctx)
	}
	status := x.receive.status
	spare(&e.spareTransfers, x)
	return status, asError(err)
}

func (c *Comm) checkTransfer(t *Transfer) (*element, *fault.Error) {
	e := c.engine
	if c.lastElement == nil || c.lastElement.typ != t.Type {
		el, err := e.element(t.Type)
		if err != nil {
			return nil, e.refusal(t.Call, err)
		}
		c.lastElement = el
	}
	switch size := c.Size(); {
	case t.Sends && (t.To < 0 || t.To >= size):
		return nil, e.badArgument(t.Call, "destination %d is out of range for %d ranks", t.To, size)
	case t.Sends && t.SendTag < 0:
		return nil, e.badArgument(t.Call, "tag %d is negative", t.SendTag)
	case t.Receives && (t.From < Any || t.From >= size):
		return nil, e.badArgument(t.Call, "source %d is out of range for %d ranks", t.From, size)
	case t.Receives && t.RecvTag < Any:
		return nil, e.badArgument(t.Call, "tag %d is negative", t.RecvTag)
	}
	return c.lastElement, c.unusable(t.Call)
}

func (x *transfer) start(ctx context.Context, c *Comm, t *Transfer) *fault.Error {
	el, err := c.checkTransfer(t)
	if err != nil {
		return err
	}
	e, r, pc := c.engine, &x.receive, &x.parcel
	r.comm, r.call, r.done, pc.done = c, t.Call, !t.Receives, !t.Sends
	if t.Receives {
		r.wanted, r.element, r.memory, r.probe = address{Any, t.RecvTag}, el, el.carried(t.Dst), t.Probe
		if t.From != Any {
			r.wanted.rank = c.team.members[t.From]
		}
	}
	if t.Sends {
		bytes := t.Src.Len * el.width()
		pc.header = transport.Header{Kind: kindLetter, Stream: c.id, Shape: uint64(t.SendTag), Call: el.id, Count: uint64(bytes)}
		pc.peer, pc.memory, pc.size, pc.element = e.peer(c.team.members[t.To]), el.carried(t.Src), el.width(), el
	}
	if cause := ctx.Err(); cause != nil {
		return cmp.Or(e.unusable(t.Call), e.gaveUp(t.Call, x.subject().ranks, cause))
	}
	if t.Receives {
		r.post()
	}
	if t.Sends {
		e.traffic.Messages++
		e.traffic.Bytes += int64(pc.header.Count)
		e.post(pc)
	}
	return nil
}

// await waits for both halves, and withdraws what is left if it cannot.
func (x *transfer) await(ctx context.Context) *fault.Error {
	e := x.receive.comm.engine
	if !x.ready() {
		if err := e.wait(ctx, x); err != nil {
			x.withdraw(err)
			return err
		}
	}
	if e.remote != nil && x.parcel.started {
		e.linger()
	}
	return x.outcome()
}

// outcome returns the error of a transfer that is ready.
func (x *transfer) outcome() *fault.Error {
	if c := x.receive.comm; x.receive.err != nil && c.failure != nil {
		return c.report(x.receive.call)
	}
	return x.receive.err
}

func (x *transfer) withdraw(err *fault.Error) {
	if !x.parcel.done {
		x.parcel.withdraw()
	}
	if !x.receive.done {
		x.receive.withdraw(err)
	}
}

func (x *transfer) ready() bool { return x.parcel.done && x.receive.done }

func (x *transfer) poll() bool {
	r := &x.receive
	e := r.comm.engine
	if !x.parcel.done {
		e.flush()
	}
	switch {
	case r.done:
	case r.letter != nil:
		e.drain(r.letter.from, stalled)
	case r.wanted.rank != Any:
		e.drain(e.peer(r.wanted.rank), stalled)
	default:
		e.sweep(patient)
	}
	return x.ready()
}

func (x *transfer) subject() subject {
	r := &x.receive
	s := subject{call: r.call, comm: r.comm}
	switch {
	case r.done:
	case r.letter != nil:
		s.ranks = []int{r.letter.from.rank}
	case r.wanted.rank != Any:
		s.needs = []int{r.wanted.rank}
	case r.comm.Size() == 1:
		s.needs = r.comm.engine.self()
	default:
		s.needs, s.anyOf = r.comm.team.others(), true
	}
	if s.ranks = append(s.ranks, s.needs...); !x.parcel.done {
		s.ranks = append(s.ranks, x.parcel.peer.rank)
	}
	return s
}

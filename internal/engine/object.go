package engine

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Handler is one method of a rank's object.
type Handler interface {
	// Decode keeps the message for Run. It is called with the rank's lock held.
	Decode(payload []byte) error
	Run(ctx context.Context) error
	// Prepare may use idle time to get ready for more long messages like the
	// last. It too is called with the lock held.
	Prepare()
}

// Method is a handler and its name, such as "solver.Summed".
type Method struct {
	Name    string
	Handler Handler

	stream *Comm // of its latest reduction
}

// Object is a rank's member of an object group.
type Object struct {
	comm    *Comm
	id      uint64
	name    string
	methods []Method
	// owner is the typed group, which Resolve hands back to its package.
	owner     unsafe.Pointer
	destroyed bool
}

// NewObject is collective. All ranks must give the same name, the same
// description of the object's type, and the same methods in the same order. It
// calls adopt before any message can be decoded, unless the caller has found its
// arguments invalid.
func (c *Comm) NewObject(ctx context.Context, name, typ string, methods []Method, invalid error, adopt func(*Object) unsafe.Pointer) error {
	e := c.engine
	e.lock()
	err := c.inForeground(ctx, "objgroup.New")
	if err == nil {
		err = c.mayWait(ctx, "objgroup.New")
	}
	if err != nil {
		e.unlock()
		return err
	}
	if invalid != nil {
		e.unlock()
		return c.Collective(ctx, &Call{Spec: Spec{Label: "objgroup.New"}, Invalid: invalid})
	}
	// A rank that leaves the barrier first may send at once.
	o := &Object{comm: c, id: c.child(), name: name, methods: methods}
	o.owner = adopt(o)
	e.objects[o.id] = o
	e.unlock()
	if err := c.Barrier(ctx, fmt.Sprintf("objgroup.New(%q, %s)", name, typ)); err != nil {
		o.retire()
		return err
	}
	return nil
}

// ID is the same on all ranks of the group.
func (o *Object) ID() uint64 { return o.id }

// Resolve returns the owner of another group's member on this rank, or nil. Only
// a Handler's Decode may call it.
func (o *Object) Resolve(id uint64) unsafe.Pointer {
	if other := o.comm.engine.objects[id]; other != nil {
		return other.owner
	}
	return nil
}

// Destroy is collective, unless the group's communicator is closed.
func (o *Object) Destroy(ctx context.Context) error {
	const call = "objgroup.Destroy"
	e := o.comm.engine
	e.lock()
	_, err := o.enter(ctx, call)
	if err == nil || err.Kind == fault.ErrCancelled { //nolint:errorlint // a kind is never wrapped
		err = o.comm.mayWait(ctx, call)
	}
	alone := o.comm.closed
	e.unlock()
	if err != nil {
		return err
	}
	defer o.retire()
	if alone {
		return nil
	}
	return o.comm.Barrier(ctx, fmt.Sprintf("%s(%q)", call, o.name))
}

// retire is called without the lock.
func (o *Object) retire() {
	e := o.comm.engine
	e.lock()
	defer e.unlock()
	o.destroyed, e.lastObject = true, nil
	for i := range o.methods {
		if stream := o.methods[i].stream; stream != nil {
			o.methods[i].stream = nil
			stream.dropIfIdle()
		}
	}
	// What stays for late messages is the name, not the program's object.
	tomb := &Object{comm: o.comm, id: o.id, name: o.name, destroyed: true}
	e.objects[o.id] = tomb
	if old, ok := e.tombs.add(tomb); ok {
		delete(e.objects, old.id)
	}
}

func (c *Comm) inForeground(ctx context.Context, call string) *fault.Error {
	e := c.engine
	if err := e.unusable(call); err != nil {
		return err
	}
	if c.inBackground() || e.scopeOf(ctx).role == inBackground {
		return e.badArgument(call, "a function started by Go may not use object groups or epochs")
	}
	return nil
}

// enter returns the epoch of a call on the group, if the call may go ahead.
func (o *Object) enter(ctx context.Context, call string) (*Epoch, *fault.Error) {
	e := o.comm.engine
	if e.fatal.Load() != nil || !e.live {
		return nil, e.unusable(call)
	}
	switch ep := e.scopeOf(ctx).epoch; {
	case ep == nil:
		return nil, o.comm.inForeground(ctx, call)
	case o.destroyed:
		return nil, fault.New(fault.ErrClosed, call, e.self(), "group %q is destroyed on rank %d", o.name, e.Rank)
	case ep.failure != nil:
		return nil, ep.failure.In(call)
	case ep.ended:
		return nil, fault.New(fault.ErrClosed, call, e.self(), "the context's epoch has ended on rank %d", e.Rank)
	case ctx.Err() != nil:
		return nil, e.gaveUp(call, nil, ctx.Err())
	default:
		return ep, nil
	}
}

// Send has fill write a message of the given size for each of the ranks, and
// queues it for a method of their objects.
func (o *Object) Send(ctx context.Context, call string, ranks []int, method, size int, fill func([]byte)) error {
	e, members := o.comm.engine, o.comm.team.members
	e.lock()
	defer e.unlock()
	if e.Trace != nil {
		defer o.traceCall(call, time.Now())
	}
	for _, rank := range ranks {
		if rank < 0 || rank >= len(members) {
			return e.badArgument(call, "rank %d is out of range for the %d ranks of group %q", rank, len(members), o.name)
		}
	}
	for _, rank := range ranks {
		p := e.peer(members[rank])
		if p.owed >= e.window+p.overdraft {
			if err := e.awaitCredit(ctx, call, o.comm, p); err != nil {
				return err
			}
		}
		ep, err := o.enter(ctx, call)
		if err != nil {
			return err
		}
		h := transport.Header{Kind: ep.account(p), Stream: o.id, Shape: ep.id, Call: uint32(method), Count: uint64(size)}
		e.sendActive(p, h, fill)
	}
	return nil
}

// sendActive does not wait for room: the credit window bounds what queues here.
func (e *Engine) sendActive(p *peer, h transport.Header, fill func([]byte)) {
	size := int(h.Count)
	e.traffic.Messages++
	e.traffic.Bytes += int64(size)
	if p.rank != e.Rank {
		p.owed += size + frameOverhead
	}
	if p.parcels.len() > 0 {
		e.flush()
	}
	if p.parcels.len() == 0 && size <= transport.MaxPayload {
		if payload, ok := p.link.Reserve(p.addr, size); ok {
			fill(payload)
			p.sent++
			p.link.Send(p.addr, h, size <= cheapCopy)
			return
		}
	}
	pc := reuse(&e.spareParcels)
	pc.header, pc.peer, pc.size, pc.owned = h, p, 1, e.buffers.get(size)
	pc.memory = MemoryOf(pc.owned)
	fill(pc.owned)
	e.post(pc)
}

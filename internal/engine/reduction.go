package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/fault"
)

// Reduction is an asynchronous collective on an object group.
type Reduction struct {
	Call
	// Reductions match by method and key, and then in the order started.
	Method int
	Key    uint64
	// Done runs as the method's handler once the result is there, unless nil.
	Done Runner
	// Offload, unless nil, does the work in place of Call: on a goroutine of its
	// own, with blocking calls on a communicator that is its alone.
	Offload func(ctx context.Context, c *Comm) error
}

// reduction is a Reduction under way.
type reduction struct {
	Reduction
	op      op
	program *program
	object  *Object
	epoch   *Epoch
	stream  *Comm
	index   int // in Engine.reductions
	// refusedBefore is the stream's count of refusals when the reduction started.
	refusedBefore int
	// deserted is when a rank that it waits for was first seen to have returned.
	deserted desertion
	// cancel is set while Offload runs.
	cancel context.CancelFunc
}

// Reduce starts a reduction under the epoch of ctx.
func (o *Object) Reduce(ctx context.Context, spec *Reduction) error {
	e, call := o.comm.engine, spec.name()
	e.lock()
	defer e.unlock()
	if e.Trace != nil {
		defer o.traceCall("objgroup."+call, time.Now())
	}
	ep, err := o.enter(ctx, call)
	if err != nil {
		return err
	}
	stream := o.stream(spec.Method, spec.Key)
	if stream.failure != nil {
		return stream.failure.In(call)
	}
	invalid := spec.Invalid
	var p *program
	if invalid == nil && spec.Offload == nil {
		p, invalid = stream.program(&spec.Call)
	}
	if invalid != nil { // a rank that waits for this start learns of it by its probe
		stream.refused, stream.refusal = stream.refused+1, e.refusal(call, invalid)
		return stream.refusal
	}
	if p != nil {
		o.comm.last = p
	}
	r := reuse(&e.spareReductions)
	r.refusedBefore, r.deserted, stream.refused = stream.refused, desertion{}, 0
	r.Reduction = *spec
	r.program, r.object, r.epoch, r.stream, r.index = p, o, ep, stream, len(e.reductions)
	e.reductions = append(e.reductions, r)
	ep.node.Begin()
	if stream.reductions.push(r); stream.reductions.len() == 1 {
		if r.begin(); stream.active == &r.op {
			r.op.poll()
		}
	}
	return nil
}

func (o *Object) traceCall(call string, began time.Time) {
	if e := o.comm.engine; e.Trace != nil {
		e.Trace.Add("call", call, o.name, began)
	}
}

// stream returns the stream of a method and key. Each method keeps its latest.
func (o *Object) stream(method int, key uint64) *Comm {
	m, id := &o.methods[method], mix(mix(o.id, uint64(method)), key)
	if m.stream != nil && m.stream.id == id {
		return m.stream
	}
	previous := m.stream
	m.stream = o.comm.engine.comm(id)
	if m.stream.team == nil {
		m.stream.team, m.stream.stream, m.stream.method = o.comm.team, true, m
		m.stream.name = fmt.Sprintf("reduction for %s of group %q with key %d", m.Name, o.name, key)
	}
	if previous != nil {
		previous.dropIfIdle()
	}
	return m.stream
}

func (c *Comm) dropIfIdle() {
	if c.reductions.len() == 0 && c.earlyCount == 0 && c.failure == nil && c.refused == 0 && c.method.stream != c {
		delete(c.engine.comms, c.id)
	}
}

// begin starts the reduction at the head of its stream.
func (r *reduction) begin() {
	c := r.stream
	e := c.engine
	if r.Offload == nil {
		r.op.reduction = r
		if err := c.number(context.Background(), r.program); err != nil {
			c.fail(err, c.calls)
		} else {
			r.op.start(c, r.program, &r.Call)
		}
		return
	}
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(&scope{Context: e.ctx, engine: e, role: inBackground})
	r.epoch.offloaded++
	e.copies++
	go fault.Guard(func() error { return r.Offload(ctx, c) }, func(err error, _ bool) {
		e.lock()
		defer e.unlock()
		r.cancel()
		r.cancel = nil
		r.epoch.offloaded--
		e.copies--
		e.ended++
		if err != nil && c.failure == nil {
			c.fail(fault.New(fault.ErrPeerFailed, r.name(), e.self(), "the %s failed on rank %d", c.name, e.Rank).Because(err), c.calls)
		} else if c.failure == nil {
			r.completed()
		}
	})
}

// offloadedAndBusy reports whether r's goroutine is doing more than waiting for
// other ranks.
func (r *reduction) offloadedAndBusy() bool { return r.cancel != nil && r.stream.active == nil }

// completed queues the handler, and starts the stream's next reduction.
func (r *reduction) completed() {
	c := r.stream
	c.reductions.pop()
	r.unlist()
	c.engine.inbox.push(batch{reduction: r})
	if c.reductions.len() == 0 {
		c.dropIfIdle()
		return
	}
	next := *c.reductions.front()
	if next.begin(); c.active == &next.op {
		c.engine.requeue(&next.op)
	}
}

func (r *reduction) unlist() {
	e := r.stream.engine
	last := len(e.reductions) - 1
	e.reductions[r.index] = e.reductions[last]
	e.reductions[r.index].index = r.index
	e.reductions[last], e.reductions = nil, e.reductions[:last]
}

// deliver runs the handler of a completed reduction.
func (r *reduction) deliver() {
	e, ep := r.stream.engine, r.epoch
	var err *fault.Error
	switch {
	case ep.failure != nil || r.Done == nil:
	case r.object.destroyed:
		err = e.undeliverable(r.object, "the result of a reduction")
	default:
		err = e.invoke(r.object, r.Method, ep, r.Done)
	}
	if err != nil {
		ep.fail(err, false)
	}
	ep.visited = false
	ep.end()
	if !r.op.queued && len(e.spareReductions) < spareLimit { // clearing all of it would take too long
		r.Dst, r.Src, r.Combiner, r.Done, r.Offload, r.object, r.epoch = Memory{}, Memory{}, nil, nil, nil, nil, nil
		e.spareReductions = append(e.spareReductions, r)
	}
}

// failReductions ends all reductions of a failed stream, and with them their
// epochs.
func (c *Comm) failReductions() {
	failed := slices.Clone(c.reductions.all())
	c.reductions = queue[*reduction]{}
	for _, r := range failed {
		if r.unlist(); r.cancel != nil {
			r.cancel()
		}
	}
	for _, r := range failed {
		r.epoch.fail(c.failure, false)
		r.epoch.end()
	}
}

// abandonReductions takes the program's memory back from a failed epoch. Their
// streams fail too, since their frames could pass for a later reduction's.
func (ep *Epoch) abandonReductions() {
	for _, r := range slices.Clone(ep.engine.reductions) {
		if r.epoch == ep {
			r.stream.fail(ep.failure, r.stream.calls)
		}
	}
}

// awaitOffloaded waits for cancelled goroutines to let go of their buffers.
func (ep *Epoch) awaitOffloaded() {
	for ep.offloaded > 0 {
		ep.engine.unlocked(func() { time.Sleep(100 * time.Microsecond) })
	}
}

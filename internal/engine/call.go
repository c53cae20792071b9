package engine

import (
	"context"
	"reflect"
	"time"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// Custom is the Spec.Op of a call that brings a Combiner.
const Custom kernel.Op = 0xff

// Spec is the part of a call that determines its schedule.
type Spec struct {
	Collective schedule.Collective
	Op         kernel.Op // zero if the collective does not reduce
	// quiet marks the waves of an epoch.
	quiet bool
	// Count is schedule.Params.Count.
	Count, Root int
	Type        reflect.Type       // nil for a barrier
	Algorithm   schedule.Algorithm // nil leaves the choice to the library
	// Label names a call of the library's own that the collective serves. It
	// stands for the collective in signatures and errors.
	Label string
	// Announces, unless nil, lends the collective its signature.
	Announces *Announcement
}

func (s *Spec) name() string {
	if s.Label != "" {
		return s.Label
	}
	return callNames[s.Collective]
}

// CallName returns the name of the Go function that runs a collective.
func CallName(c schedule.Collective) string { return callNames[c] }

var callNames = [...]string{
	schedule.Allreduce: "Allreduce", schedule.Reduce: "Reduce", schedule.ReduceScatter: "ReduceScatter",
	schedule.Scan: "Scan", schedule.ExclusiveScan: "ExclusiveScan", schedule.Barrier: "Barrier",
	schedule.Broadcast: "Broadcast", schedule.Allgather: "Allgather", schedule.Gather: "Gather",
	schedule.Scatter: "Scatter", schedule.Alltoall: "Alltoall", schedule.AllgatherV: "AllgatherV",
	schedule.GatherV: "GatherV", schedule.ScatterV: "ScatterV", schedule.AlltoallV: "AlltoallV",
}

// Call is one rank's part in a collective.
type Call struct {
	Spec
	Dst, Src Memory
	Combiner Combiner
	// SendCounts and RecvCounts are those of the uneven collectives.
	SendCounts, RecvCounts []int
	// Invalid, unless nil, is what is wrong with the arguments.
	Invalid error
}

// Collective runs a call to its end.
func (c *Comm) Collective(ctx context.Context, call *Call) error {
	e := c.engine
	e.lock()
	defer e.unlock()
	if e.Trace != nil {
		defer c.traceCall(call.name(), time.Now())
	}
	if e.handling {
		if err := c.mayWait(ctx, call.name()); err != nil {
			return err
		}
	}
	if c.inCall {
		return c.collide(call.name())
	}
	p, err := c.admit(ctx, call)
	if err != nil {
		return err
	}
	if p.flat != nil {
		return c.inMemory(ctx, p, call)
	}
	c.own.start(c, p, call)
	c.allowRepeat(call, p)
	return c.await(ctx, &c.own)
}

// await runs a blocking call's op to its end.
func (c *Comm) await(ctx context.Context, o *op) error {
	e := c.engine
	if !o.advance(e.machine.glances) {
		c.inCall = true
		err := e.wait(ctx, o)
		c.inCall = false
		if err != nil {
			return c.cutShort(err)
		}
	}
	if !o.complete {
		return c.unusable(o.program.signature.shape.Call)
	}
	if e.remote != nil {
		e.linger()
	}
	return nil
}

// collide fails c: its ranks can no longer agree on the order of its calls.
func (c *Comm) collide(call string) *fault.Error {
	return c.cutShort(c.engine.badArgument(call,
		"two goroutines are in collectives on communicator %s at once; give each its own with Go or Split", c.name))
}

// cutShort fails c with the error that ends its current call.
func (c *Comm) cutShort(err *fault.Error) *fault.Error {
	if c.engine.fatal.Load() != nil {
		c.condemn(err, c.calls) // the others learn of that anyway
	} else {
		c.fail(err, c.calls)
	}
	delete(c.engine.untold, c)
	return err
}

// begin admits a call and makes o its executor.
func (c *Comm) begin(ctx context.Context, o *op, call *Call) *fault.Error {
	p, err := c.admit(ctx, call)
	if err == nil {
		o.start(c, p, call)
	}
	return err
}

// admit checks and numbers a call, and returns its program.
func (c *Comm) admit(ctx context.Context, call *Call) (p *program, err *fault.Error) {
	invalid := call.Invalid
	if invalid == nil {
		p, invalid = c.program(call)
	}
	if invalid == nil {
		return p, c.number(ctx, p)
	}
	if err = c.engine.refusal(call.name(), invalid); !c.usable() {
		return nil, err
	}
	return nil, c.refuse(err)
}

// number makes p the communicator's current call, unless that is bound to fail.
func (c *Comm) number(ctx context.Context, p *program) *fault.Error {
	e, name := c.engine, p.signature.shape.Call
	if !c.usable() {
		return c.unusable(name)
	}
	c.count(p.signature)
	c.last = p
	if c.doom != nil || c.refusals != nil {
		if err := c.refusals[c.calls]; err != nil {
			c.fail(err, c.calls)
		} else if c.doom != nil && c.begun(c.doomedCall) {
			c.succumb()
		}
		if c.failure != nil {
			return c.report(name)
		}
	}
	if cause := ctx.Err(); cause != nil {
		if err := e.unusable(name); err != nil {
			return err
		}
		return c.cutShort(e.gaveUp(name, c.team.others(), cause))
	}
	return nil
}

// LastAlgorithm names the algorithm of the latest collective on c.
func (c *Comm) LastAlgorithm() string {
	c.engine.lock()
	defer c.engine.unlock()
	if c.last == nil {
		return ""
	}
	return c.last.algorithm
}

// MemoryOf presents a slice of a type without pointers.
func MemoryOf[T any](s []T) Memory {
	return Memory{Base: unsafe.Pointer(unsafe.SliceData(s)), Len: len(s)}
}

// exchange runs a collective of the library's own. It is called without the lock.
func exchange[T any](ctx context.Context, c *Comm, label string, kind schedule.Collective, op kernel.Op, dst, src []T) error {
	return c.Collective(ctx, &Call{
		Spec: Spec{Collective: kind, Op: op, Count: len(src), Type: reflect.TypeFor[T](), Label: label},
		Dst:  MemoryOf(dst), Src: MemoryOf(src),
	})
}

// Barrier waits for all ranks to make the call that label names.
func (c *Comm) Barrier(ctx context.Context, label string) error {
	return c.Collective(ctx, &Call{Spec: Spec{Collective: schedule.Barrier, Label: label}})
}

func (c *Comm) traceCall(call string, began time.Time) {
	if c.engine.Trace != nil {
		c.engine.Trace.Add("call", call, c.name, began)
	}
}

func (e *Engine) traceWait(s subject, began time.Time) {
	if e.Trace != nil {
		e.Trace.Add("wait", "wait", fault.Ranks(s.ranks), began)
	}
}

package coll

import (
	"context"
	"errors"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/kernel"
)

// Combiner is a program's own op.
type Combiner interface {
	// Combine has the contract of kernel.Combine.
	Combine(out, echo, left, right unsafe.Pointer, n int)
}

// Call is one rank's part in a collective.
type Call struct {
	plan.Spec
	Dst, Src memory.Memory
	Combiner Combiner
	Counts   plan.Counts
	// Invalid, unless nil, is what is wrong with the arguments.
	Invalid error
}

// Channel is a communicator's collectives.
type Channel struct {
	executor *Executor
	loop     *progress.Loop
	comm     *comm.Comm
	stream   uint64 // its identifier
	programs *Programs

	// inCall is set while a goroutine is in a collective, and active is the op
	// that consumes the communicator's frames.
	inCall bool
	ctx    context.Context // of the call that is in await
	active *Op
	own    Op
	entry  progress.Entry

	// last is the program of the latest call, and counted that of the latest to be numbered.
	last, counted *Program
	// repeatable holds the latest programs that Repeat may run.
	repeatable [4]*Program
	patterns   []*pattern
	wave       wave
	inMemory   *inMemoryRun

	// early holds what came before its step, by world rank.
	early      map[int]*fifo.Queue[early]
	earlyCount int
}

// Channel returns the channel of a communicator, opened or not.
func (x *Executor) Channel(c *comm.Comm) *Channel {
	ch, ok := c.Part(comm.Collectives).(*Channel)
	if !ok {
		ch = &Channel{executor: x, loop: x.loop, comm: c, stream: c.ID()}
		c.Attach(comm.Collectives, ch)
	}
	return ch
}

// Open returns the channel of a communicator that has just been opened.
func (x *Executor) Open(c *comm.Comm, programs *Programs) *Channel {
	ch := x.Channel(c)
	ch.programs = programs
	return ch
}

// Comm returns the channel's communicator. It needs no lock.
func (ch *Channel) Comm() *comm.Comm { return ch.comm }

// Programs returns the cache that the channel uses.
func (ch *Channel) Programs() *Programs { return ch.programs }

// Active returns the op that is under way, or nil.
func (ch *Channel) Active() *Op { return ch.active }

// InProgramsCall reports whether a goroutine is in a blocking collective, other than the
// wave of an epoch.
func (ch *Channel) InProgramsCall() bool { return ch.inCall && ch.own.header.Kind&wire.Wave == 0 }

// Holds reports whether anything has come for calls that have yet to take it.
func (ch *Channel) Holds() bool { return ch.earlyCount > 0 }

// SetLast records the program of the latest call on one of the communicator's streams.
func (ch *Channel) SetLast(p *Program) { ch.last = p }

// LastAlgorithm names the algorithm of the latest collective.
func (ch *Channel) LastAlgorithm() string {
	if ch.last == nil {
		return ""
	}
	return ch.last.Algorithm
}

// Failed implements comm.Part.
func (ch *Channel) Failed(*fault.Error) {
	if ch.active != nil {
		ch.active.finish()
	}
	ch.dropEarly()
}

// Closed implements comm.Part.
func (ch *Channel) Closed() {
	if c := ch.comm; ch.active != nil {
		c.Fail(c.ClosedDuring(), c.Calls())
	}
	ch.RejectEarly()
	ch.programs, ch.last, ch.counted, ch.patterns, ch.repeatable = nil, nil, nil, nil, [len(ch.repeatable)]*Program{}
}

// Run runs a call to its end. It takes the lock.
func (ch *Channel) Run(ctx context.Context, call *Call) error {
	loop := ch.loop
	loop.Enter()
	defer loop.Unlock()
	if ob := loop.Observer(); ob != nil {
		defer ch.endObserved(ob, ob.Begin(call.Name(), ch.comm.Name(), call.Bytes()), call)
	}
	if ctx == nil {
		ctx, call.Invalid = context.Background(), fault.ErrNilContext
	}
	if loop.Handling() {
		if err := loop.MayWait(ctx, call.Name()); err != nil {
			return err
		}
	}
	p, err := ch.admit(ctx, call)
	if err != nil {
		return err
	}
	if p.inMemory != nil {
		return fault.AsError(ch.runInMemory(ctx, p, call))
	}
	ch.own.start(ch, p, call)
	ch.allowRepeat(call, p)
	return fault.AsError(ch.await(ctx))
}

// admit checks and numbers a call, and returns its program.
func (ch *Channel) admit(ctx context.Context, call *Call) (p *Program, err *fault.Error) {
	c, invalid := ch.comm, call.Invalid
	if ch.inCall { // the ranks can no longer agree on the order of the calls
		return nil, c.CutShort(fault.BadArgument(call.Name(), ch.loop.Rank(),
			"two goroutines are in collectives on communicator %s at once; give each its own with Go or Split", c.Name()))
	}
	if !c.Usable() {
		return nil, c.Unusable(call.Name())
	}
	if invalid == nil {
		p, invalid = ch.Program(call)
	}
	if invalid != nil {
		ch.counted = nil
		if m, ok := errors.AsType[Miscount](invalid); ok {
			return nil, c.Refuse(ch.miscount(call.Name(), ch.loop.Rank(), m))
		}
		return nil, c.Refuse(fault.Refused(call.Name(), ch.loop.Rank(), invalid))
	}
	return p, ch.number(ctx, p)
}

func (ch *Channel) number(ctx context.Context, p *Program) *fault.Error {
	ch.last, ch.counted = p, p
	return ch.comm.Number(ctx, p.Signature)
}

// await runs a blocking call's op to its end.
func (ch *Channel) await(ctx context.Context) *fault.Error {
	o := &ch.own
	ch.ctx = ctx
	if !o.Advance(ch.loop.Glances()) {
		ch.inCall = true
		ch.loop.Wait(ctx, o, &ch.entry)
		ch.inCall = false
	}
	if ch.ctx = nil; !o.complete {
		ch.executor.network.Settle()
		return o.Err()
	}
	ch.executor.network.Linger()
	return nil
}

// wave is the latest kind of sum that an epoch has made.
type wave struct {
	label   *plan.Label
	op      kernel.Op
	program *Program
}

// BeginWave starts to reduce a buffer in place. Unless that is over at once, it returns the op,
// for which the caller waits in its own way and then calls End.
func (ch *Channel) BeginWave(ctx context.Context, label *plan.Label, op kernel.Op, buffer []uint64) (*Op, *fault.Error) {
	w, vector := &ch.wave, memory.Of(buffer)
	if p := w.program; w.label == label && w.op == op && p.fast.steps != nil && !ch.inCall && ch.comm.Clear() && ctx.Err() == nil {
		if ch.runRepeated(p, vector.Base, vector.Base, 0, ch.loop.Spins()) {
			return nil, nil
		}
	} else {
		call := Call{Dst: vector, Src: vector, Spec: plan.Spec{
			Collective: schedule.Allreduce, Op: op, Wave: true, Count: len(buffer), Type: element.Of[uint64](), Label: label,
		}}
		p, err := ch.admit(ctx, &call)
		if err != nil {
			return nil, err
		}
		ch.own.start(ch, p, &call)
		ch.prepareRepeat(p, len(buffer), len(buffer))
		w.label, w.op, w.program = label, op, p
	}
	ch.inCall = true
	return &ch.own, nil
}

// End follows a BeginWave that has returned an op.
func (ch *Channel) End() { ch.inCall = false }

// Owner is told when an op that no goroutine waits for is complete.
type Owner interface{ Completed() }

// Start begins the next call on a stream. If that cannot work, the stream fails.
func (ch *Channel) Start(o *Op, p *Program, call *Call, owner Owner) {
	// A stream's calls have no numbers, so one like the last has nothing to record.
	if ch.counted != p || !ch.comm.Clear() {
		if err := ch.number(context.Background(), p); err != nil {
			ch.comm.Fail(err, ch.comm.Calls())
			return
		}
	}
	o.owner = owner
	o.start(ch, p, call)
}

// Exchange runs a collective of the library's own, without the lock.
func Exchange[T any](ctx context.Context, ch *Channel, s plan.Spec, dst, src []T) error {
	s.Count, s.Type = len(src), element.Of[T]()
	return ch.Run(ctx, &Call{Spec: s, Dst: memory.Of(dst), Src: memory.Of(src)})
}

// Barrier waits, without the lock, for all ranks to make the call that label names.
func (ch *Channel) Barrier(ctx context.Context, label *plan.Label) error {
	return ch.Run(ctx, &Call{Spec: plan.Spec{Collective: schedule.Barrier, Label: label}})
}

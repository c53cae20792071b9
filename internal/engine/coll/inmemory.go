package coll

import (
	"context"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// Where every rank can reach every rank's buffers, an allreduce needs no messages
// but two synchronisations. Between them each rank reduces its share of all
// inputs, in the usual tree, and writes it to all outputs. That holds for ranks
// that are goroutines, and for slices from Alloc.

var inMemoryLabel = &plan.Label{Call: "in-memory"}

const (
	// inMemoryBlock is how much of each input is reduced at a time, so that partial
	// results stay in the first-level cache.
	inMemoryBlock = 4 << 10
	// inMemoryPiece is how much of the share is done between looks at the context.
	inMemoryPiece = 256 << 10
	// inMemoryRanks is the most ranks for which a link between every pair is worth it.
	inMemoryRanks = 128
)

// inMemoryPrograms are the parts of such an allreduce. They carry its signature.
type inMemoryPrograms struct{ greet, part, leave *Program }

// newInMemoryPrograms returns nil for a call that does not qualify. Between processes, it
// takes a greeting to learn whether slices are shared, so the call must be long
// enough to hide one.
func (ch *Channel) newInMemoryPrograms(call *Call, p *Program) *inMemoryPrograms {
	t, least := ch.comm.Team(), 512<<10
	if ch.executor.goroutines {
		least = 32 << 10
	}
	if call.Collective != schedule.Allreduce || call.Op == plan.Custom || ch.comm.Stream() || t.HostCount() > 1 ||
		t.Size() == 1 || t.Size() > inMemoryRanks || call.Count*p.Kernel.ElemSize < least || call.Internal() || !p.Automatic {
		return nil
	}
	derive := func(s plan.Spec) *Program {
		s.Label = inMemoryLabel
		derived, _ := ch.compile(&Call{Spec: s}) // nothing in it is the program's to get wrong
		derived.Signature, derived.Text, derived.Algorithm = p.Signature, p.Text, inMemoryLabel.Call
		derived.fast = newFastProgram(derived)
		return derived
	}
	block := max(inMemoryBlock/p.Kernel.ElemSize, 1)
	return &inMemoryPrograms{
		greet: derive(plan.Spec{Collective: schedule.Allgather, Count: 1, Type: element.Of[transport.Lease]()}),
		part:  derive(plan.Spec{Collective: schedule.Reduce, Op: call.Op, Count: block, Root: ch.comm.Rank(), Type: call.Type, Algorithm: schedule.Star}),
		leave: derive(plan.Spec{Collective: schedule.Barrier}),
	}
}

// inMemoryRun is one rank's part in one such allreduce.
type inMemoryRun struct {
	channel *Channel
	local   transport.Shared
	program *Program
	runs    [][2]unsafe.Pointer // Src and Dst of each rank
	leases  []transport.Lease
	own     [1]transport.Lease
	// abandoned is the error of its wait, if this rank gave that up.
	abandoned *fault.Error
}

// runInMemory runs an allreduce that has been numbered, by its schedule if some
// rank's buffers are out of reach.
func (ch *Channel) runInMemory(ctx context.Context, p *Program, call *Call) (err *fault.Error) {
	x, c := ch.executor, ch.comm
	if size := c.Team().Size(); ch.inMemory == nil {
		ch.inMemory = &inMemoryRun{channel: ch, local: x.network.Local(), runs: make([][2]unsafe.Pointer, size), leases: make([]transport.Lease, size)}
	}
	r := ch.inMemory
	r.program, r.own[0], r.abandoned, r.runs[c.Rank()] = p, 0, nil, [2]unsafe.Pointer{call.Src.Base, call.Dst.Base}
	if call.Src.Scattered == nil && call.Dst.Scattered == nil {
		r.own[0] = r.local.Offer(r.runs[c.Rank()], p.Count*p.Kernel.ElemSize, x.goroutines)
	}
	defer func() { r.endLease(err != nil) }()

	ch.own.start(ch, p.inMemory.greet, &Call{Dst: memory.Of(r.leases), Src: memory.Of(r.own[:])})
	if err := ch.await(ctx); err != nil {
		return err
	}
	next := p
	if !slices.Contains(r.leases, 0) {
		x.paths.InMemory++
		ch.inCall = true
		err := r.reduceShare(ctx)
		ch.inCall = false
		if err != nil {
			return c.CutShort(err)
		}
		next, call = p.inMemory.leave, &Call{}
	}
	if err := ch.number(ctx, next); err != nil {
		return err
	}
	ch.own.start(ch, next, call)
	return ch.await(ctx)
}

// endLease waits, after a failure, for peers to leave this rank's memory. Only a
// peer that is stopped takes more than microseconds. A process that the job has lost never leaves.
func (r *inMemoryRun) endLease(failed bool) {
	ch, loop := r.channel, r.channel.loop
	clear(r.runs)
	if r.own[0] == 0 {
		return
	}
	r.local.End(r.own[0])
	if !failed {
		return
	}
	for _, rank := range ch.comm.Others() {
		port := ch.executor.network.Peer(rank).Shared()
		if stretch := port.Pinned(); stretch != 0 {
			loop.Outlast(progress.Condition(func() bool {
				failure := loop.Failure()
				return port.Pinned() != stretch || failure != nil && !ch.executor.goroutines && (failure.Ranks == nil || slices.Contains(failure.Ranks, rank))
			}))
		}
	}
}

func (r *inMemoryRun) reduceShare(ctx context.Context) *fault.Error {
	ch, p := r.channel, r.program
	c, loop, network, part := ch.comm, ch.loop, ch.executor.network, p.inMemory.part
	// Shares begin on whole cache lines, so that no two ranks write one.
	size, ranks := p.Kernel.ElemSize, len(r.runs)
	grain := max(64/size, 1)
	cut := func(rank int) int { return min((p.Count+grain-1)/grain*rank/ranks*grain, p.Count) }

	o := &ch.own
	o.program, o.segment, o.offset, o.work = part, part.whole, 0, network.Buffers().Get(part.Work+part.Count*size)
	defer func() {
		network.Buffers().Put(o.work)
		o.work, o.memory = nil, [2]memory.Memory{}
	}()
	piece, name := max(inMemoryPiece/size, 1), p.Signature.Shape.Call
	for at, end := cut(c.Rank()), cut(c.Rank()+1); at < end; at += piece {
		if !r.reducePiece(at, min(at+piece, end)) {
			loop.Wait(ctx, r, &ch.entry)
			if r.abandoned != nil {
				return r.abandoned
			}
			return c.Doomed().In(name)
		}
		network.Count(0, (min(at+piece, end)-at)*size*2*(ranks-1))
		if loop.Contended() {
			loop.Pause(0)
		}
		if loop.Interrupted(ctx) {
			return loop.Interruption(ctx, r.Describe())
		}
		if err := c.Unusable(name); err != nil {
			return err
		}
	}
	return nil
}

// reducePiece reports false if a peer has ended its lease.
func (r *inMemoryRun) reducePiece(begin, end int) bool {
	ch, p := r.channel, r.program
	o, self, size := &ch.own, ch.comm.Rank(), p.Kernel.ElemSize
	r.local.Pin()
	defer r.local.Unpin()
	for rank := range r.runs {
		ok := true
		if rank != self {
			r.runs[rank], ok = ch.peer(rank).Shared().Leased(r.leases[rank], p.Count*size)
		}
		if !ok {
			return false
		}
	}

	steps, block, next := o.segment.Steps, o.segment.Count, (self+1)%len(r.runs)
	streaming := p.streams(r.runs[self][schedule.Dst], r.runs[self][schedule.Src])
	if len(steps) == 1 && streaming { // there are no partial results to keep cached
		block = max(streamBlock/size, 1)
	} else if len(steps) == 1 {
		block = end - begin
	}
	for at := begin; at < end; at += block {
		n := min(block, end-at)
		place := func(rank int, b schedule.Buffer) unsafe.Pointer { return unsafe.Add(r.runs[rank][b], at*size) }
		result, echo := place(self, schedule.Dst), place(next, schedule.Dst)
		if streaming {
			result, echo = unsafe.Pointer(&o.work[o.program.Work]), nil
		}
		o.memory[schedule.Src].Base, o.memory[schedule.Dst].Base = place(self, schedule.Src), result
		for i := range steps[:len(steps)-1] {
			o.apply(&steps[i].Step, 0, n, operand{at: place(steps[i].Peer, schedule.Src)}, nil)
		}
		last := &steps[len(steps)-1].Step
		o.apply(last, 0, n, operand{at: place(last.Peer, schedule.Src)}, echo)
		for rank := range r.runs {
			if streaming {
				kernel.Stream(place(rank, schedule.Dst), result, n*size)
			} else if rank != self && rank != next {
				kernel.Copy(place(rank, schedule.Dst), result, n*size)
			}
		}
	}
	kernel.Fence()
	return true
}

// As a progress.Call, the run waits to hear why a peer ended its lease.

func (r *inMemoryRun) Ready() bool { return r.abandoned != nil || r.channel.comm.Doomed() != nil }

func (r *inMemoryRun) Poll() bool { return r.Ready() }

func (r *inMemoryRun) Abandon(err *fault.Error) { r.abandoned = err }

func (r *inMemoryRun) Describe() diagnose.Wait {
	return diagnose.Wait{Call: r.program.Signature.Shape.Call, Comm: r.channel.comm.Describe()}
}

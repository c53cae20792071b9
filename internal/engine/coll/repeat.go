package coll

import (
	"context"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// sweepEvery is how many repeated calls may pass without a look at other peers.
const sweepEvery = 256

// Repeat runs a short call on slices, without options, if the channel has lately run one
// just like it. It then needs almost none of Run's checks and set-up. It takes the lock.
func Repeat[T any](ctx context.Context, ch *Channel, kind schedule.Collective, op kernel.Op, root int, dst, src []T) (ran bool, err error) {
	if ch == nil || ctx == nil || ctx.Err() != nil { // the call must fail
		return false, nil
	}
	ch.loop.Enter()
	for _, p := range ch.repeatable {
		if p == nil {
			break
		}
		if p.dstLen == len(dst) && p.srcLen == len(src) && p.key.Collective == kind && p.key.Op == op && p.key.Root == root &&
			(p.key.Type == nil || element.Is[T](p.key.Type)) {
			ran, err = ch.repeat(ctx, p, unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)))
			break
		}
	}
	ch.loop.Unlock()
	return ran, err
}

func (ch *Channel) repeat(ctx context.Context, p *Program, dst, src unsafe.Pointer) (ran bool, err error) {
	x, c, size := ch.executor, ch.comm, p.Kernel.ElemSize
	if gap, overlap := memory.Overlap(dst, src, p.dstLen*size, p.srcLen*size); overlap && gap != p.whole.Shift*-size {
		return false, nil // the slices overlap, other than in place
	}
	if ch.inCall || !c.Clear() || ch.loop.Handling() {
		return false, nil // the call may have to fail
	}
	if p.fast.lends && x.network.Heap().InUse() {
		return false, nil // a loan may be quicker
	}
	if ob := ch.loop.Observer(); ob != nil {
		ob.EnterCollective(p.Signature.Shape.Call, p.repeatedBytes(), p.Algorithm)
		defer ob.Leave()
	}
	if !ch.runRepeated(p, dst, src, 0, ch.loop.Glances()) {
		return true, fault.AsError(ch.await(ctx))
	}
	ch.afterRepeat()
	return true, nil
}

// afterRepeat does what a wait would have done for the rank's other work.
func (ch *Channel) afterRepeat() {
	if ch.executor.Runnable() {
		ch.loop.Sweep(progress.Lazy)
	}
	ch.loop.Tick(sweepEvery)
	ch.executor.network.Linger()
}

// runRepeated numbers a call that needs no checks, and reports whether the fast path has
// finished it, from the next step on. If not, the channel's own op has the rest.
func (ch *Channel) runRepeated(p *Program, dst, src unsafe.Pointer, next, polls int) (finished bool) {
	x, c := ch.executor, ch.comm
	bases := [4]unsafe.Pointer{src, dst, memory.Start(x.fastWork)}
	next, _ = ch.runFast(p, c.Calls()+1, &bases, next, polls)
	// The books are kept only now, when the peers have their frames.
	ch.count(p)
	if next == len(p.fast.steps) {
		return true
	}
	o := &ch.own
	o.start(ch, p, &Call{Dst: memory.Memory{Base: dst, Len: p.dstLen}, Src: memory.Memory{Base: src, Len: p.srcLen}})
	copy(o.work, x.fastWork)
	o.resumeAt(next)
	return false
}

// count numbers a call that needs no checks.
func (ch *Channel) count(p *Program) {
	if ch.counted == p && ch.last == p {
		ch.comm.CountAgain()
	} else {
		ch.comm.Count(p.Signature)
		ch.last, ch.counted = p, p
	}
	ch.executor.paths.Repeated++
}

func (ch *Channel) prepareRepeat(p *Program, dstLen, srcLen int) {
	if x := ch.executor; len(x.fastWork) < p.Work {
		x.fastWork = make([]byte, p.Work)
	}
	p.dstLen, p.srcLen = dstLen, srcLen
}

// allowRepeat offers Repeat the program of a call that has just been checked.
func (ch *Channel) allowRepeat(call *Call, p *Program) {
	short := p.fast.steps != nil && p.inMemory == nil && p.Work <= plan.SegmentLimit
	plain := call.Algorithm == nil && !call.Internal() && call.Op != plan.Custom && !call.Collective.Uneven()
	if !short || !plain || ch.loop.Observer().Tracing() || ch.comm.Stream() || slices.Contains(ch.repeatable[:], p) {
		return
	}
	ch.prepareRepeat(p, call.Dst.Len, call.Src.Len)
	copy(ch.repeatable[1:], ch.repeatable[:])
	ch.repeatable[0] = p
}

// Lead sends the first frame of a short allreduce on an idle stream, if that is just like the last
// and needs no checks. It then returns the program, for Start and Follow, and otherwise nil.
func (ch *Channel) Lead(op kernel.Op, t *element.Layout, count int, dst, src unsafe.Pointer) *Program {
	p := ch.counted
	if p == nil || len(p.fast.steps) == 0 || p.fast.lends || op == plan.Custom || !ch.comm.Clear() ||
		p.key.Collective != schedule.Allreduce || p.key.Op != op || p.key.Type != t || p.key.Count != count || p.key.Algorithm != nil {
		return nil
	}
	if gap, overlap := memory.Overlap(dst, src, count*t.Size(), count*t.Size()); overlap && gap != 0 {
		return nil
	}
	s := &p.fast.steps[0]
	if s.action != schedule.Send || s.from != schedule.Src || !s.maySend() || !s.port.Put(&s.form, ch.stream, ch.comm.Calls(), unsafe.Add(src, s.fromAt)) {
		return nil
	}
	ch.countFast(s)
	return p
}

// Spec returns that of a program from Lead.
func (p *Program) Spec() *plan.Spec { return &p.key.Spec }

// Follow has an op that has just started go on from what Lead has sent.
func (o *Op) Follow() {
	o.resumeAt(1)
	o.Advance(0)
}

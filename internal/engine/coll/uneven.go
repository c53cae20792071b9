package coll

import (
	"context"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/sharedheap"
)

// An uneven call's counts change from one call to the next, and compiling it takes many times
// as long as moving short blocks. So the fast steps of the direct algorithm are compiled once,
// and given each call's counts. The blocks leave right behind their counts, which spares a round.

// Uneven is a valid call of an uneven collective that names no algorithm.
type Uneven struct {
	Collective schedule.Collective
	Root       int
	// Counted says that Counts.Recv is known. If not, the collective Exchange fills Learnt,
	// which is a part of it, from Told.
	Counted      bool
	Counts       plan.Counts
	Exchange     schedule.Collective
	Told, Learnt []int
}

// pattern is the fast path of one kind of Uneven. It is the channel's own, since it changes.
type pattern struct {
	spec     plan.Spec
	exchange *Program // nil if Counted
	// blocks has the first so many of steps, which are the sends, then any copy, then the receives.
	blocks *Program
	steps  []fastStep
	sends  int
	starts []int // of the blocks in one buffer, in bytes
}

// RunUneven runs u on slices, unless that takes Run's checks. It returns dst with the length
// of the result, and takes the lock.
func RunUneven[T any](ctx context.Context, ch *Channel, u *Uneven, dst, src []T) (result []T, ran bool, err error) {
	layout, to, from := element.Of[T](), memory.Of(dst[:cap(dst)]), memory.Of(src)
	if _, overlap := memory.Overlap(to.Base, from.Base, to.Len*layout.Size(), from.Len*layout.Size()); overlap || ch == nil || ctx == nil || ctx.Err() != nil {
		return nil, false, nil
	}
	ch.loop.Enter()
	defer ch.loop.Unlock()
	p := ch.patternOf(u, layout)
	if p == nil || p.blocks == nil {
		return nil, false, nil
	}
	if ob := ch.loop.Observer(); ob != nil {
		ob.EnterCollective(p.spec.Name(), from.Len*layout.Size(), p.blocks.Algorithm)
		defer ob.Leave()
	}
	sent, failure := ch.beginUneven(ctx, p, u, from)
	if failure != nil {
		return nil, true, failure
	}
	total := 0
	for _, n := range u.Counts.Recv {
		total += n
	}
	dst = slices.Grow(dst[:0], total)[:total]
	return dst, true, fault.AsError(ch.endUneven(ctx, p, u, sent, memory.Of(dst), from))
}

// patternOf returns nil if the call has to go through Run.
func (ch *Channel) patternOf(u *Uneven, layout *element.Layout) *pattern {
	if ch.inCall || !ch.comm.Clear() || ch.loop.Handling() || ch.loop.Observer().Tracing() {
		return nil
	}
	for _, p := range ch.patterns {
		if p.spec.Collective == u.Collective && p.spec.Type == layout && p.spec.Root == u.Root && p.spec.Counted == u.Counted {
			return p
		}
	}
	p := ch.newPattern(u, layout)
	ch.patterns = slices.Insert(ch.patterns[:min(len(ch.patterns), patternsLimit-1)], 0, p)
	return p
}

// patternsLimit bounds those of a channel.
const patternsLimit = 8

// newPattern leaves blocks nil if such calls have no fast path.
func (ch *Channel) newPattern(u *Uneven, layout *element.Layout) *pattern {
	spec := plan.Spec{Collective: u.Collective, Root: u.Root, Counted: u.Counted, Type: layout}
	p, ones := &pattern{spec: spec}, slices.Repeat([]int{1}, len(u.Counts.Send))
	if !u.Counted {
		var err error
		p.exchange, err = ch.Program(&Call{Spec: plan.Spec{
			Collective: u.Exchange, Root: u.Root, Count: 1, Type: element.Of[int](), Label: plan.LabelOf(u.Collective),
		}})
		if err != nil || p.exchange.fast.steps == nil {
			return p
		}
		ch.prepareRepeat(p.exchange, len(u.Learnt), len(u.Told))
	}
	blocks, err := ch.compile(&Call{Spec: spec, Counts: plan.Counts{Send: ones, Recv: ones}})
	if err == nil && blocks.fast.steps != nil && blocks.Algorithm == schedule.Direct.Name() {
		p.blocks, p.steps, p.sends, p.starts = blocks, blocks.fast.steps, len(blocks.whole.sends), ones
	}
	return p
}

// beginUneven exchanges the counts, if need be, and returns how many blocks have left meanwhile.
func (ch *Channel) beginUneven(ctx context.Context, p *pattern, u *Uneven, src memory.Memory) (sent int, err *fault.Error) {
	x, call := p.exchange, ch.comm.Calls()+1
	if x == nil {
		return ch.sendBlocks(p, u, call, src), nil
	}
	learnt, told := memory.Of(u.Learnt).Base, memory.Of(u.Told).Base
	next, _ := ch.runFast(x, call, &[4]unsafe.Pointer{told, learnt, memory.Start(ch.executor.fastWork)}, 0, 0)
	if next == len(x.fast.steps) || x.fast.steps[next].sends == len(x.whole.sends) { // no count would be overtaken
		sent = ch.sendBlocks(p, u, call+1, src)
	} else {
		p.placeSends(u)
	}
	if !ch.runRepeated(x, learnt, told, next, ch.loop.Glances()) {
		err = ch.await(ctx)
	}
	return sent, err
}

// sendBlocks sends what it can for a call that has yet to be numbered.
func (ch *Channel) sendBlocks(p *pattern, u *Uneven, call uint32, src memory.Memory) (sent int) {
	p.placeSends(u)
	sent, _ = ch.runFast(p.blocks, call, &[4]unsafe.Pointer{src.Base}, 0, 0)
	return sent
}

// endUneven moves the rest of the blocks.
func (ch *Channel) endUneven(ctx context.Context, p *pattern, u *Uneven, next int, dst, src memory.Memory) *fault.Error {
	if ch.comm.Clear() {
		ch.count(p.blocks)
	} else if err := ch.number(ctx, p.blocks); err != nil {
		return err
	}
	p.placeReceives(u, ch.comm.Rank())
	next, _ = ch.runFast(p.blocks, ch.comm.Calls(), &[4]unsafe.Pointer{src.Base, dst.Base}, next, ch.loop.Glances())
	if next < len(p.steps) {
		return ch.resumeUneven(ctx, p, u, next, dst, src)
	}
	ch.executor.paths.Uneven++
	ch.afterRepeat()
	return nil
}

// resumeUneven compiles the call after all, and has the channel's own op go on from a fast step.
func (ch *Channel) resumeUneven(ctx context.Context, p *pattern, u *Uneven, next int, dst, src memory.Memory) *fault.Error {
	call := Call{Spec: p.spec, Dst: dst, Src: src, Counts: u.Counts}
	whole, invalid := ch.Program(&call)
	if invalid != nil {
		return ch.comm.CutShort(fault.Refused(call.Name(), ch.loop.Rank(), invalid))
	}
	o := &ch.own
	o.start(ch, whole, &call)
	// The program has no step for an empty copy, so its receives are counted from the end.
	if o.send = min(next, p.sends); next > p.sends {
		o.step = len(whole.whole.steps) - (len(p.steps) - next)
	}
	return ch.await(ctx)
}

// placeSends gives the sends their counts, and leaves those in blocks that the fast path can take.
func (p *pattern) placeSends(u *Uneven) {
	if p.sumUp(u.Counts.Send); u.Collective == schedule.AllgatherV { // its blocks are all one
		clear(p.starts)
	}
	i := 0
	for ; i < p.sends; i++ {
		s := &p.steps[i]
		if s.count != u.Counts.Send[s.step.Peer] && !p.resize(s, u.Counts.Send[s.step.Peer]) {
			break
		}
		s.step.introduce(p.blocks)
		s.fromAt = p.start(s, s.step.Peer)
	}
	p.blocks.fast.steps = p.blocks.fast.steps[:i]
}

// placeReceives is placeSends for the other steps. It must follow that.
func (p *pattern) placeReceives(u *Uneven, rank int) {
	if len(p.blocks.fast.steps) < p.sends {
		return
	}
	i, own := p.sends, p.starts[rank]
	p.sumUp(u.Counts.Recv)
	for ; i < len(p.steps); i++ {
		s, from := &p.steps[i], rank
		if s.peer != nil {
			from = s.step.Peer
		}
		if s.count != u.Counts.Recv[from] && !p.resize(s, u.Counts.Recv[from]) {
			break
		}
		s.fromAt, s.toAt = own*min(s.count, 1), p.start(s, from)
	}
	p.blocks.fast.steps = p.blocks.fast.steps[:i]
}

func (p *pattern) sumUp(counts []int) {
	at, size := 0, p.blocks.Kernel.ElemSize
	for rank, n := range counts {
		p.starts[rank], at = at, at+n*size
	}
}

// start returns where a step's block begins. An empty one's place may lie past the buffer's end.
func (p *pattern) start(s *fastStep, rank int) int { return p.starts[rank] * min(s.count, 1) }

// resize reports whether the step is still one for the fast path.
func (p *pattern) resize(s *fastStep, count int) bool {
	s.count, s.form.Size = count, count*p.blocks.Kernel.ElemSize
	if s.cost = cost(p.blocks.kind, s.form.Size); p.spec.Counted {
		s.form.Count = uint64(count)
	}
	if s.form.Size >= sharedheap.Smallest || !s.suits(p.blocks) {
		s.count = -1 // which no call has
	}
	return s.count >= 0
}

package engine

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
)

// Repeat runs a short call on slices, without options, if c has lately run one
// just like it. It then needs almost none of Collective's checks and set-up.
func Repeat[T any](ctx context.Context, c *Comm, kind schedule.Collective, op kernel.Op, root int, dst, src []T) (ran bool, err error) {
	e := c.engine
	e.lock()
	for _, p := range c.repeatable {
		if p == nil {
			break
		}
		if _, same := p.witness.(*T); same && p.dstLen == len(dst) && p.srcLen == len(src) &&
			p.key.Collective == kind && p.key.Op == op && p.key.Root == root {
			ran, err = c.repeat(ctx, p, unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)))
			break
		}
	}
	e.unlock()
	return ran, err
}

func (c *Comm) repeat(ctx context.Context, p *program, dst, src unsafe.Pointer) (ran bool, err error) {
	e, size := c.engine, p.kernel.ElemSize
	if gap, overlap := Overlap(dst, src, p.dstLen*size, p.srcLen*size); overlap && gap != p.whole.shift*-size {
		return false, nil // the slices overlap, other than in place
	}
	if c.inCall || c.closed || c.doom != nil || c.refusals != nil || e.handling || e.fatal.Load() != nil || ctx.Err() != nil {
		return false, nil // the call may have to fail
	}
	if p.sprintLends && e.Local.Heap().InUse() {
		return false, nil // a loan may be quicker
	}
	c.calls++
	bases := [4]unsafe.Pointer{src, dst, start(e.sprintWork)}
	next, _ := c.sprint(p, &bases, 0, e.machine.glances)
	c.history.add(p.signature) // only now, when the peers have their frames
	c.last = p
	if next == len(p.sprint) {
		if e.quickWaits++; e.quickWaits%(sweepEvery*4) == 0 || e.runnable.len() > 0 {
			e.sweep(patient)
		}
		return true, nil
	}
	o := &c.own
	o.start(c, p, &Call{Dst: Memory{Base: dst, Len: p.dstLen}, Src: Memory{Base: src, Len: p.srcLen}})
	copy(o.work, e.sprintWork)
	o.resumeAt(next)
	return true, c.await(ctx, o)
}

// allowRepeat offers Repeat the program of a call that has just been checked.
func (c *Comm) allowRepeat(call *Call, p *program) {
	e := c.engine
	short := p.sprint != nil && p.flat == nil && p.work <= segmentLimit
	plain := call.Algorithm == nil && call.Label == "" && call.Op != Custom && !call.Collective.Uneven()
	if !short || !plain || e.Trace != nil || c.stream || slices.Contains(c.repeatable[:], p) {
		return
	}
	if len(e.sprintWork) < p.work {
		e.sprintWork = make([]byte, p.work)
	}
	if p.witness == nil {
		p.witness = reflect.Zero(reflect.PointerTo(cmp.Or(call.Type, reflect.TypeFor[Nothing]()))).Interface()
	}
	p.dstLen, p.srcLen = call.Dst.Len, call.Src.Len
	copy(c.repeatable[1:], c.repeatable[:])
	c.repeatable[0] = p
}

// Nothing is the element type under which Repeat knows a barrier.
type Nothing struct{}

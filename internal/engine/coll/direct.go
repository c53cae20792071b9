package coll

import (
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
)

// goesDirectly reports whether a send should wait for its receiver, to spare two copies. One
// that holds up a receive of this rank's should not: its peer may be in the same position.
func (o *Op) goesDirectly(s *step) bool {
	return o.sent == 0 && s.peer.Direct(s.Count*o.width(s.From.Buffer)) && !o.overwrites(s) && o.run(s, s.From, 0) != nil
}

// run returns the rest of a step's place, from the skipth element on, if a direct transfer
// can use it.
func (o *Op) run(s *step, p schedule.Place, skip int) []byte {
	whole := o.work
	if p.Buffer != schedule.Work {
		m := &o.memory[p.Buffer]
		whole = m.Bytes(m.Len * o.program.Kernel.ElemSize)
	}
	if !o.steady || !s.peer.Expose(whole) {
		return nil
	}
	at, _, n := o.find(p, skip, s.Count-skip)
	if n < s.Count-skip {
		return nil
	}
	return unsafe.Slice((*byte)(at), n*o.width(p.Buffer))
}

func (sink *opSink) Place() (run []byte, unit int) {
	o := (*Op)(sink)
	s, k := &o.segment.steps[o.step], &o.program.Kernel
	converts := o.partial != (s.To.Buffer == schedule.Work) && (k.Widen != nil || k.Finish != nil)
	if s.Action == schedule.Recv && !converts {
		run = o.run(s, s.To, o.got)
	}
	return run, o.widthOf(o.partial)
}

// Stage implements link.Stager. An operand that lies where its result will takes no room of
// its own in the cache.
func (sink *opSink) Stage() []byte {
	o := (*Op)(sink)
	s, k := &o.segment.steps[o.step], &o.program.Kernel
	if s.Action == schedule.Recv || k.Widen != nil || k.Finish != nil || o.foreign || !o.cached() {
		return nil
	}
	result, own := o.run(s, s.To, o.got), o.run(s, s.From, o.got)
	if _, overlap := memory.Overlap(memory.Start(result), memory.Start(own), len(result), len(own)); overlap || own == nil {
		return nil
	}
	return result
}

// Cancellable is so for an op that no call awaits, since any error of its epoch ends it.
func (sink *opSink) Cancellable() bool {
	ch := sink.channel
	return ch.ctx == nil || ch.loop.Cancellable(ch.ctx)
}

// detachedLimit is how many direct sends an op may have under way.
const detachedLimit = 4

// detached is a direct send that the op's cursor has passed. Only the end of the segment
// waits for it, so the steps after it overlap with it.
type detached struct {
	link.Outgoing
	op  *Op
	run []byte
}

func (d *detached) Fill(payload []byte, offset int) bool {
	copy(payload, d.run[offset:])
	return true
}

func (d *detached) Shared() int { return -1 }

func (d *detached) Run() []byte { return d.run }

func (d *detached) Sent() {
	o := d.op
	i := slices.Index(o.detached, d)
	o.detached = slices.Delete(o.detached, i, i+1)
	o.channel.executor.detached.Put(d)
	o.channel.executor.Requeue(o)
}

// detach starts a send that goesDirectly, unless too many are under way.
func (o *Op) detach(s *step) bool {
	if len(o.detached) == detachedLimit {
		return false
	}
	x := o.channel.executor
	d := x.detached.Get()
	d.op, d.run, o.detached = o, o.run(s, s.From, 0), append(o.detached, d)
	d.Message = link.Message{Header: o.headerOf(s), Source: d, Size: len(d.run), Unit: o.width(s.From.Buffer), Committed: !(*opSink)(o).Cancellable()}
	s.peer.Start(&d.Outgoing)
	o.countSent(s, s.Count)
	return true
}

func (o *Op) withdrawDetached() {
	for _, d := range o.detached {
		d.Withdraw()
	}
	clear(o.detached)
	o.detached = o.detached[:0]
}

// busyWithinHost reports whether the op's current step is for a rank of this host, so that
// a message from another host could arrive meanwhile.
func (o *Op) busyWithinHost() bool {
	return o.step < len(o.segment.steps) && o.segment.steps[o.step].peer != nil && o.segment.steps[o.step].peer.Shared() != nil
}

// cached reports whether Dst is likely to be in the core's cache. Scratch memory always is.
func (o *Op) cached() bool {
	return !o.streaming && o.memory[schedule.Dst].Len*o.program.Kernel.ElemSize <= 2*o.channel.loop.Machine().CoreCache
}

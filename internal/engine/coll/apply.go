package coll

import (
	"cmp"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/kernel"
)

// bounceBytes is how much is converted at a time, so that it stays in the
// first-level cache.
const bounceBytes = 8 << 10

// streamBlock is how much is combined before it is streamed out: little enough
// that the processor overlaps the two.
const streamBlock = 1 << 10

// The executor's bounce buffers.
const (
	bounceFrom = iota
	bounceWith
	bounceTo
	bounceLeft
	bounceRight
	bounceBuffers
)

// operand is a run of elements or, if partial, of accumulators.
type operand struct {
	at      unsafe.Pointer
	partial bool
}

func (o *Op) width(b schedule.Buffer) int { return o.widthOf(b == schedule.Work) }

// bounceLen is how many elements or accumulators a bounce buffer holds.
func (o *Op) bounceLen() int { return max(bounceBytes/max(o.program.Kernel.AccSize, 1), 1) }

func (o *Op) bounce(which int) unsafe.Pointer {
	x, size := o.channel.executor, max(bounceBytes, o.program.Kernel.AccSize)
	if len(x.bounce) < bounceBuffers*size {
		x.bounce = make([]byte, bounceBuffers*size)
	}
	return unsafe.Pointer(&x.bounce[which*size])
}

// locate turns an index in a segment into one in Src or Dst, and shortens n to
// what follows it there.
func (o *Op) locate(i, n int) (int, int) {
	if count := o.segment.Count; o.program.Blocks && count != o.program.Count {
		block, within := i/count, i%count
		return block*o.program.Count + o.offset + within, min(n, count-within)
	}
	return o.offset + i, n
}

// find returns the address of up to n elements, skip past a place. If they have
// none it returns nil, and no more than a bounce buffer holds.
func (o *Op) find(p schedule.Place, skip, n int) (at unsafe.Pointer, index, length int) {
	if p.Buffer == schedule.Work {
		return unsafe.Add(memory.Start(o.work), (p.Offset+skip)*o.program.Kernel.AccSize), 0, n
	}
	index, n = o.locate(p.Offset+skip, n)
	if at, n = o.memory[p.Buffer].Run(index, n, o.program.Kernel.ElemSize); at == nil {
		n = min(n, o.bounceLen())
	}
	return at, index, n
}

// load is find for reading: elements without an address go to a bounce buffer.
func (o *Op) load(p schedule.Place, skip, n, bounce int) (operand, int) {
	at, index, n := o.find(p, skip, n)
	if at == nil {
		at = o.bounce(bounce)
		o.memory[p.Buffer].Scattered.Pack(at, index, n)
	}
	return operand{at, p.Buffer == schedule.Work}, n
}

// gather copies n elements of a send, from the skipth on, into a frame.
func (o *Op) gather(frame unsafe.Pointer, s *step, skip, n int) {
	p := s.From
	size := o.width(p.Buffer)
	if n*size == 0 {
		return
	}
	if p.Buffer == schedule.Work {
		kernel.Copy(frame, unsafe.Add(memory.Start(o.work), (p.Offset+skip)*size), n*size)
		return
	}
	var fill link.Fill
	if o.segment.Outflows {
		fill = s.peer.BeginFill(&o.memory[p.Buffer], n*size)
	}
	for done := 0; done < n; {
		index, length := o.locate(p.Offset+skip+done, n-done)
		o.memory[p.Buffer].Read(unsafe.Add(frame, done*size), index, length, size, fill.Stream)
		done += length
	}
	fill.End()
}

// apply does n elements of a step, from the skipth on. Unless echo is nil, it
// receives the result too.
func (o *Op) apply(s *schedule.Step, skip, n int, message operand, echo unsafe.Pointer) {
	if o.program.Kernel.ElemSize == 0 {
		return
	}
	for n > 0 {
		to, index, length := o.find(s.To, skip, n)
		left, right := message, message
		switch s.Action {
		case schedule.RecvLeft:
			right, length = o.load(s.From, skip, length, bounceFrom)
		case schedule.RecvRight, schedule.Copy:
			left, length = o.load(s.From, skip, length, bounceFrom)
		case schedule.Combine:
			left, length = o.load(s.From, skip, length, bounceFrom)
			right, length = o.load(s.With, skip, length, bounceWith)
		}
		out := operand{to, s.To.Buffer == schedule.Work}
		if to == nil {
			out.at = o.bounce(bounceTo)
		}
		if s.Action == schedule.Recv || s.Action == schedule.Copy {
			o.convert(out, echo, left, length, to != nil)
		} else {
			o.combine(out, echo, left, right, length, to != nil)
		}
		if to == nil {
			o.memory[s.To.Buffer].Scattered.Unpack(out.at, index, length)
		}
		n -= length
		if n > 0 {
			skip += length
			message, echo = o.skip(message, length), o.skip(operand{echo, out.partial}, length).at
		}
	}
	if o.streaming {
		kernel.Fence()
	}
}

// skip moves an operand, which may be absent, n elements on.
func (o *Op) skip(x operand, n int) operand {
	if x.at == nil {
		return x
	}
	if x.partial {
		return operand{unsafe.Add(x.at, n*o.program.Kernel.AccSize), true}
	}
	return operand{unsafe.Add(x.at, n*o.program.Kernel.ElemSize), false}
}

// convert copies a run, widening or finishing it on the way. direct says that
// out is where the result stays.
func (o *Op) convert(out operand, echo unsafe.Pointer, in operand, n int, direct bool) {
	k := &o.program.Kernel
	bytes, result := n*k.ElemSize, out.at
	if out.partial {
		bytes = n * k.AccSize
	}
	switch {
	case out.partial && !in.partial && k.Widen != nil:
		k.Widen(out.at, in.at, n)
	case in.partial && !out.partial && k.Finish != nil:
		k.Finish(out.at, in.at, n, o.program.Inputs)
	case o.streaming && direct && !out.partial && out.at != in.at:
		kernel.Stream(out.at, in.at, bytes)
		result = in.at
	default:
		memory.Move(out.at, in.at, bytes)
		result = in.at
	}
	if echo != nil {
		memory.Move(echo, result, bytes)
	}
}

// combine reduces two runs, and finishes the result unless out is partial.
func (o *Op) combine(out operand, echo unsafe.Pointer, left, right operand, n int, direct bool) {
	k := &o.program.Kernel
	kernelFor := k.Combine
	switch widen, finish := k.Widen != nil, k.Finish != nil && !out.partial; {
	case !finish && (!widen || left.partial && right.partial):
	case k.Pair != nil && !out.partial && !left.partial && !right.partial:
		kernelFor = k.Pair
	default:
		o.combineInStages(out, echo, left, right, n)
		return
	}
	if o.combiner != nil {
		o.combiner.Combine(out.at, cmp.Or(echo, out.at), left.at, right.at, n)
		return
	}
	if !o.streaming || !direct || out.partial || k.ElemSize > streamBlock {
		kernelFor(out.at, cmp.Or(echo, out.at), left.at, right.at, n)
		return
	}
	for at, bytes, block := 0, n*k.ElemSize, streamBlock/k.ElemSize*k.ElemSize; at < bytes; at += block {
		length, result := min(block, bytes-at), o.bounce(bounceLeft)
		if echo != nil {
			result = unsafe.Add(echo, at)
		}
		kernelFor(result, result, unsafe.Add(left.at, at), unsafe.Add(right.at, at), length/k.ElemSize)
		kernel.Stream(unsafe.Add(out.at, at), result, length)
	}
}

func (o *Op) combineInStages(out operand, echo unsafe.Pointer, left, right operand, n int) {
	k := &o.program.Kernel
	for done, most := 0, o.bounceLen(); done < n; done += most {
		length := min(n-done, most)
		a, b := o.widened(o.skip(left, done), length, bounceLeft), o.widened(o.skip(right, done), length, bounceRight)
		to, also := o.skip(out, done), o.skip(operand{echo, out.partial}, done).at
		if out.partial || k.Finish == nil {
			k.Combine(to.at, cmp.Or(also, to.at), a, b, length)
			continue
		}
		sum := o.bounce(bounceLeft)
		k.Combine(sum, sum, a, b, length)
		o.convert(to, also, operand{sum, true}, length, true)
	}
}

func (o *Op) widened(x operand, n, bounce int) unsafe.Pointer {
	if x.partial || o.program.Kernel.Widen == nil {
		return x.at
	}
	wide := o.bounce(bounce)
	o.program.Kernel.Widen(wide, x.at, n)
	return wide
}

package engine

import (
	"cmp"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
)

// bounceBytes is how much is converted at a time, so that it stays in the
// first-level cache.
const bounceBytes = 8 << 10

// streamBlock is how much is combined before it is streamed out: little enough
// that the processor overlaps the two.
const streamBlock = 1 << 10

// The engine's bounce buffers.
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

func (o *op) width(b schedule.Buffer) int {
	if b == schedule.Work {
		return o.program.kernel.AccSize
	}
	return o.program.kernel.ElemSize
}

// bounceLen is how many elements or accumulators a bounce buffer holds.
func (o *op) bounceLen() int { return max(bounceBytes/max(o.program.kernel.AccSize, 1), 1) }

func (o *op) bounce(which int) unsafe.Pointer {
	e, size := o.comm.engine, max(bounceBytes, o.program.kernel.AccSize)
	if len(e.bounce) < bounceBuffers*size {
		e.bounce = make([]byte, bounceBuffers*size)
	}
	return unsafe.Pointer(&e.bounce[which*size])
}

// locate turns an index in a segment into one in Src or Dst, and shortens n to
// what follows it there.
func (o *op) locate(i, n int) (int, int) {
	if count := o.plan.count; o.program.blocks && count != o.program.count {
		block, within := i/count, i%count
		return block*o.program.count + o.offset + within, min(n, count-within)
	}
	return o.offset + i, n
}

// find returns the address of up to n elements, skip past a place. If they have
// none it returns nil, and no more than a bounce buffer holds.
func (o *op) find(p schedule.Place, skip, n int) (at unsafe.Pointer, index, length int) {
	if p.Buffer == schedule.Work {
		return unsafe.Add(start(o.work), (p.Offset+skip)*o.program.kernel.AccSize), 0, n
	}
	index, n = o.locate(p.Offset+skip, n)
	if at, n = o.memory[p.Buffer].run(index, n, o.program.kernel.ElemSize); at == nil {
		n = min(n, o.bounceLen())
	}
	return at, index, n
}

// load is find for reading: elements without an address go to a bounce buffer.
func (o *op) load(p schedule.Place, skip, n, bounce int) (operand, int) {
	at, index, n := o.find(p, skip, n)
	if at == nil {
		at = o.bounce(bounce)
		o.memory[p.Buffer].Scattered.Pack(at, index, n)
	}
	return operand{at, p.Buffer == schedule.Work}, n
}

// gather copies n elements, skip past a place, into a frame.
func (o *op) gather(frame unsafe.Pointer, p schedule.Place, skip, n int, stream bool) {
	size := o.width(p.Buffer)
	if n*size == 0 {
		return
	}
	if p.Buffer == schedule.Work {
		kernel.Copy(frame, unsafe.Add(start(o.work), (p.Offset+skip)*size), n*size)
		return
	}
	for done := 0; done < n; {
		index, length := o.locate(p.Offset+skip+done, n-done)
		o.memory[p.Buffer].read(unsafe.Add(frame, done*size), index, length, size, stream)
		done += length
	}
}

// apply does n elements of a step, from the skipth on. Unless echo is nil, it
// receives the result too.
func (o *op) apply(s *step, skip, n int, message operand, echo unsafe.Pointer) {
	if o.program.kernel.ElemSize == 0 {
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
		if n -= length; n > 0 {
			skip += length
			message, echo = o.skip(message, length), o.skip(operand{echo, out.partial}, length).at
		}
	}
	if o.streaming {
		kernel.Fence()
	}
}

// skip moves an operand, which may be absent, n elements on.
func (o *op) skip(x operand, n int) operand {
	if x.at == nil {
		return x
	}
	if x.partial {
		return operand{unsafe.Add(x.at, n*o.program.kernel.AccSize), true}
	}
	return operand{unsafe.Add(x.at, n*o.program.kernel.ElemSize), false}
}

// convert copies a run, widening or finishing it on the way. direct says that
// out is where the result stays.
func (o *op) convert(out operand, echo unsafe.Pointer, in operand, n int, direct bool) {
	k := &o.program.kernel
	bytes, result := n*k.ElemSize, out.at
	if out.partial {
		bytes = n * k.AccSize
	}
	switch {
	case out.partial && !in.partial && k.Widen != nil:
		k.Widen(out.at, in.at, n)
	case in.partial && !out.partial && k.Finish != nil:
		k.Finish(out.at, in.at, n, o.program.inputs)
	case o.streaming && direct && !out.partial && out.at != in.at:
		kernel.Stream(out.at, in.at, bytes)
		result = in.at
	default:
		move(out.at, in.at, bytes)
		result = in.at
	}
	if echo != nil {
		move(echo, result, bytes)
	}
}

// combine reduces two runs, and finishes the result unless out is partial.
func (o *op) combine(out operand, echo unsafe.Pointer, left, right operand, n int, direct bool) {
	k := &o.program.kernel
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

func (o *op) combineInStages(out operand, echo unsafe.Pointer, left, right operand, n int) {
	k := &o.program.kernel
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

func (o *op) widened(x operand, n, bounce int) unsafe.Pointer {
	if x.partial || o.program.kernel.Widen == nil {
		return x.at
	}
	wide := o.bounce(bounce)
	o.program.kernel.Widen(wide, x.at, n)
	return wide
}

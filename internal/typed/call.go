package typed

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/memory"
)

var errOverlap = errors.New("dst and src overlap, other than in place")

// Slices completes a call, whose Collective and Root are set, with its slices.
// What is wrong with them goes into the call, so that the other ranks hear of it.
func Slices[T any](call *engine.Call, c *engine.Comm, dst, src []T, op Op) {
	call.Dst, call.Src = memory.Of(dst), memory.Of(src)
	if !describe[T](call, c, op) {
		return
	}
	size := int(unsafe.Sizeof(dst[0]))
	if gap, overlap := memory.Overlap(call.Dst.Base, call.Src.Base, len(dst)*size, len(src)*size); overlap {
		if shift, ok := inPlace(call, c); !ok || gap != shift*size {
			call.Invalid = errOverlap
		}
	}
}

// Handlers is Slices for any containers. One that the collective does not use on
// this rank may be nil.
func Handlers[T any](call *engine.Call, c *engine.Comm, dst, src datahandler.Handler[T], op Op) {
	call.Dst, call.Src = Memory(dst), Memory(src)
	if !describe[T](call, c, op) || call.Src.Len == 0 || call.Dst.Len == 0 {
		return
	}
	larger, smaller, sign := src, dst, 1
	if call.Dst.Len > call.Src.Len {
		larger, smaller, sign = dst, src, -1
	}
	if offset, block, overlap := datahandler.Overlap(larger, smaller); overlap {
		if shift, ok := inPlace(call, c); !ok || !block || sign*offset != shift {
			call.Invalid = errOverlap
		}
	}
}

// inPlace returns how many elements Dst begins after Src when the call is in place.
func inPlace(call *engine.Call, c *engine.Comm) (shift int, ok bool) {
	srcAt, dstAt, ok := schedule.Params{
		Collective: call.Collective, Rank: c.Rank(), Size: c.Size(), Root: call.Root, Count: call.Count,
	}.InPlace()
	return dstAt - srcAt, ok
}

// describe sets the call's type, op and count, and reports whether they and the
// lengths are right.
func describe[T any](call *engine.Call, c *engine.Comm, op Op) bool {
	if c == nil { // which refuses the call
		return false
	}
	call.Type, call.Op, call.Combiner = element.Of[T](), op.code, op.combiner
	if op.combiner != nil {
		if _, ok := op.combiner.(function[T]); !ok {
			call.Invalid = fmt.Errorf("the Func op combines %v, but the elements are %v",
				reflect.TypeOf(op.combiner).Out(0), call.Type)
			return false
		}
	}
	if call.Collective == schedule.Allreduce && call.Dst.Len == call.Src.Len {
		call.Count = call.Src.Len
	} else if !call.Collective.Uneven() {
		call.Invalid = measure(call, c)
	}
	return call.Invalid == nil
}

// OnRoot drops a buffer that only the root uses.
func OnRoot[B any](rank, root int, buffer B) (used B) {
	if rank == root {
		return buffer
	}
	return used
}

// measure works out the count, and checks the lengths against it.
func measure(call *engine.Call, c *engine.Comm) error {
	switch call.Count = call.Src.Len; call.Collective {
	case schedule.Scatter, schedule.ReduceScatter, schedule.Broadcast:
		call.Count = call.Dst.Len
	case schedule.Alltoall:
		if call.Count /= c.Size(); call.Count*c.Size() != call.Src.Len {
			return fmt.Errorf("src has %d elements, which do not divide among %d ranks", call.Src.Len, c.Size())
		}
	}
	src, dst := schedule.Params{
		Collective: call.Collective, Rank: c.Rank(), Size: c.Size(), Root: call.Root, Count: call.Count,
	}.Lengths()
	if src != call.Src.Len {
		return fmt.Errorf("src has length %d, but needs %d for a dst of %d on %d ranks", call.Src.Len, src, call.Dst.Len, c.Size())
	}
	if dst != call.Dst.Len {
		return fmt.Errorf("dst has length %d, but needs %d for a src of %d on %d ranks", call.Dst.Len, dst, call.Src.Len, c.Size())
	}
	return nil
}

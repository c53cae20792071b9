package preload

import (
	"context"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/typed"
)

// Element numbers the Go types that stand for MPI's. The zero value is a byte.
type Element uint8

type elementType struct {
	class  mpi.Class
	size   int
	layout *element.Layout
	run    func(c *engine.Comm, kind schedule.Collective, op kernel.Op, root int, dst, src unsafe.Pointer, dstLen, srcLen int) error
}

func typeOf[T any](class mpi.Class) elementType {
	layout := element.Of[T]()
	return elementType{class, layout.Size(), layout, run[T]}
}

var elements = [...]elementType{
	typeOf[uint8](mpi.Unsigned), typeOf[uint16](mpi.Unsigned), typeOf[uint32](mpi.Unsigned), typeOf[uint64](mpi.Unsigned),
	typeOf[int8](mpi.Signed), typeOf[int16](mpi.Signed), typeOf[int32](mpi.Signed), typeOf[int64](mpi.Signed),
	typeOf[float32](mpi.Real), typeOf[float64](mpi.Real), typeOf[complex64](mpi.Complex), typeOf[complex128](mpi.Complex),
}

// ElementOf returns the element in which a datatype is reduced.
func ElementOf(d mpi.Datatype) Element {
	for i, e := range elements {
		if e.class == d.Class && e.size == d.Size {
			return Element(i)
		}
	}
	return 0
}

// combine returns the arithmetic of an op that the rules serve, none of which widens, or nil for no op.
func (e Element) combine(op kernel.Op) kernel.Combine {
	if op == 0 {
		return nil
	}
	k, _ := elements[e].layout.Kernel(op)
	return k.Combine
}

func run[T any](c *engine.Comm, kind schedule.Collective, op kernel.Op, root int, dst, src unsafe.Pointer, dstLen, srcLen int) error {
	ctx, to, from := context.Background(), unsafe.Slice((*T)(dst), dstLen), unsafe.Slice((*T)(src), srcLen)
	if ran, err := coll.Repeat(ctx, c.Channel(), kind, op, root, to, from); ran {
		return err
	}
	var call engine.Call
	call.Collective, call.Root = kind, root
	if kind != schedule.Barrier {
		typed.Slices(&call, c, to, from, typed.Builtin(op))
	}
	return c.Collective(ctx, &call)
}

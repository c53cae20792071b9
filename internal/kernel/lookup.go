package kernel

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/tutti/tutti/internal/half"
)

// key names a kernel. Under MinLoc and MaxLoc, typ is that of the located value.
type key struct {
	typ Type
	op  Op
}

var cache sync.Map // key to *Kernel

// Number is what built-in ops see in an element: its Type and, if that is Located,
// the type of its value.
type Number struct{ Type, Value Type }

// NumberOf returns the Number of a Go type.
func NumberOf(t reflect.Type) Number {
	n := Number{Type: TypeOf(t)}
	if n.Type == Located {
		n.Value = TypeOf(t.Field(0).Type)
	}
	return n
}

// For is [Number.Kernel] for a Go type.
func For(t reflect.Type, op Op) (*Kernel, error) { return NumberOf(t).Kernel(t.String(), op) }

// Kernel returns the kernel that reduces the named type with op, at the best SIMD
// level of this processor. Kernels are shared and must not be modified.
func (n Number) Kernel(name string, op Op) (*Kernel, error) {
	if k := n.find(op); k != nil {
		return k, nil
	}
	var valid []string
	for other := Sum; other <= StableSum; other++ {
		if n.find(other) != nil {
			valid = append(valid, other.String())
		}
	}
	if valid == nil {
		return nil, fmt.Errorf("op %v has no meaning for %v: combine that type with a Func op", op, name)
	}
	return nil, fmt.Errorf("op %v has no meaning for %v, which takes %s", op, name, strings.Join(valid, ", "))
}

func (n Number) find(op Op) *Kernel {
	id := key{n.Type, op}
	if (id.typ == Located) != (op == MinLoc || op == MaxLoc) {
		return nil
	}
	if id.typ == Located {
		id.typ = n.Value
	}
	switch {
	case id.typ < Float16 && op == StableSum:
		id.op = Sum
	case id.typ < Float16 && op == StableAvg:
		id.op = Avg
	}
	k, ok := cache.Load(id)
	if !ok {
		k, _ = cache.LoadOrStore(id, build(id, best))
	}
	return k.(*Kernel)
}

// build returns nil if the op has no meaning for the type.
func build(id key, l level) *Kernel {
	k := twin(id)
	if k != nil {
		accelerate(k, id, l)
	}
	return k
}

// twin returns the kernel in plain Go, which defines what the assembly computes.
// Functions that return a loop as a closure are marked noinline: the compiler
// would copy the closure, and inline nothing within the copy.
func twin(id key) *Kernel {
	if id.op == StableSum || id.op == StableAvg {
		return stableKernel(id)
	}
	switch id.typ {
	case Bool:
		return bitwiseKernel[uint8](id.op)
	case Int8:
		return integerKernel[int8](id.op, meanKernel[int8, int32])
	case Int16:
		return integerKernel[int16](id.op, meanKernel[int16, int64])
	case Int32:
		return integerKernel[int32](id.op, meanKernel[int32, int64])
	case Int64:
		return integerKernel[int64](id.op, mean128Kernel[int64])
	case Uint8:
		return integerKernel[uint8](id.op, meanKernel[uint8, uint32])
	case Uint16:
		return integerKernel[uint16](id.op, meanKernel[uint16, uint64])
	case Uint32:
		return integerKernel[uint32](id.op, meanKernel[uint32, uint64])
	case Uint64:
		return integerKernel[uint64](id.op, mean128Kernel[uint64])
	case Float16:
		return halfKernel(id.op, half.RoundFloat16, pairFloat16)
	case BFloat16:
		return halfKernel(id.op, half.RoundBFloat16, pairBFloat16)
	case Float32:
		return floatKernel[float32](id.op)
	case Float64:
		return floatKernel[float64](id.op)
	case Complex64:
		return complexKernel[float32](id.op, prod[complex64])
	case Complex128:
		return complexKernel[float64](id.op, prodComplex128)
	}
	return nil
}

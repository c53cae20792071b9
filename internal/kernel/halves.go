package kernel

import (
	"math"
	"unsafe"

	"github.com/tutti/tutti/internal/half"
)

// halfFloat is either 16-bit float format.
type halfFloat interface {
	half.Float16 | half.BFloat16
	Float32() float32
}

func halfKernel[H halfFloat](op Op, round func(float32) H, pair func(Op) Combine) *Kernel {
	k := &Kernel{ElemSize: 2, AccSize: 4, Widen: widenHalf[H], Combine: sum[float32], Pair: pair(op)}
	k.Finish = func(elem, acc unsafe.Pointer, n, inputs int) {
		for i := range n {
			x := *at[float32](acc, i)
			if op == Avg {
				x /= float32(inputs)
			}
			*at[H](elem, i) = round(x)
		}
	}
	switch op {
	case Sum, Avg:
	case Prod:
		k.Combine = prod[float32]
	case Min, Max:
		return plain[H](extremeHalf(op, int16(round(float32(math.Inf(1))))))
	case MinLoc, MaxLoc:
		return plain[located[H]](locateHalf[H](op))
	default:
		return nil
	}
	return k
}

func widenHalf[H halfFloat](acc, elem unsafe.Pointer, n int) {
	for i := range n {
		*at[float32](acc, i) = (*at[H](elem, i)).Float32()
	}
}

// ofTwo is the Sum, Prod or Avg of two inputs.
func ofTwo(op Op, a, b float32) float32 {
	switch op {
	case Sum:
		return a + b
	case Prod:
		return a * b
	}
	return (a + b) / 2
}

// Each format has its own Pair, in which the conversions can be inlined.

//go:noinline
func pairFloat16(op Op) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			v := half.RoundFloat16(ofTwo(op, at[half.Float16](left, i).Float32(), at[half.Float16](right, i).Float32()))
			*at[half.Float16](out, i), *at[half.Float16](echo, i) = v, v
		}
	}
}

//go:noinline
func pairBFloat16(op Op) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			v := half.RoundBFloat16(ofTwo(op, at[half.BFloat16](left, i).Float32(), at[half.BFloat16](right, i).Float32()))
			*at[half.BFloat16](out, i), *at[half.BFloat16](echo, i) = v, v
		}
	}
}

// extremeHalf compares 16-bit floats as signed integers, whose order is the same
// unless both are negative, when it is the reverse.
//
//go:noinline
func extremeHalf(op Op, inf int16) Combine {
	const nan = -1
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			a, b := *at[int16](left, i), *at[int16](right, i)
			v := min(a, b)
			if (a&b < 0) == (op == Min) {
				v = max(a, b)
			}
			if max(a&math.MaxInt16, b&math.MaxInt16) > inf {
				v = nan
			}
			*at[int16](out, i), *at[int16](echo, i) = v, v
		}
	}
}

//go:noinline
func locateHalf[H halfFloat](op Op) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			a, b := at[located[H]](left, i), at[located[H]](right, i)
			if wins(op, b.value.Float32(), a.value.Float32(), b.index < a.index) {
				a = b
			}
			a.store(out, echo, i)
		}
	}
}

package kernel

import (
	"unsafe"

	"github.com/tutti/tutti/internal/half"
)

type halfFloat interface{ half.Float16 | half.BFloat16 }

// halfFormat is the plain Go arithmetic of one 16-bit float format.
type halfFormat struct{ brain bool }

func formatOf[H halfFloat]() halfFormat {
	_, brain := any(H(0)).(half.BFloat16)
	return halfFormat{brain}
}

func (f halfFormat) value(bits uint16) float32 {
	if f.brain {
		return half.BFloat16(bits).Float32()
	}
	return half.Float16(bits).Float32()
}

func (f halfFormat) round(x float32) uint16 {
	if f.brain {
		return uint16(half.RoundBFloat16(x))
	}
	return uint16(half.RoundFloat16(x))
}

func halfKernel[H halfFloat](op Op) *Kernel {
	f := formatOf[H]()
	k := &Kernel{ElemSize: 2, AccSize: 4, Widen: f.widen, Combine: sum[float32], Finish: f.narrow, Pair: f.pair(op)}
	switch op {
	case Sum:
	case Prod:
		k.Combine = prod[float32]
	case Avg:
		k.Finish = f.quotient
	case Min, Max:
		return plain[H](f.pair(op))
	case MinLoc, MaxLoc:
		return plain[located[H]](f.locate(op))
	default:
		return nil
	}
	return k
}

func (f halfFormat) widen(acc, elem unsafe.Pointer, n int) {
	for i := range n {
		*at[float32](acc, i) = f.value(*at[uint16](elem, i))
	}
}

func (f halfFormat) narrow(elem, acc unsafe.Pointer, n, _ int) {
	for i := range n {
		*at[uint16](elem, i) = f.round(*at[float32](acc, i))
	}
}

func (f halfFormat) quotient(elem, acc unsafe.Pointer, n, inputs int) {
	for i := range n {
		*at[uint16](elem, i) = f.round(*at[float32](acc, i) / float32(inputs))
	}
}

// pair reduces two inputs in float32. Min and Max lose nothing by it.
func (f halfFormat) pair(op Op) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			a, b := f.value(*at[uint16](left, i)), f.value(*at[uint16](right, i))
			switch op {
			case Sum:
				a += b
			case Prod:
				a *= b
			case Avg:
				a = (a + b) / 2
			case Min:
				a = min(a, b)
			case Max:
				a = max(a, b)
			}
			v := f.round(a)
			*at[uint16](out, i), *at[uint16](echo, i) = v, v
		}
	}
}

func (f halfFormat) locate(op Op) Combine {
	return func(out, echo, left, right unsafe.Pointer, n int) {
		for i := range n {
			a, b := at[located[uint16]](left, i), at[located[uint16]](right, i)
			if wins(op, f.value(b.value), f.value(a.value), b.index < a.index) {
				a = b
			}
			a.store(out, echo, i)
		}
	}
}

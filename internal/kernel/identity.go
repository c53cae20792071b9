package kernel

import (
	"math"
	"unsafe"
)

// Identity returns the element that op leaves any other unchanged by, or nil if the op has no
// meaning for the type. A mean has none, and gets that of the sum. That of a complex Prod is 1,
// which by Go's arithmetic can change a zero's sign, and turns an infinity's other part to NaN.
func (n Number) Identity(op Op) []byte {
	k := n.find(op)
	if k == nil {
		return nil
	}
	elem := make([]byte, k.ElemSize)
	start, t := unsafe.Pointer(&elem[0]), n.Type
	switch t {
	case Located:
		t = n.Value
		*at[int64](unsafe.Add(start, k.ElemSize-8), 0) = math.MaxInt64
	case Complex64, Complex128:
		if op != Prod {
			storeBits(start, t.width(), 1, t.identity(op))
		}
	}
	storeBits(start, t.width(), 0, t.identity(op))
	return elem
}

// identity returns the bits of op's identity, in a number or in the real part of one.
func (t Type) identity(op Op) uint64 {
	sign := uint64(1) << (8*t.width() - 1)
	zero, one, all, lowest, highest := uint64(0), uint64(1), ^uint64(0), uint64(0), ^uint64(0)
	switch f, isFloat := formats[t]; {
	case isFloat:
		zero, one, lowest, highest = sign, f.one(), sign|f.inf(), f.inf()
	case t == Bool:
		all = 1
	case t <= Int64:
		lowest, highest = sign, sign-1
	}
	switch op {
	case Prod:
		return one
	case And:
		return all
	case Min, MinLoc:
		return highest
	case Max, MaxLoc:
		return lowest
	}
	return zero
}

// Canonicalize gives every NaN in a run of elements the same bits, and clears the padding of
// Located ones. Nothing else in a result of Min, Max, MinLoc or MaxLoc depends on the order.
func (n Number) Canonicalize(elems []byte) {
	t, stride := n.Type, n.Type.width()
	if t == Located {
		t, stride = n.Value, n.find(MinLoc).ElemSize
	}
	f, isFloat := formats[t]
	if !isFloat && n.Type != Located {
		return
	}
	for i, width := 0, t.width(); i < len(elems); i += stride {
		value := unsafe.Pointer(&elems[i])
		if isFloat && loadBits(value, width)&^f.sign() > f.inf() {
			storeBits(value, width, 0, f.nan())
		}
		if n.Type == Located {
			clear(elems[i+width : i+stride-8])
		}
	}
}

// width is the size in bytes of a number, or of either part of a complex one.
func (t Type) width() int {
	switch t {
	case Bool, Int8, Uint8:
		return 1
	case Int16, Uint16, Float16, BFloat16:
		return 2
	case Int32, Uint32, Float32, Complex64:
		return 4
	}
	return 8
}

func loadBits(float unsafe.Pointer, width int) uint64 {
	switch width {
	case 2:
		return uint64(*at[uint16](float, 0))
	case 4:
		return uint64(*at[uint32](float, 0))
	}
	return *at[uint64](float, 0)
}

func storeBits(run unsafe.Pointer, width, i int, v uint64) {
	switch width {
	case 1:
		*at[uint8](run, i) = uint8(v)
	case 2:
		*at[uint16](run, i) = uint16(v)
	case 4:
		*at[uint32](run, i) = uint32(v)
	default:
		*at[uint64](run, i) = v
	}
}

package kernel

import (
	"math/bits"
	"unsafe"
)

// meanKernel averages integers E in accumulators A, which hold the sum of at
// least 2^24 of them.
func meanKernel[E, A integer]() *Kernel {
	return &Kernel{
		ElemSize: sizeOf[E](), AccSize: sizeOf[A](),
		Widen: extend[E, A], Combine: sum[A], Finish: quotient[E, A], Pair: midpoint[E, A],
	}
}

func extend[E, A integer](acc, elem unsafe.Pointer, n int) {
	for i := range n {
		*at[A](acc, i) = A(*at[E](elem, i))
	}
}

func quotient[E, A ordered](elem, acc unsafe.Pointer, n, inputs int) {
	for i := range n {
		*at[E](elem, i) = E(*at[A](acc, i) / A(inputs))
	}
}

func midpoint[E, A ordered](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := E((A(*at[E](left, i)) + A(*at[E](right, i))) / 2)
		*at[E](out, i), *at[E](echo, i) = v, v
	}
}

// int128 is a two's-complement integer.
type int128 struct{ lo, hi uint64 }

func mean128Kernel[E int64 | uint64]() *Kernel {
	return &Kernel{
		ElemSize: sizeOf[E](), AccSize: sizeOf[int128](),
		Widen: extend128[E], Combine: sum128, Finish: quotient128, Pair: midpoint64[E],
	}
}

func extend128[E int64 | uint64](acc, elem unsafe.Pointer, n int) {
	for i := range n {
		v := *at[E](elem, i)
		*at[int128](acc, i) = int128{uint64(v), uint64(v >> 63 >> 1)}
	}
}

func sum128(out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		a, b := *at[int128](left, i), *at[int128](right, i)
		lo, carry := bits.Add64(a.lo, b.lo, 0)
		v := int128{lo, a.hi + b.hi + carry}
		*at[int128](out, i), *at[int128](echo, i) = v, v
	}
}

// quotient128 divides magnitudes, so that it truncates toward zero. A mean of
// 64-bit integers fits in 64 bits, as Div64 demands.
func quotient128(elem, acc unsafe.Pointer, n, inputs int) {
	for i := range n {
		a := *at[int128](acc, i)
		sign := uint64(int64(a.hi) >> 63)
		lo, borrow := bits.Sub64(a.lo^sign, sign, 0)
		hi, _ := bits.Sub64(a.hi^sign, sign, borrow)
		q, _ := bits.Div64(hi, lo, uint64(inputs))
		*at[uint64](elem, i) = (q ^ sign) - sign
	}
}

func midpoint64[E int64 | uint64](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		a, b := *at[E](left, i), *at[E](right, i)
		floor := a&b + (a^b)>>1
		v := floor + (a^b)&1&(floor>>63>>1) // a negative half rounds up
		*at[E](out, i), *at[E](echo, i) = v, v
	}
}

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
		Widen: extend[E, A], Combine: sum[A], Finish: quotient[E, A], Pair: midpoints[E],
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

// midpoint is the Pair of the floating-point means.
func midpoint[E ordered](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := (*at[E](left, i) + *at[E](right, i)) / 2
		*at[E](out, i), *at[E](echo, i) = v, v
	}
}

// int128 is a two's-complement integer.
type int128 struct{ lo, hi uint64 }

func mean128Kernel[E int64 | uint64]() *Kernel {
	return &Kernel{
		ElemSize: sizeOf[E](), AccSize: sizeOf[int128](),
		Widen: extend128[E], Combine: sum128, Finish: quotient128, Pair: midpoints[E],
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

// midpoints is the Pair of the integer means. It works on all the elements in a
// word at once.
func midpoints[E integer](out, echo, left, right unsafe.Pointer, n int) {
	var zero E
	size := int(unsafe.Sizeof(zero))
	high := ^uint64(0) / (^uint64(0) >> (64 - 8*size)) << (8*size - 1) // each element's top bit
	var bias uint64                                                    // makes signed elements unsigned
	if ^zero < 0 {
		bias = high
	}
	words := n * size / 8
	for i := range words {
		v := meanOfWords(*at[uint64](left, i), *at[uint64](right, i), high, bias, 8*size-1)
		*at[uint64](out, i), *at[uint64](echo, i) = v, v
	}
	for i := words * 8 / size; i < n; i++ {
		v := E(meanOfWords(uint64(*at[E](left, i)), uint64(*at[E](right, i)), high, bias, 8*size-1))
		*at[E](out, i), *at[E](echo, i) = v, v
	}
}

func meanOfWords(a, b, high, bias uint64, top int) uint64 {
	floor := (a^bias)&(b^bias) + (a^b)>>1&^high
	return (floor + (bias&^floor)>>(top&63)&(a^b)) ^ bias // a negative half rounds up
}

package kernel

import "unsafe"

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float   interface{ float32 | float64 }
	ordered interface{ integer | float }
)

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// at returns the address of element i of the run that starts at p.
func at[T any](p unsafe.Pointer, i int) *T {
	var v T
	return (*T)(unsafe.Add(p, i*int(unsafe.Sizeof(v))))
}

func move(dst, src unsafe.Pointer, n int) {
	copy(unsafe.Slice((*byte)(dst), n), unsafe.Slice((*byte)(src), n))
}

// plain returns the kernel of an op whose accumulator is the element itself.
func plain[T any](combine Combine) *Kernel {
	return &Kernel{ElemSize: sizeOf[T](), AccSize: sizeOf[T](), Combine: combine}
}

func orderedKernel[T ordered](op Op) *Kernel {
	switch op {
	case Sum:
		return plain[T](sum[T])
	case Prod:
		return plain[T](prod[T])
	case Min:
		return plain[T](minimum[T])
	case Max:
		return plain[T](maximum[T])
	case MinLoc, MaxLoc:
		return plain[located[T]](locate[T](op))
	}
	return nil
}

func bitwiseKernel[T integer](op Op) *Kernel {
	switch op {
	case And:
		return plain[T](and[T])
	case Or:
		return plain[T](or[T])
	case Xor:
		return plain[T](xor[T])
	}
	return nil
}

func integerKernel[T integer](op Op, mean func() *Kernel) *Kernel {
	switch op {
	case Avg:
		return mean()
	case And, Or, Xor:
		return bitwiseKernel[T](op)
	}
	return orderedKernel[T](op)
}

func floatKernel[T float](op Op) *Kernel {
	if op != Avg {
		return orderedKernel[T](op)
	}
	k := plain[T](sum[T])
	k.Finish, k.Pair = quotient[T, T], midpoint[T]
	return k
}

// complexKernel adds and averages the real and imaginary parts, of type T, apart.
func complexKernel[T float](op Op, product Combine) *Kernel {
	k := plain[[2]T](func(out, echo, left, right unsafe.Pointer, n int) { sum[T](out, echo, left, right, 2*n) })
	switch op {
	case Sum:
	case Prod:
		k.Combine = product
	case Avg:
		k.Finish = func(elem, acc unsafe.Pointer, n, inputs int) { quotient[T, T](elem, acc, 2*n, inputs) }
		k.Pair = func(out, echo, left, right unsafe.Pointer, n int) { midpoint[T](out, echo, left, right, 2*n) }
	default:
		return nil
	}
	return k
}

// Each op has its own loop, because Go would not inline an op passed as a function.

func sum[T ordered](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := *at[T](left, i) + *at[T](right, i)
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

func prod[T ordered | complex64](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := *at[T](left, i) * *at[T](right, i)
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

// prodComplex128 rounds each partial product, which some processors would fuse
// with the addition. Those of complex64 are exact: Go forms them in float64.
func prodComplex128(out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		a, b := *at[complex128](left, i), *at[complex128](right, i)
		v := complex(
			float64(real(a)*real(b))-float64(imag(a)*imag(b)),
			float64(real(a)*imag(b))+float64(imag(a)*real(b)))
		*at[complex128](out, i), *at[complex128](echo, i) = v, v
	}
}

func minimum[T ordered](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := min(*at[T](left, i), *at[T](right, i))
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

func maximum[T ordered](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := max(*at[T](left, i), *at[T](right, i))
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

func and[T integer](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := *at[T](left, i) & *at[T](right, i)
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

func or[T integer](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := *at[T](left, i) | *at[T](right, i)
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

func xor[T integer](out, echo, left, right unsafe.Pointer, n int) {
	for i := range n {
		v := *at[T](left, i) ^ *at[T](right, i)
		*at[T](out, i), *at[T](echo, i) = v, v
	}
}

// Package kernel holds the arithmetic of reductions, on untyped memory.
package kernel

import "unsafe"

// Combine stores left[i] ⊕ right[i] in both out[i] and echo[i], for i below n.
// Any two of the four runs are the same or disjoint, at any alignment.
type Combine func(out, echo, left, right unsafe.Pointer, n int)

// Kernel reduces one element type with one op. Inputs are widened to
// accumulators, accumulators are combined, and the last one is finished.
type Kernel struct {
	ElemSize, AccSize int

	// Combine works on accumulators.
	Combine Combine

	// Widen turns n elements into accumulators. It is nil if they are the same.
	Widen func(acc, elem unsafe.Pointer, n int)

	// Finish turns n accumulators, each over the given number of inputs, into
	// elements. It is nil if there is nothing to do. Where Widen is nil, elem
	// may be acc.
	Finish func(elem, acc unsafe.Pointer, n, inputs int)

	// Pair, which may be nil, is Widen, Combine and Finish in one pass, for a
	// reduction of exactly two inputs.
	Pair Combine
}

// Type is an element type that built-in ops know.
type Type uint8

// The element types. Other is any type that only a user's function combines.
const (
	Other Type = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
	Complex64
	Complex128
	Located // datahandler.Located, of any integer or float
)

// Op is a built-in reduction.
type Op uint8

// The built-in ops. MinLoc and MaxLoc work on datahandler.Located values.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	Avg
	And
	Or
	Xor
	MinLoc
	MaxLoc
	// StableSum and StableAvg give bits that depend only on the multiset of inputs: see
	// [binned]. An accumulator of zero bytes is their identity. On integers they are Sum and Avg.
	StableSum
	StableAvg
)

// refill is the portable Refill.
func refill(dst, src, next unsafe.Pointer, n int) {
	move(dst, src, n)
	move(src, next, n)
}

package datahandler

import (
	"strconv"

	"github.com/tutti/tutti/internal/half"
)

// Float16 is an IEEE 754 half-precision number. Reductions accumulate it in
// float32 and round once. It is a struct so that no type built on it passes for
// an integer, and == compares its bits.
type Float16 struct{ bits half.Float16 }

// NewFloat16 rounds x to the nearest Float16, ties to even. A NaN stays a NaN.
func NewFloat16(x float32) Float16 { return Float16{half.RoundFloat16(x)} }

// Float16FromBits returns the number with the given binary representation.
func Float16FromBits(bits uint16) Float16 { return Float16{half.Float16(bits)} }

// Float32 returns the exact value of f.
func (f Float16) Float32() float32 { return f.bits.Float32() }

// Bits returns the binary representation of f.
func (f Float16) Bits() uint16 { return uint16(f.bits) }

// String formats f as a decimal number.
func (f Float16) String() string { return decimal(f.Float32()) }

// BFloat16 is a brain floating-point number: float32's range, with 8 bits of
// precision. It is reduced and compared as [Float16] is.
type BFloat16 struct{ bits half.BFloat16 }

// NewBFloat16 rounds x to the nearest BFloat16, ties to even. A NaN stays a NaN.
func NewBFloat16(x float32) BFloat16 { return BFloat16{half.RoundBFloat16(x)} }

// BFloat16FromBits returns the number with the given binary representation.
func BFloat16FromBits(bits uint16) BFloat16 { return BFloat16{half.BFloat16(bits)} }

// Float32 returns the exact value of f.
func (f BFloat16) Float32() float32 { return f.bits.Float32() }

// Bits returns the binary representation of f.
func (f BFloat16) Bits() uint16 { return uint16(f.bits) }

// String formats f as a decimal number.
func (f BFloat16) String() string { return decimal(f.Float32()) }

func decimal(x float32) string { return strconv.FormatFloat(float64(x), 'g', -1, 32) }

// Located is the element of the MinLoc and MaxLoc ops: a value of any integer or
// float type, and where it came from. Values are ordered as by Go's min and max:
// NaN wins, and -0 is less than +0. Of equal values, or two NaNs, the lower Index
// wins.
type Located[V any] struct {
	Value V
	Index int64
}

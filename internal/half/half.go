// Package half converts between float32 and the two 16-bit float formats.
package half

import (
	"math"

	"github.com/x448/float16"
)

// Float16 holds the bits of an IEEE 754 binary16 number.
type Float16 uint16

// BFloat16 holds the upper half of a float32.
type BFloat16 uint16

// The bits of +Inf in each format. Any greater magnitude is a NaN.
const (
	InfFloat16  = 0x7c00
	InfBFloat16 = 0x7f80
)

// RoundFloat16 rounds x to the nearest Float16, ties to even.
func RoundFloat16(x float32) Float16 { return Float16(float16.Fromfloat32(x)) }

// Float32 returns the exact value of h.
func (h Float16) Float32() float32 { return float16.Frombits(uint16(h)).Float32() }

// RoundBFloat16 rounds x to the nearest BFloat16, ties to even.
func RoundBFloat16(x float32) BFloat16 {
	const quiet = 0x40
	bits := math.Float32bits(x)
	if bits&math.MaxInt32 > InfBFloat16<<16 {
		// Rounding could carry out of a NaN's payload, or drop all of it.
		return BFloat16(bits>>16 | quiet)
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns the exact value of h.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

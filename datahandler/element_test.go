package datahandler_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	dh "github.com/tutti/tutti/datahandler"
)

// checkRounding tries every finite number of a format, the midpoint to the next
// one, and the float32s on both sides of that midpoint.
func checkRounding(t *testing.T, inf uint16, value func(uint16) float32, round func(float32) uint16) {
	for bits := range inf {
		gap := value(bits+1) - value(bits)
		if bits+1 == inf {
			gap = value(bits) - value(bits-1)
		}
		middle := value(bits) + gap/2
		for x, want := range map[float32]uint16{
			value(bits): bits, math.Nextafter32(middle, 0): bits, middle: bits + bits&1,
			math.Nextafter32(middle, math.MaxFloat32): bits + 1,
		} {
			if round(x) != want || round(-x) != want|0x8000 {
				t.Fatalf("±%g rounds to %#x and %#x, not %#x", x, round(x), round(-x), want)
			}
		}
	}
	assert.Equal(t, inf, round(float32(math.Inf(1))))
	for _, nan := range []uint32{0x7f800001, 0x7fc00000, 0x7fffffff, 0xffffffff} {
		assert.True(t, math.IsNaN(float64(value(round(math.Float32frombits(nan))))), "%#x", nan)
	}
}

func TestFloat16Rounding(t *testing.T) {
	assert.EqualValues(t, 65504, dh.Float16FromBits(0x7bff).Float32())
	checkRounding(t, 0x7c00,
		func(bits uint16) float32 { return dh.Float16FromBits(bits).Float32() },
		func(x float32) uint16 { return dh.NewFloat16(x).Bits() })
}

func TestBFloat16Rounding(t *testing.T) {
	assert.EqualValues(t, -2, dh.BFloat16FromBits(0xc000).Float32())
	checkRounding(t, 0x7f80,
		func(bits uint16) float32 { return dh.BFloat16FromBits(bits).Float32() },
		func(x float32) uint16 { return dh.NewBFloat16(x).Bits() })
}

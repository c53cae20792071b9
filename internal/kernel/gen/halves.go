package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// The bits of +Inf in each 16-bit format.
const (
	infFloat16  = 0x7c00
	infBFloat16 = 0x7f80
)

func halfRoutines() []routine {
	all := []routine{
		{"widenFloat16", widen, "Sum Prod Avg", "Float16", 1, widenFloat16},
		{"widenBFloat16", widen, "Sum Prod Avg", "BFloat16", 1, widenBFloat16},
		narrow("narrow", "Sum Prod", "Float16", roundFloat16),
		narrow("narrow", "Sum Prod", "BFloat16", roundBFloat16),
		narrow("quotient", "Avg", "Float16", roundFloat16),
		narrow("quotient", "Avg", "BFloat16", roundBFloat16),
		extreme16("Min", "Float16", infFloat16),
		extreme16("Max", "Float16", infFloat16),
		extreme16("Min", "BFloat16", infBFloat16),
		extreme16("Max", "BFloat16", infBFloat16),
	}
	for _, op := range []string{"Sum", "Prod", "Avg"} {
		all = append(all, pairFloat16(op), pairBFloat16(op))
	}
	return all
}

func widenFloat16(v isa) func(operands) {
	return func(m operands) { build.VMOVUPS(v.unary(build.VCVTPH2PS, m.at(m.left, 1, 0)), m.at(m.out, 2, 0)) }
}

func widenBFloat16(v isa) func(operands) {
	return func(m operands) {
		build.VMOVUPS(v.shift(build.VPSLLD, v.unary(build.VPMOVZXWD, m.at(m.left, 1, 0)), 16), m.at(m.out, 2, 0))
	}
}

// rounder turns a vector of float32 into half a vector of 16-bit floats.
type rounder func(x vector) vector

// narrow makes a Finish routine, which for Avg divides before it rounds.
func narrow(verb, op, typ string, setup func(v isa) rounder) routine {
	return routine{verb + typ, finish, op, typ, 1, func(v isa) func(operands) {
		round := setup(v)
		var inputs vector
		if op == "Avg" {
			inputs = v.divisor(32)
		}
		return func(m operands) {
			x := v.load(m.at(m.left, 2, 0))
			if inputs != nil {
				x = v.do(build.VDIVPS, x, inputs)
			}
			build.VMOVUPS(round(x), m.at(m.out, 1, 0))
		}
	}}
}

func (v isa) halfVector() vector {
	if v == avx512 {
		return build.YMM()
	}
	return build.XMM()
}

func roundFloat16(v isa) rounder {
	const nearestEven = 0
	return func(x vector) vector {
		h := v.halfVector()
		build.VCVTPS2PH(operand.U8(nearestEven), x, h)
		return h
	}
}

func roundBFloat16(v isa) rounder {
	one, bias := v.splat(1, 32), v.splat(0x7fff, 32)
	magnitude, inf := v.splat(math.MaxInt32, 32), v.splat(infBFloat16<<16, 32)
	return func(x vector) vector {
		nan := v.shift(build.VPSRAD, v.do(build.VPSUBD, inf, v.and(x, magnitude)), 31)
		rounded := v.do(build.VPADDD, v.do(build.VPADDD, x, bias), v.and(v.shift(build.VPSRLD, x, 16), one))
		words, h := v.shift(build.VPSRLD, v.or(rounded, nan), 16), v.halfVector()
		if v == avx512 {
			build.VPMOVDW(words, h)
			return h
		}
		build.VEXTRACTI128(operand.U8(1), words, h)
		build.VPACKUSDW(h, words.AsX(), h)
		return h
	}
}

// inFloat32 reduces two inputs that have been widened.
func inFloat32(v isa, op string) binary {
	switch op {
	case "Sum":
		return func(a, b vector) vector { return v.do(build.VADDPS, a, b) }
	case "Prod":
		return func(a, b vector) vector { return v.do(build.VMULPS, a, b) }
	}
	return float32s.midpoint(v)
}

func pairFloat16(op string) routine {
	return routine{"pair" + op + "Float16", pair, op, "Float16", 1, func(v isa) func(operands) {
		reduce, round := inFloat32(v, op), roundFloat16(v)
		return func(m operands) {
			a, b := v.unary(build.VCVTPH2PS, m.at(m.left, 1, 0)), v.unary(build.VCVTPH2PS, m.at(m.right, 1, 0))
			m.store(round(reduce(a, b)), 0)
		}
	}}
}

// pairBFloat16 widens the even and the odd elements where they lie, which needs no
// shuffle, and rounds both at once in 16-bit lanes. Any NaN is an operand's or the
// default one: its lower half is zero, so rounding keeps it.
func pairBFloat16(op string) routine {
	return lanewise("pair"+op+"BFloat16", pair, op, "BFloat16", func(v isa) binary {
		reduce, upper := inFloat32(v, op), v.splat(0xffff0000, 32)
		one, bias := v.splat(1, 16), v.splat(0x7ffe, 16)
		interleave := func(even, odd vector) vector {
			if v == avx512 {
				return v.choose(upper, odd, even)
			}
			x := v.vector()
			build.VPBLENDW(operand.U8(0xaa), odd, even, x)
			return x
		}
		return func(a, b vector) vector {
			even := reduce(v.shift(build.VPSLLD, a, 16), v.shift(build.VPSLLD, b, 16))
			odd := reduce(v.and(a, upper), v.and(b, upper))
			kept := interleave(v.shift(build.VPSRLD, even, 16), odd)
			dropped := interleave(even, v.shift(build.VPSLLD, odd, 16))
			// The average's top bit is the carry out of dropped + 0x7fff + kept&1.
			carry := v.do(build.VPAVGW, dropped, v.or(v.and(kept, one), bias))
			return v.do(build.VPADDW, kept, v.shift(build.VPSRLW, carry, 15))
		}
	})
}

// extreme16 compares 16-bit floats as signed integers, whose order is the same
// unless both are negative, when it is the reverse.
func extreme16(op, typ string, inf uint64) routine {
	return lanewise(lower(op)+typ, combine, op, typ, func(v isa) binary {
		magnitude, infinity := v.splat(math.MaxInt16, 16), v.splat(inf, 16)
		return func(a, b vector) vector {
			x := v.do(build.VPMAXSW, a, b)
			swap := v.and(v.xor(a, b), v.shift(build.VPSRAW, x, 15))
			if op == "Min" {
				x = v.do(build.VPMINSW, a, b)
			}
			larger := v.do(build.VPMAXSW, v.and(a, magnitude), v.and(b, magnitude))
			nan := v.shift(build.VPSRAW, v.do(build.VPSUBW, infinity, larger), 15)
			return v.or(v.xor(x, swap), nan)
		}
	})
}

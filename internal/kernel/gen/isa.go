package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	vector      = reg.VecVirtual
	instruction = func(...operand.Op)
)

// isa emits vector code for one instruction set. Its methods return their result
// in a new register, and hide where AVX-512 uses mask registers.
type isa struct {
	name  string
	width int // of a vector, in bytes
}

var (
	avx2   = isa{"AVX2", 32}
	avx512 = isa{"AVX512", 64}
)

func (v isa) vector() vector {
	if v == avx512 {
		return build.ZMM()
	}
	return build.YMM()
}

func (v isa) unary(i instruction, a operand.Op) vector {
	x := v.vector()
	i(a, x)
	return x
}

// do returns a ∘ b.
func (v isa) do(i instruction, a vector, b operand.Op) vector {
	x := v.vector()
	i(b, a, x)
	return x
}

func (v isa) load(m operand.Mem) vector { return v.unary(build.VMOVUPS, m) }

func (v isa) shift(i instruction, a vector, bits int) vector { return v.do(i, a, operand.U8(bits)) }

// The float forms of the bitwise instructions have one name at both widths.

func (v isa) and(a, b vector) vector { return v.do(build.VANDPS, a, b) }
func (v isa) or(a, b vector) vector  { return v.do(build.VORPS, a, b) }
func (v isa) xor(a, b vector) vector { return v.do(build.VXORPS, a, b) }

// clear returns a &^ b.
func (v isa) clear(a, b vector) vector { return v.do(build.VANDNPS, b, a) }

// splat fills every lane, of the given number of bits, with a value.
func (v isa) splat(value uint64, bits int) vector {
	for ; bits < 64; bits *= 2 {
		value |= value << bits
	}
	r, x := build.GP64(), build.XMM()
	build.MOVQ(operand.U64(value), r)
	build.VMOVQ(r, x)
	return v.unary(build.VPBROADCASTQ, x)
}

// greater returns all ones in the signed 64-bit lanes where a > b.
func (v isa) greater(a, b vector) vector {
	if v == avx2 {
		return v.do(build.VPCMPGTQ, a, b)
	}
	k, x := build.K(), v.vector()
	build.VPCMPGTQ(b, a, k)
	build.VPMOVM2Q(k, x)
	return x
}

// choose returns yes in the 32-bit lanes where mask is all ones, and no where it is zero.
// With AVX-512 it chooses bit by bit.
func (v isa) choose(mask, yes, no vector) vector {
	x := v.vector()
	if v == avx2 {
		build.VBLENDVPS(mask, yes, no, x)
		return x
	}
	const firstChooses = 0xca
	build.VMOVUPS(mask, x)
	build.VPTERNLOGD(operand.U8(firstChooses), no, yes, x)
	return x
}

// divisor fills every float lane, of the given number of bits, with the number of inputs.
func (v isa) divisor(bits int) vector {
	n, x := build.Load(build.Param("inputs"), build.GP64()), build.XMM()
	build.VMOVQ(n, x)
	if bits == 32 {
		build.VCVTSI2SSQ(n, x, x)
		return v.unary(build.VBROADCASTSS, x)
	}
	build.VCVTSI2SDQ(n, x, x)
	return v.unary(build.VBROADCASTSD, x)
}

// ifNegative returns yes in the 64-bit lanes where x has its sign bit set, and no elsewhere.
func (v isa) ifNegative(x, yes, no vector) vector {
	if v == avx512 {
		return v.choose(v.shift(build.VPSRAQ, x, 63), yes, no)
	}
	chosen := v.vector()
	build.VBLENDVPD(x, yes, no, chosen)
	return chosen
}

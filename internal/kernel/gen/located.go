package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
)

// ordering says how the value of a located element is compared.
type ordering struct {
	typ      string
	bits     int
	unsigned bool
	inf      uint64 // the bits of +Inf, for a float
}

func locatedRoutines() []routine {
	var all []routine
	for _, o := range []ordering{
		{"Int8", 8, false, 0}, {"Int16", 16, false, 0}, {"Int32", 32, false, 0}, {"Int64", 64, false, 0},
		{"Uint8", 8, true, 0}, {"Uint16", 16, true, 0}, {"Uint32", 32, true, 0}, {"Uint64", 64, true, 0},
		{"Float16", 16, false, infFloat16}, {"BFloat16", 16, false, infBFloat16},
		{"Float32", 32, false, uint64(math.Float32bits(float32(math.Inf(1))))},
		{"Float64", 64, false, math.Float64bits(math.Inf(1))},
	} {
		all = append(all, o.routine("MinLoc"), o.routine("MaxLoc"))
	}
	return all
}

// rank maps values, each at the bottom of a 64-bit lane, to signed integers that
// are in the same order. Every NaN gets the one rank that wins.
func (o ordering) rank(v isa, op string) func(x vector) vector {
	top := func(x vector) vector {
		if o.bits == 64 {
			return x
		}
		return v.shift(build.VPSLLQ, x, 64-o.bits) // drops the padding too
	}
	if o.unsigned {
		sign := v.splat(1<<63, 64)
		return func(x vector) vector { return v.xor(top(x), sign) }
	}
	if o.inf == 0 {
		return top
	}
	mask, inf := v.splat(math.MaxInt64, 64), v.splat(o.inf<<(64-o.bits), 64)
	winner := mask
	if op == "MinLoc" {
		winner = v.splat(1<<63, 64)
	}
	return func(x vector) vector {
		x = top(x)
		magnitude := v.and(x, mask)
		return v.choose(v.greater(magnitude, inf), winner, v.ifNegative(x, v.xor(x, mask), x))
	}
}

// routine takes two vectors of 16-byte elements a turn, and deals their values
// into one vector and their indices into another.
func (o ordering) routine(op string) routine {
	return routine{lower(op) + o.typ, combine, op, o.typ, 4, func(v isa) func(operands) {
		rank := o.rank(v, op)
		return func(m operands) {
			l0, l1 := v.load(m.at(m.left, 1, 0)), v.load(m.at(m.left, 1, v.width))
			r0, r1 := v.load(m.at(m.right, 1, 0)), v.load(m.at(m.right, 1, v.width))
			a, b := rank(v.do(build.VPUNPCKLQDQ, l0, l1)), rank(v.do(build.VPUNPCKLQDQ, r0, r1))
			if op == "MaxLoc" {
				a, b = b, a
			}
			earlier := v.greater(v.do(build.VPUNPCKHQDQ, l0, l1), v.do(build.VPUNPCKHQDQ, r0, r1))
			right := v.or(v.greater(a, b), v.clear(earlier, v.greater(b, a)))
			m.store(v.choose(v.do(build.VPUNPCKLQDQ, right, right), r0, l0), 0)
			m.store(v.choose(v.do(build.VPUNPCKHQDQ, right, right), r1, l1), v.width)
		}
	}}
}

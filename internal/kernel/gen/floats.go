package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
)

// precision holds the instructions of one float type.
type precision struct {
	typ, complex            string
	widened                 string // the types that accumulate in it
	bits                    int
	oneHalf                 uint64
	add, mul, div, smallest instruction
}

var (
	float32s = precision{"Float32", "Complex64", "Float16 BFloat16", 32, uint64(math.Float32bits(0.5)),
		build.VADDPS, build.VMULPS, build.VDIVPS, build.VMINPS}
	float64s = precision{"Float64", "Complex128", "", 64, math.Float64bits(0.5),
		build.VADDPD, build.VMULPD, build.VDIVPD, build.VMINPD}
)

func floatRoutines() []routine { return append(float32s.routines(), float64s.routines()...) }

func (p precision) routines() []routine {
	both := p.typ + " " + p.complex
	return []routine{
		single("sum"+p.typ, "Sum Avg", both+" "+p.widened, p.add),
		single("prod"+p.typ, "Prod", p.typ+" "+p.widened, p.mul),
		lanewise("min"+p.typ, combine, "Min", p.typ, p.min),
		lanewise("max"+p.typ, combine, "Max", p.typ, p.max),
		lanewise("midpoint"+p.typ, pair, "Avg", both, p.midpoint),
		{"quotient" + p.typ, finish, "Avg", both, 2, p.quotient},
	}
}

// min is Go's. The instruction returns its second operand for a NaN or two zeros,
// so taking it both ways and merging the bits keeps NaN and -0.
func (p precision) min(v isa) binary {
	return func(a, b vector) vector { return v.or(v.do(p.smallest, a, b), v.do(p.smallest, b, a)) }
}

// max is -min(-a, -b).
func (p precision) max(v isa) binary {
	sign := v.splat(1<<(p.bits-1), p.bits)
	return func(a, b vector) vector { return v.xor(p.min(v)(v.xor(a, sign), v.xor(b, sign)), sign) }
}

func (p precision) midpoint(v isa) binary {
	oneHalf := v.splat(p.oneHalf, p.bits)
	return func(a, b vector) vector { return v.do(p.mul, v.do(p.add, a, b), oneHalf) }
}

func (p precision) quotient(v isa) func(operands) {
	inputs := v.divisor(p.bits)
	return func(m operands) {
		build.VMOVUPS(v.do(p.div, v.load(m.at(m.left, 1, 0)), inputs), m.at(m.out, 1, 0))
	}
}

package neon

// The bits of +Inf in each 16-bit format.
const (
	infFloat16  = 0x7c00
	infBFloat16 = 0x7f80
)

// rounder turns two vectors of float32 into one of 16-bit floats.
type rounder func(x duo) vector

// format is a 16-bit float's. Arithmetic on either is an extension of ARMv8, and is not used.
type format struct {
	inf   uint64
	widen opcode
	// round takes any float32, and roundResult that of an operation on two widened elements.
	round, roundResult func(c *code) rounder
}

func halfRoutines() map[string]routine {
	all := map[string]routine{}
	for typ, f := range map[string]format{
		"Float16":  {infFloat16, fcvtl, roundFloat16, roundFloat16},
		"BFloat16": {infBFloat16, shll.ints(16), roundBFloat16, roundBFloat16Result},
	} {
		for name, r := range map[string]routine{
			"widen": f.widening, "narrow": f.narrowing(false), "quotient": f.narrowing(true),
			"min": f.extreme(smin, smax), "max": f.extreme(smax, smin),
			"pairSum": f.pair(one(fadd)), "pairProd": f.pair(one(fmul)), "pairAvg": f.pair(midpoint(32)),
		} {
			all[name+typ] = r
		}
	}
	return all
}

func (f format) widening(c *code) func() {
	return func() {
		for _, x := range c.load(left) {
			c.store(c.halves(f.widen, x), out)
		}
	}
}

func (f format) narrowing(divides bool) routine {
	return func(c *code) func() {
		round, prepare := f.round(c), func(x duo) duo { return x }
		if divides {
			inputs := c.divisor(32)
			prepare = func(x duo) duo { return c.divide(x, inputs, 32) }
		}
		return func() { c.store(c.each(func(int) vector { return round(prepare(c.load(left))) }), out) }
	}
}

func (f format) pair(inFloat32 func(c *code) lanes) routine {
	return lanewise(func(c *code) lanes {
		reduce, round := inFloat32(c), f.roundResult(c)
		return func(a, b vector) vector {
			x, y := c.halves(f.widen, a), c.halves(f.widen, b)
			return round(c.each(func(i int) vector { return reduce(x[i], y[i]) }))
		}
	})
}

func roundFloat16(c *code) rounder {
	return func(x duo) vector { return c.into(fcvtn|upper, c.unary(fcvtn, x[0]), x[1], 0) }
}

// roundBFloat16Result needs no care for NaN. Any is an operand's or the default one: its
// lower half is zero, so rounding keeps it.
func roundBFloat16Result(c *code) rounder {
	lowest, bias := c.splat(1, 16), c.splat(0x7ffe, 16)
	return func(x duo) vector {
		dropped, kept := c.do(uzp1.ints(16), x[0], x[1]), c.do(uzp2.ints(16), x[0], x[1])
		// The average's top bit is the carry out of dropped + 0x7fff + kept&1.
		carry := c.do(urhadd.ints(16), dropped, c.do(orr, c.do(and, kept, lowest), bias))
		return c.into(usra.right(16, 15), kept, carry, 0)
	}
}

func roundBFloat16(c *code) rounder {
	round, quiet := roundBFloat16Result(c), c.splat(0x40, 16)
	return func(x duo) vector {
		number := c.do(uzp1.ints(16), c.do(fcmeq, x[0], x[0]), c.do(fcmeq, x[1], x[1]))
		return c.choose(number, round(x), c.do(orr, c.do(uzp2.ints(16), x[0], x[1]), quiet))
	}
}

// extreme compares 16-bit floats as signed integers, whose order is the same
// unless both are negative, when it is the reverse.
func (f format) extreme(usual, reverse opcode) routine {
	return lanewise(func(c *code) lanes {
		doubleInf := c.splat(f.inf<<1, 16)
		unsigned := func(x vector) vector { return c.unary(shl.left(16, 1), x) }
		return func(a, b vector) vector {
			results := map[opcode]vector{smin: c.do(smin.ints(16), a, b), smax: c.do(smax.ints(16), a, b)}
			x := c.choose(c.unary(sshr.right(16, 15), results[smax]), results[reverse], results[usual])
			nan := c.do(cmhi.ints(16), c.do(umax.ints(16), unsigned(a), unsigned(b)), doubleInf)
			return c.do(orr, x, nan)
		}
	})
}

package neon

import (
	"fmt"
	"math"
)

func integerRoutines() map[string]routine {
	all := map[string]routine{
		"andBits": single(and), "orBits": single(orr), "xorBits": single(eor),
		"sum64": single(add.ints(64)), "prod64": prod64,
		"minInt64": extreme64(cmgt, false), "maxInt64": extreme64(cmgt, true),
		"minUint64": extreme64(cmhi, false), "maxUint64": extreme64(cmhi, true),
	}
	for _, size := range []int{8, 16, 32} {
		for name, o := range map[string]opcode{"sum": add, "prod": mul, "minInt": smin, "maxInt": smax, "minUint": umin, "maxUint": umax} {
			all[fmt.Sprint(name, size)] = single(o.ints(size))
		}
	}
	return all
}

// prod64 builds four products from 32-bit halves.
func prod64(c *code) func() {
	split := func(x duo) (low, high vector) {
		return c.do(uzp1.ints(32), x[0], x[1]), c.do(uzp2.ints(32), x[0], x[1])
	}
	return func() {
		aLow, aHigh := split(c.load(left))
		bLow, bHigh := split(c.load(right))
		x := c.halves(shll.ints(32), c.into(mla.ints(32), c.do(mul.ints(32), aLow, bHigh), aHigh, bLow))
		c.into(umlal.ints(32), x[0], aLow, bLow)
		c.into(umlal.ints(32)|upper, x[1], aLow, bLow)
		c.store(x, out, echo)
	}
}

func extreme64(above opcode, largest bool) routine {
	return lanewise(func(c *code) lanes {
		return func(a, b vector) vector {
			if largest {
				return c.choose(c.do(above.ints(64), a, b), a, b)
			}
			return c.choose(c.do(above.ints(64), a, b), b, a)
		}
	})
}

// floatRoutines take FMIN and FMAX as they are: like Go's, they keep NaN and order the zeros.
func floatRoutines() map[string]routine {
	all := map[string]routine{}
	for _, size := range []int{32, 64} {
		typ := fmt.Sprint("Float", size)
		for name, o := range map[string]opcode{"sum": fadd, "prod": fmul, "min": fmin, "max": fmax} {
			all[name+typ] = single(o.floats(size))
		}
		all["midpoint"+typ], all["quotient"+typ] = lanewise(midpoint(size)), quotient(size)
	}
	return all
}

func midpoint(size int) func(c *code) lanes {
	bits := map[int]uint64{32: uint64(math.Float32bits(0.5)), 64: math.Float64bits(0.5)}[size]
	return func(c *code) lanes {
		oneHalf := c.splat(bits, size)
		return func(a, b vector) vector { return c.do(fmul.floats(size), c.do(fadd.floats(size), a, b), oneHalf) }
	}
}

func quotient(size int) routine {
	return func(c *code) func() {
		inputs := c.divisor(size)
		return func() { c.store(c.divide(c.load(left), inputs, size), out) }
	}
}

func (c *code) divide(x duo, by vector, size int) duo {
	return c.each(func(i int) vector { return c.into(fdiv.floats(size), x[i], x[i], by) })
}

package neon

import (
	"fmt"
	"math"
)

// ordering says how the value of a located element is compared.
type ordering struct {
	size  int
	above opcode
	inf   uint64 // the bits of +Inf, for a float
}

func locatedRoutines() map[string]routine {
	orderings := map[string]ordering{
		"Float16": {16, cmgt, infFloat16}, "BFloat16": {16, cmgt, infBFloat16},
		"Float32": {32, cmgt, uint64(math.Float32bits(float32(math.Inf(1))))},
		"Float64": {64, cmgt, math.Float64bits(math.Inf(1))},
	}
	for _, size := range []int{8, 16, 32, 64} {
		orderings[fmt.Sprint("Int", size)] = ordering{size: size, above: cmgt}
		orderings[fmt.Sprint("Uint", size)] = ordering{size: size, above: cmhi}
	}
	all := map[string]routine{}
	for typ, o := range orderings {
		all["minLoc"+typ], all["maxLoc"+typ] = o.routine(false), o.routine(true)
	}
	return all
}

// rank maps values, each at the bottom of a 64-bit lane, to integers that
// are in the same order. Every NaN gets the one rank that wins.
func (o ordering) rank(c *code, largest bool) func(x vector) vector {
	top := func(x vector) vector {
		if o.size == 64 {
			return x
		}
		return c.unary(shl.left(64, 64-o.size), x) // drops the padding too
	}
	if o.inf == 0 {
		return top
	}
	mask, inf := c.splat(math.MaxInt64, 64), c.splat(o.inf<<(64-o.size), 64)
	winner := mask
	if !largest {
		winner = c.splat(1<<63, 64)
	}
	return func(x vector) vector {
		x = top(x)
		nan := c.do(cmgt.ints(64), c.do(and, x, mask), inf)
		return c.choose(nan, winner, c.do(eor, x, c.do(and, c.unary(sshr.right(64, 63), x), mask)))
	}
}

// routine takes two 16-byte elements a turn. The loads deal their values into one vector
// and their indices into the next.
func (o ordering) routine(largest bool) routine {
	const both = "[V%d.D2, V%d.D2]"
	return func(c *code) func() {
		rank := o.rank(c, largest)
		deal := func(run string) (values, indices vector) {
			values, indices = c.vector(), c.vector()
			c.line("VLD2.P 32(%s), "+both, run, values, indices)
			return values, indices
		}
		return func() {
			values, indices := deal(left)
			otherValues, otherIndices := deal(right)
			a, b := rank(values), rank(otherValues)
			if largest {
				a, b = b, a
			}
			wins := c.choose(c.do(cmeq.ints(64), a, b), c.do(cmgt.ints(64), indices, otherIndices), c.do(o.above.ints(64), a, b))
			c.into(bit, values, otherValues, wins)
			c.into(bit, indices, otherIndices, wins)
			for _, run := range []string{out, echo} {
				c.line("VST2.P "+both+", 32(%s)", values, indices, run)
			}
		}
	}
}

// Package neon writes the arm64 form of the kernels, in the vector instructions that every
// ARMv8 processor has. A routine has the name and the arguments of its x86 form.
package neon

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
)

// Step is the bytes of elements that one turn of any loop covers: two vectors.
const Step = 32

// The general registers. The runs' advance with each load or store.
const (
	out       = "R0"
	echo      = "R1"
	left      = "R2"
	right     = "R3"
	remaining = "R4"
	spare     = "R5"
)

type (
	// routine emits what precedes the loop, and returns the emitter of its body.
	routine func(c *code) (body func())
	// lanes computes one vector of results from a vector of each operand.
	lanes func(a, b vector) vector
	duo   [2]vector
)

var routines = map[string]routine{}

func init() {
	for _, group := range []map[string]routine{integerRoutines(), floatRoutines(), halfRoutines(), locatedRoutines()} {
		maps.Copy(routines, group)
	}
}

// Text returns a routine's assembly, under its name with NEON appended. It takes the parameters
// in order, each of one word, and loops over a positive multiple of Step.
func Text(name string, parameters []string) string {
	setup := routines[name]
	if setup == nil {
		log.Fatalf("%s has no NEON form", name)
	}
	var c code
	registers := map[string]string{"out": out, "echo": echo, "left": left, "right": right, "bytes": remaining}
	for i, parameter := range parameters {
		if register, ok := registers[parameter]; ok {
			c.line("MOVD %s+%d(FP), %s", parameter, 8*i, register)
		}
	}
	body := setup(&c)
	before := slices.Clone(c.lines)
	c.lines = nil
	body()
	c.line("SUBS $%d, %s", Step, remaining)
	c.line("BNE loop")
	return fmt.Sprintf("\n// %d instructions for each %d bytes.\nTEXT ·%sNEON(SB), NOSPLIT, $0-%d\n\t%s\n\nloop:\n\t%s\n\tRET\n",
		len(c.lines), Step, name, 8*len(parameters), strings.Join(before, "\n\t"), strings.Join(c.lines, "\n\t"))
}

func (c *code) load(run string) duo {
	x := duo{c.vector(), c.vector()}
	c.line("FLDPQ.P 32(%s), (F%d, F%d)", run, x[0], x[1])
	return x
}

func (c *code) store(x duo, runs ...string) {
	for _, run := range runs {
		c.line("FSTPQ.P (F%d, F%d), 32(%s)", x[0], x[1], run)
	}
}

// each gathers the results of f for the lower and the upper vector.
func (c *code) each(f func(i int) vector) (x duo) {
	for i := range x {
		x[i] = c.scoped(func() vector { return f(i) })
	}
	return x
}

// lanewise makes a routine that applies a function to whole vectors.
func lanewise(setup func(c *code) lanes) routine {
	return func(c *code) func() {
		f := setup(c)
		return func() {
			a, b := c.load(left), c.load(right)
			c.store(c.each(func(i int) vector { return f(a[i], b[i]) }), out, echo)
		}
	}
}

// one is the function of a single instruction.
func one(o opcode) func(c *code) lanes {
	return func(c *code) lanes { return func(a, b vector) vector { return c.do(o, a, b) } }
}

func single(o opcode) routine { return lanewise(one(o)) }

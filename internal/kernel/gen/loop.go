package main

import (
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	cacheLine = 64
	// lookahead is how far ahead out is prefetched. Without that, Intel processors
	// stall on stores that alternate between two runs and miss the cache.
	lookahead = 8 * cacheLine
)

// operands addresses the runs at the loop's current position.
type operands struct {
	out, echo, left, right, position reg.Register
}

// at addresses a run of elements, or with scale 2 one of accumulators twice as wide.
func (m operands) at(run reg.Register, scale uint8, offset int) operand.Mem {
	return operand.Mem{Base: run, Index: m.position, Scale: scale, Disp: offset}
}

func (m operands) store(x vector, offset int) {
	build.VMOVUPS(x, m.at(m.out, 1, offset))
	build.VMOVUPS(x, m.at(m.echo, 1, offset))
}

// emit writes the routine as a loop over a positive multiple of its step.
func (r routine) emit(v isa) {
	declare(r.name+v.name, r.signature())
	load := func(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

	body, turn := r.setup(v), r.step*v.width/2
	m := operands{out: load("out"), left: load("left"), position: build.GP64()}
	if r.stage == combine || r.stage == pair {
		m.echo, m.right = load("echo"), load("right")
	}
	end := load("bytes")
	build.XORQ(m.position, m.position)
	build.Label("loop")
	if m.echo != nil {
		for line := 0; line < turn; line += cacheLine {
			build.PREFETCHT0(m.at(m.out, 1, line+lookahead))
		}
	}
	body(m)
	build.ADDQ(operand.Imm(uint64(turn)), m.position)
	build.CMPQ(m.position, end)
	build.JB(operand.LabelRef("loop"))
	build.VZEROUPPER()
	build.RET()
}

// declare starts a function. avo reads signatures without imports, so to it an
// unsafe.Pointer is a *byte.
func declare(name, signature string) {
	build.TEXT(name, build.NOSPLIT, "func"+strings.ReplaceAll(signature, "unsafe.Pointer", "*byte"))
}

// binary computes one vector of results from a vector of each operand.
type binary func(a, b vector) vector

// lanewise makes a routine that applies a binary function to whole vectors.
func lanewise(name, stage, op, types string, setup func(v isa) binary) routine {
	return routine{name, stage, op, types, 2, func(v isa) func(operands) {
		f := setup(v)
		return func(m operands) { m.store(f(v.load(m.at(m.left, 1, 0)), v.load(m.at(m.right, 1, 0))), 0) }
	}}
}

// single makes a Combine routine of an op that is one instruction.
func single(name, op, types string, i instruction) routine {
	return routine{name, combine, op, types, 2, func(v isa) func(operands) {
		return func(m operands) { m.store(v.do(i, v.load(m.at(m.left, 1, 0)), m.at(m.right, 1, 0)), 0) }
	}}
}

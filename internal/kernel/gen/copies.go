package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func emitCopies() {
	begin("repMove")
	build.Instruction(bare("REP"))
	build.Instruction(bare("MOVSB"))
	build.RET()

	// These take a positive number of whole cache lines. A dst that is streamed to
	// is aligned to one.
	emitLines("streamLines", true, false)
	emitLines("refillLines", false, true)
	emitLines("refillStreaming", true, true)

	declare("storeFence", "()")
	build.SFENCE()
	build.RET()

	// Go's assembler lacks PREFETCHW (DI), which old processors take for a no-op.
	declare("prefetchForWrite", "(line unsafe.Pointer)")
	build.Load(build.Param("line"), reg.RDI)
	for _, code := range []operand.U8{0x0f, 0x0d, 0x0f} {
		build.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{code}, Inputs: []operand.Op{reg.RDI}})
	}
	build.RET()
}

// emitLines copies src to dst and, for a refill, next to src in the same pass.
func emitLines(name string, stream, refill bool) {
	if refill {
		declare(name, "(dst, src, next unsafe.Pointer, bytes int)")
	} else {
		declare(name, "(dst, src unsafe.Pointer, bytes int)")
	}
	load := func(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }
	m := operands{out: load("dst"), left: load("src"), position: build.GP64()}
	if refill {
		m.right = load("next")
	}
	end, store := load("bytes"), build.VMOVUPS
	build.XORQ(m.position, m.position)
	build.Label("loop")
	if stream {
		store = func(ops ...operand.Op) { build.VMOVNTDQ(ops[0], ops[1]) }
	} else {
		build.PREFETCHT0(m.at(m.out, 1, lookahead))
	}
	var stores []func()
	for offset := 0; offset < cacheLine; offset += avx2.width {
		x := avx2.load(m.at(m.left, 1, offset))
		stores = append(stores, func() { store(x, m.at(m.out, 1, offset)) })
	}
	for offset := 0; refill && offset < cacheLine; offset += avx2.width {
		x := avx2.load(m.at(m.right, 1, offset))
		stores = append(stores, func() { build.VMOVUPS(x, m.at(m.left, 1, offset)) })
	}
	for _, emit := range stores {
		emit()
	}
	build.ADDQ(operand.U8(cacheLine), m.position)
	build.CMPQ(m.position, end)
	build.JB(operand.LabelRef("loop"))
	build.VZEROUPPER()
	build.RET()
}

// begin starts a copy, with its arguments where the string instructions want them.
func begin(name string) {
	declare(name, "(dst, src unsafe.Pointer, bytes int)")
	build.Load(build.Param("dst"), reg.RDI)
	build.Load(build.Param("src"), reg.RSI)
	build.Load(build.Param("bytes"), reg.RCX)
}

// bare is an instruction without operands that avo does not know.
func bare(opcode string) *ir.Instruction { return &ir.Instruction{Opcode: opcode} }

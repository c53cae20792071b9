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

	// streamLines copies a positive number of whole cache lines to an aligned dst.
	begin("streamLines")
	build.Label("loop")
	for offset := 0; offset < cacheLine; offset += avx2.width {
		build.VMOVNTDQ(avx2.load(operand.Mem{Base: reg.RSI, Disp: offset}), operand.Mem{Base: reg.RDI, Disp: offset})
	}
	build.ADDQ(operand.U8(cacheLine), reg.RSI)
	build.ADDQ(operand.U8(cacheLine), reg.RDI)
	build.SUBQ(operand.U8(cacheLine), reg.RCX)
	build.JNZ(operand.LabelRef("loop"))
	build.SFENCE()
	build.VZEROUPPER()
	build.RET()

	// Go's assembler lacks PREFETCHW (DI), which old processors take for a no-op.
	declare("prefetchForWrite", "(line unsafe.Pointer)")
	build.Load(build.Param("line"), reg.RDI)
	for _, code := range []operand.U8{0x0f, 0x0d, 0x0f} {
		build.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{code}, Inputs: []operand.Op{reg.RDI}})
	}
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

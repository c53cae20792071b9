// Command ccall writes the assembly of package ccall.
package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func emit(opcode string, operands ...operand.Op) {
	build.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands})
}

// returning writes a function whose result one instruction loads. avo has no type for its
// operand, but prints a label as it is.
func returning(name, opcode string, from operand.LabelRef) {
	build.TEXT(name, attr.NOSPLIT, "func() uintptr")
	emit(opcode, from, reg.RAX)
	build.Store(reg.RAX, build.ReturnIndex(0))
	build.RET()
}

func main() {
	build.ConstraintExpr("linux")

	// With the return address and the saved frame pointer, these 16 bytes keep the
	// stack aligned as C expects.
	build.TEXT("trampoline", attr.NOSPLIT, "func()")
	seventh := build.AllocLocal(16)
	frame := seventh.Offset(8)
	word := func(i int) operand.Mem { return operand.Mem{Base: reg.RDI, Disp: 8 * i} }
	const retries, until, then = 8, 9, 10
	build.Label("call")
	build.MOVQ(reg.RDI, frame)
	build.MOVQ(word(7), reg.RAX)
	build.MOVQ(reg.RAX, seventh)
	for i, to := range []reg.Register{reg.R9, reg.R8, reg.RCX, reg.RDX, reg.RSI} {
		build.MOVQ(word(6-i), to)
	}
	build.MOVQ(word(0), reg.RAX)
	build.MOVQ(word(1), reg.RDI)
	emit("CALL", reg.RAX)
	build.TESTL(reg.EAX, reg.EAX)
	build.JNZ(operand.LabelRef("done"))
	build.MOVQ(frame, reg.RDI)
	build.CMPQ(word(retries), operand.U8(0))
	build.JEQ(operand.LabelRef("next"))
	build.DECQ(word(retries))
	build.MOVQ(word(until), reg.RCX)
	build.CMPL(operand.Mem{Base: reg.RCX}, operand.U8(0))
	build.JEQ(operand.LabelRef("call"))
	build.Label("next")
	build.MOVQ(word(then), reg.RDI)
	build.TESTQ(reg.RDI, reg.RDI)
	build.JNZ(operand.LabelRef("call"))
	build.Label("done")
	build.RET()

	returning("trampolineAddress", "LEAQ", "·trampoline(SB)")
	returning("Thread", "MOVQ", "0(FS)")
	build.Generate()
}

package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// nextPage is how far ahead lines are fetched. The processor itself stops at the end of a page.
const nextPage = 4096

// emitStrided writes the copies between spaced and packed 32-bit lanes. They need AVX-512,
// whose masks keep both loads and stores out of the gaps.
func emitStrided() {
	emitLanes("compressLanes", func(x vector, from, _ reg.OpmaskVirtual) { build.VPCOMPRESSD_Z(x, from, x) })
	emitLanes("expandLanes", func(x vector, _, to reg.OpmaskVirtual) { build.VPEXPANDD_Z(x, to, x) })
}

// emitLanes moves the lanes of one mask to those of another, a positive number of times.
func emitLanes(name string, rearrange func(x vector, from, to reg.OpmaskVirtual)) {
	declare(name, "(dst, src unsafe.Pointer, dstMask, srcMask, dstStep, srcStep, turns int)")
	load := func(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }
	dst, src, dstStep, srcStep, turns := load("dst"), load("src"), load("dstStep"), load("srcStep"), load("turns")
	to, from, x := build.K(), build.K(), avx512.vector()
	build.KMOVQ(load("dstMask"), to)
	build.KMOVQ(load("srcMask"), from)
	build.Label("loop")
	build.PREFETCHT0(operand.Mem{Base: src, Disp: nextPage})
	build.PREFETCHT0(operand.Mem{Base: dst, Disp: nextPage})
	build.VMOVDQU32_Z(operand.Mem{Base: src}, from, x)
	rearrange(x, from, to)
	build.VMOVDQU32(x, to, operand.Mem{Base: dst})
	build.ADDQ(srcStep, src)
	build.ADDQ(dstStep, dst)
	build.DECQ(turns)
	build.JNZ(operand.LabelRef("loop"))
	build.VZEROUPPER()
	build.RET()
}

// Command frame writes the assembly of package profile.
package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	// It has no frame of its own, so the register is still its caller's.
	build.TEXT("framePointer", attr.NOSPLIT|attr.NOFRAME, "func() uintptr")
	build.Store(reg.RBP, build.ReturnIndex(0))
	build.RET()
	build.Generate()
}

//go:build race && (amd64 || arm64)

package kernel

import (
	"runtime"
	"unsafe"
)

// noteAccess shows the race detector what assembly is about to write and read.
func noteAccess(dst, src unsafe.Pointer, written, read int) {
	runtime.RaceReadRange(src, read)
	runtime.RaceWriteRange(dst, written)
}

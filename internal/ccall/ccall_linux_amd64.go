package ccall

import (
	"unsafe"

	_ "github.com/ebitengine/purego" // prepares the runtime for C in a build without cgo
)

//go:generate go run -C ../kernel/gen ./ccall -out ../../ccall/ccall_linux_amd64.s

// Call makes the call. purego's trampoline serves any signature, and takes three
// times as long as this one.
func (f *Frame) Call() int32 { return cgocall(entry, unsafe.Pointer(f)) }

// Thread identifies the calling thread without a system call.
func Thread() uintptr

var entry = trampolineAddress()

// trampoline is a C function that takes a *Frame.
func trampoline() //nolint:unused // the assembly takes its address
func trampolineAddress() uintptr

// cgocall is what cgo and purego use, and the runtime keeps it open to them.
//
//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(function uintptr, argument unsafe.Pointer) int32

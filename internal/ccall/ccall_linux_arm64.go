package ccall

import (
	"syscall"

	"github.com/ebitengine/purego"
)

// Call makes the call.
func (f *Frame) Call() int32 {
	result, _, _ := purego.SyscallN(f.Function, f.Arguments[:]...)
	return int32(result)
}

// Thread identifies the calling thread.
func Thread() uintptr { return uintptr(syscall.Gettid()) }

package ccall

import (
	"syscall"

	"github.com/ebitengine/purego"
)

// Call makes the call.
func (f *Frame) Call() int32 {
	for f != nil {
		if result, _, _ := purego.SyscallN(f.Function, f.Arguments[:]...); int32(result) != 0 {
			return int32(result)
		}
		if f.Retries > 0 && *f.Until == 0 {
			f.Retries--
		} else {
			f = f.Then
		}
	}
	return 0
}

// Thread identifies the calling thread.
func Thread() uintptr { return uintptr(syscall.Gettid()) }

// Package dynlib loads a C library at run time, without cgo.
package dynlib

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/ccall"
)

// Function is a C function that takes integers and pointers.
type Function struct {
	Name    string
	address uintptr
}

// Load opens a library for good, and fills in the functions of the given names.
func Load(path string, functions map[string]*Function) error {
	library, err := open(path)
	if err != nil {
		return err
	}
	for name, f := range functions {
		if f.address, err = lookup(library, name); err != nil {
			return fmt.Errorf("%s is too old, or another library: it has no %s", path, name)
		}
		f.Name = name
	}
	return nil
}

type frame struct {
	ccall.Frame
	long [12]uintptr
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// Quick is Call without its allocation, for a function that takes at most 12 arguments and
// returns an int. Any Go memory among them must be on the heap already, and be kept alive
// by the caller.
func (f *Function) Quick(args ...uintptr) (result int32) {
	call := frames.Get().(*frame)
	if call.Function = f.address; copy(call.Arguments[:], args) == len(args) {
		result = call.Call()
	} else {
		result = int32(f.Call(call.long[:copy(call.long[:], args)]...))
	}
	frames.Put(call)
	return result
}

// Text copies the C string at an address, which may be zero.
func Text(address uintptr) string {
	first := *(**byte)(unsafe.Pointer(&address))
	n := 0
	for first != nil && *(*byte)(unsafe.Add(unsafe.Pointer(first), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(first, n))
}

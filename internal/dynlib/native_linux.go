//go:build amd64 || arm64

package dynlib

import "github.com/ebitengine/purego"

func open(path string) (uintptr, error) { return purego.Dlopen(path, purego.RTLD_NOW) }

func lookup(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }

// Call calls f. A pointer that is converted within the call stays valid during it.
//
//go:uintptrescapes
func (f *Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, args...)
	return result
}

// Bind makes *target call f. It is slower than Call, but passes structs by value.
func Bind[F any](target *F, f *Function) { purego.RegisterFunc(target, f.address) }

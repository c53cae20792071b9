//go:build linux || darwin

package mpiloop

import "github.com/ebitengine/purego"

// symbol finds a function in a library, or in the process if library is empty.
func symbol(library, name string) (uintptr, error) {
	if library == "" {
		return purego.Dlsym(purego.RTLD_DEFAULT, name)
	}
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return 0, err
	}
	return purego.Dlsym(handle, name)
}

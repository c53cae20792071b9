//go:build amd64 || arm64

package mpi

import (
	"structs"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// everyObject stands for all objects in the process's global scope.
const everyObject = purego.RTLD_DEFAULT

// openObject opens globally, as Open MPI's plug-ins look for libmpi's symbols.
func openObject(path string) (uintptr, error) {
	return purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
}

func closeObject(object uintptr) error { return purego.Dlclose(object) }

func lookup(object uintptr, name string) (uintptr, error) { return purego.Dlsym(object, name) }

// callC does not allocate as long as args is on the heap already.
func callC(fn uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(fn, args...)
	return result
}

// fileOf returns the path of the object that holds the given address.
func fileOf(symbol uintptr) string {
	info := new(struct { // Dl_info
		_    structs.HostLayout
		file *byte
		_    [3]uintptr
	})
	if dladdr, err := lookup(everyObject, "dladdr"); err == nil {
		callC(dladdr, []uintptr{symbol, address(info)})
	}
	return unix.BytePtrToString(info.file)
}

func mapPages(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

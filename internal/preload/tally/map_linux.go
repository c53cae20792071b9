package tally

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Map returns the pages of a host's ranks, which lie in a file past the bytes that it has for other uses.
func Map(file *os.File, used int64, ranks int) ([]Page, error) {
	const alignment = int64(PageSize) // a multiple of any system's page
	start, size := (used+alignment-1)/alignment*alignment, ranks*PageSize
	if err := unix.Fallocate(int(file.Fd()), 0, start+int64(size)-1, 1); err != nil {
		return nil, err
	}
	bytes, err := unix.Mmap(int(file.Fd()), start, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*Page)(unsafe.Pointer(&bytes[0])), ranks), nil
}

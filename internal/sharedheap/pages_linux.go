package sharedheap

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NewFile returns a file without a name, for ranks that are goroutines.
func NewFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("tutti", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "shared memory"), nil
}

func memorySize() (int, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	return int(info.Totalram) * int(info.Unit), err
}

// share commits the file's pages first, so that a shortage is an error here and
// not a signal later.
func share(pages []byte, file *os.File, offset int64) error {
	// The hole zeroes what an earlier block left where MADV_REMOVE does nothing, as under qemu.
	for _, mode := range []uint32{unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE, 0} {
		if err := unix.Fallocate(int(file.Fd()), mode, offset, int64(len(pages))); err != nil {
			return err
		}
	}
	if err := mapOver(pages, int(file.Fd()), offset, unix.MAP_SHARED|unix.MAP_POPULATE); err != nil {
		return err
	}
	if len(pages) >= hugePage {
		_ = unix.Madvise(pages, unix.MADV_COLLAPSE) // only a gain in speed, where the kernel has it
	}
	return nil
}

func unshare(pages []byte) {
	_ = unix.Madvise(pages, unix.MADV_REMOVE) // fails only if share did
	if err := mapOver(pages, -1, 0, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
		// Go would reuse memory that a later allocation also maps.
		panic("tutti: cannot give shared pages back to Go's heap: " + err.Error())
	}
}

// mapOver replaces pages of Go's heap. unix.MmapPtr would turn their address back
// into a pointer, which the race detector's pointer checks forbid.
func mapOver(pages []byte, fd int, offset int64, flags int) error {
	_, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(unsafe.Pointer(&pages[0])), uintptr(len(pages)),
		unix.PROT_READ|unix.PROT_WRITE, uintptr(flags|unix.MAP_FIXED), uintptr(fd), uintptr(offset))
	if errno != 0 {
		return errno
	}
	return nil
}

func mapView(file *os.File, offset int64, n int) ([]byte, error) {
	return unix.Mmap(int(file.Fd()), offset, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func unmap(view []byte) { _ = unix.Munmap(view) }

package hostmem

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func (o offer) name() string { return fmt.Sprintf("tutti-bench-%x", o.token) }

// create makes an unnamed file, which no crash can leave behind, and offers it.
func create(o *offer, size int) (withdraw func()) {
	fd, err := unix.MemfdCreate(o.name(), unix.MFD_CLOEXEC)
	if err != nil {
		return func() {}
	}
	if unix.Ftruncate(fd, int64(size)) == nil {
		o.pid, o.fd = int64(os.Getpid()), int64(fd)
	}
	return func() { unix.Close(fd) }
}

// attach maps the offered file, or returns nil.
func attach(o offer, size int) (memory []byte, unmap func() error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", o.pid, o.fd)
	// In another PID namespace, the path may be a stranger's file.
	if target, err := os.Readlink(path); err != nil || !strings.Contains(target, o.name()) {
		return nil, nil
	}
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, nil
	}
	defer f.Close()
	if memory, err = unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, nil
	}
	return memory, func() error { return unix.Munmap(memory) }
}

// Installed returns the bytes of memory in this host, or zero if unknown.
func Installed() uint64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	return uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // The field's type differs by architecture.
}

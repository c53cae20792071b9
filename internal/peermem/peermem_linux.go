package peermem

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// permit lets the launcher's other children read this process, where Yama would let only its
// ancestors. Without Yama the call fails, and is not needed.
var permit = sync.OnceFunc(func() {
	if parent := os.Getppid(); parent > 1 {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(parent), 0, 0, 0)
	}
})

func read(pid uint64, dst []byte, address uint64) bool {
	local := [1]unix.Iovec{{Base: &dst[0]}}
	local[0].SetLen(len(dst))
	n, err := unix.ProcessVMReadv(int(pid), local[:], []unix.RemoteIovec{{Base: uintptr(address), Len: len(dst)}}, 0)
	return err == nil && n == len(dst)
}

//go:build amd64 || arm64

package dynlib

import (
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uint64 }

// kept holds the handlers from before the first of the keepers, since a later one could
// find a library's.
var kept struct {
	sync.Mutex
	keepers int
	actions [32]action
}

func sigaction(signal int, set, get *action) {
	const maskBytes = 8
	// It fails only for SIGKILL and SIGSTOP, which have no handlers.
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), maskBytes, 0, 0)
}

// KeepSignalHandlers notes the process's signal handlers and returns a function that
// reinstates them, to be called once. UCX, PSM and MPICH install their own as they load or
// start, after which a nil dereference that Go would recover kills the process.
func KeepSignalHandlers() (restore func()) {
	kept.Lock()
	defer kept.Unlock()
	if kept.keepers++; kept.keepers == 1 {
		for signal := 1; signal < len(kept.actions); signal++ {
			sigaction(signal, nil, &kept.actions[signal])
		}
	}
	return func() {
		const defaultHandler = 0
		kept.Lock()
		defer kept.Unlock()
		kept.keepers--
		for signal := range kept.actions {
			if kept.actions[signal].handler != defaultHandler {
				sigaction(signal, &kept.actions[signal], nil)
			}
		}
	}
}

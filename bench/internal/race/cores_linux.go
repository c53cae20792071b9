package race

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// yieldCore offers the core to another process, without Go's scheduler, as C does.
func yieldCore() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Cores returns the set of cores that this rank may run on, one bit each.
func Cores() (set CoreSet) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return firstCores()
	}
	for core := range 8 * int(unsafe.Sizeof(set)) {
		if allowed.IsSet(core) {
			set.add(core)
		}
	}
	return set
}

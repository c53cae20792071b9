package engine

import "golang.org/x/sys/unix"

// yieldCore lets another thread have the core. The raw call keeps Go's
// scheduler out of it, which would cost more than the switch.
func yieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// usableCores returns the cores on which this process may run.
func usableCores() (cores coreSet) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return firstCores()
	}
	for core := range len(cores) * 64 {
		if set.IsSet(core) {
			cores.add(core)
		}
	}
	return cores
}

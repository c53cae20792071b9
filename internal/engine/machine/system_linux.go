package machine

import "golang.org/x/sys/unix"

// YieldCore lets another thread have the core. The raw call keeps Go's
// scheduler out of it, which would cost more than the switch.
func YieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// usableCores returns the cores on which this process may run.
func usableCores() (cores coreSet) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return firstCores()
	}
	for core := range coreLimit {
		if set.IsSet(core) {
			cores.add(core)
		}
	}
	return cores
}

func memorySize() int {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad address
	return int(info.Totalram) * int(info.Unit)
}

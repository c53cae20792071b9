package race

import (
	"math/bits"
	"runtime"
)

// CoreSet has a bit for each of a host's first 1,024 cores.
type CoreSet [16]uint64

func (s *CoreSet) add(core int) { s[core/64] |= 1 << (core % 64) }

// Len returns the number of cores in the set.
func (s *CoreSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func firstCores() (set CoreSet) {
	for core := range min(runtime.NumCPU(), 64*len(set)) {
		set.add(core)
	}
	return set
}

package machine

import (
	"math/bits"
	"runtime"
	"strconv"
	"strings"
)

const coreLimit = 1024

// coreSet holds cores as Linux numbers them, so a hyperthread is one.
type coreSet [coreLimit / 64]uint64

func firstCores() (cores coreSet) {
	for core := range min(runtime.NumCPU(), coreLimit) {
		cores.add(core)
	}
	return cores
}

// parseCores reads a list such as "0-7,128". It is empty if the text is none.
func parseCores(list string) (cores coreSet) {
	for run := range strings.SplitSeq(list, ",") {
		first, last, several := strings.Cut(run, "-")
		if !several {
			last = first
		}
		lo, loErr := strconv.ParseUint(first, 10, 16)
		hi, hiErr := strconv.ParseUint(last, 10, 16)
		if loErr != nil || hiErr != nil {
			return coreSet{}
		}
		for core := lo; core <= min(hi, coreLimit-1); core++ {
			cores.add(int(core))
		}
	}
	return cores
}

func (s *coreSet) add(core int) { s[core/64] |= 1 << (core % 64) }

func (s *coreSet) has(core int) bool { return s[core/64]>>(core%64)&1 != 0 }

func (s *coreSet) merge(other *coreSet) {
	for i, word := range other {
		s[i] |= word
	}
}

func (s *coreSet) complement() (others coreSet) {
	for i, word := range s {
		others[i] = ^word
	}
	return others
}

func (s *coreSet) count() int { return s.common(s) }

// common counts the cores that are in both sets.
func (s *coreSet) common(other *coreSet) (cores int) {
	for i, word := range s {
		cores += bits.OnesCount64(word & other[i])
	}
	return cores
}

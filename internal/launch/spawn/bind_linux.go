package spawn

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// shareCPUs divides the allowed CPUs among the ranks, or returns nil if there
// are too few.
func shareCPUs(allowed *unix.CPUSet, ranks int) []unix.CPUSet {
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	var sets []unix.CPUSet
	for _, share := range divide(cpus, placeOf, ranks) {
		var set unix.CPUSet
		for _, cpu := range share {
			set.Set(cpu)
		}
		sets = append(sets, set)
	}
	return sets
}

// place is where a CPU lies. Hardware threads of one core have the same.
type place struct{ socket, firstThread int }

func placeOf(cpu int) place {
	read := func(name string, value *int) {
		text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name))
		_, _ = fmt.Sscanf(string(text), "%d", value)
	}
	p := place{firstThread: cpu}
	read("physical_package_id", &p.socket)
	read("thread_siblings_list", &p.firstThread)
	return p
}

// divide gives each rank a run of neighbouring cores. It splits cores into their
// hardware threads only if there are more ranks than cores.
func divide(cpus []int, placeOf func(cpu int) place, ranks int) [][]int {
	if ranks > len(cpus) {
		return nil
	}
	cores := map[place][]int{}
	var places []place
	for _, cpu := range cpus {
		p := placeOf(cpu)
		if cores[p] = append(cores[p], cpu); len(cores[p]) == 1 {
			places = append(places, p)
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(a.socket, b.socket) })
	var units [][]int
	for _, p := range places {
		if ranks <= len(places) {
			units = append(units, cores[p])
		} else {
			units = slices.AppendSeq(units, slices.Chunk(cores[p], 1))
		}
	}
	shares := make([][]int, ranks)
	for rank := range shares {
		shares[rank] = slices.Concat(units[rank*len(units)/ranks : (rank+1)*len(units)/ranks]...)
	}
	return shares
}

package rules

import (
	"math/bits"
	"slices"
	"strings"
)

// Sizes is a set of lengths in bytes, of a vector or of one rank's block. Bit n stands for
// those from 2^(n-1) to below 2^n, and bit 0 for none.
type Sizes uint64

// empty has only the length of a barrier.
const empty Sizes = 1

// Has reports whether s includes a length.
func (s Sizes) Has(bytes int) bool { return s>>bits.Len(uint(bytes))&1 != 0 }

// span returns the lengths from one power of two to below another.
func span(first, below uint) Sizes { return from(first) &^ from(below) }

// from returns the lengths from a power of two on.
func from(first uint) Sizes { return ^Sizes(0) << bits.Len(first) }

const kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

// slower lists where a library, known by the start of its version, was measured to be the faster
// on two ranks. A short call in one direction takes little longer than entering Go does.
var slower = []struct {
	library   string
	functions []Function
	sizes     Sizes
}{
	{"Open MPI", []Function{Reduce, Scan, Exscan, Bcast, Gather, Scatter, Allgather, Alltoall}, span(1, 512)},
	{"Open MPI", []Function{Barrier}, empty},
	{"MPICH 4", []Function{Bcast, Gather, Scatter}, span(1, 16*kib)},
	{"MPICH 5", []Function{Bcast}, span(1, 128*kib)},
	{"Intel", []Function{Bcast, Allgather, Gather}, span(64, 512)},
	{"Intel", []Function{Scatter}, span(1, 8*kib)},
	{"Intel", []Function{Bcast}, span(16*kib, 128*kib)},
	{"Intel", []Function{Allgather}, span(128*kib, mib)},
	{"Intel", []Function{Gather}, span(16*kib, gib)},
	{"Intel", []Function{Alltoall}, span(mib, gib)},
}

// Shape is what the rules know of a communicator.
type Shape struct {
	Ranks, Hosts int
	// Regular says that each host has a run of ranks, all of one length.
	Regular bool
	// GPU says that some rank could give a GPU's memory, so that the ranks vote before each call.
	GPU bool
}

// SizesOf returns the lengths at which f is served in place of the given library's.
func SizesOf(f Function, version string, s Shape) Sizes {
	sizes := span(1, gib) // MPI packs a block of a derived datatype, and counts it in an int
	if f == Barrier {
		sizes = empty
	} else if f.Collective().Reduces() {
		sizes = from(1)
	}
	if s.Hosts > 1 {
		return sizes & acrossHosts(f, s)
	}
	if s.GPU && f != Allreduce && f != Barrier { // which carry their vote along, or need none
		sizes &= from(16 * kib)
	}
	for _, row := range slower {
		if slices.Contains(row.functions, f) && strings.HasPrefix(version, row.library) {
			sizes &^= row.sizes
		}
	}
	return sizes
}

// acrossHosts leaves to MPI what a host's ranks gain nothing by doing together, or less than
// the round in which all ranks compare their calls.
func acrossHosts(f Function, s Shape) Sizes {
	switch {
	case f == Allreduce, f == Barrier:
		return from(0)
	case f == Reduce:
		return from(2 * mib)
	case f == Bcast:
		return from(512 * kib)
	case f == Allgather && s.Regular: // a message, which MPI counts in an int, may hold most blocks
		shift := bits.Len(uint(s.Ranks - 1))
		return span(max(uint(128*kib)>>shift, 1), gib>>shift)
	default:
		return 0
	}
}

// Package rules says which of a program's MPI calls the preloaded library serves. Every rule
// depends only on what MPI requires to be the same on all ranks of a communicator.
package rules

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/mpi"
)

// Function is an MPI collective, in any of its bindings.
type Function uint8

// The functions, in the order of cmd/libtutti's enum.
const (
	Allreduce Function = iota
	Reduce
	ReduceScatterBlock
	ReduceScatter
	Scan
	Exscan
	Bcast
	Allgather
	Gather
	Scatter
	Alltoall
	Barrier
	Functions // their number
)

var functions = [Functions]struct {
	name       string
	collective schedule.Collective
}{
	{"MPI_Allreduce", schedule.Allreduce}, {"MPI_Reduce", schedule.Reduce},
	{"MPI_Reduce_scatter_block", schedule.ReduceScatter}, {"MPI_Reduce_scatter", schedule.ReduceScatter},
	{"MPI_Scan", schedule.Scan}, {"MPI_Exscan", schedule.ExclusiveScan},
	{"MPI_Bcast", schedule.Broadcast}, {"MPI_Allgather", schedule.Allgather},
	{"MPI_Gather", schedule.Gather}, {"MPI_Scatter", schedule.Scatter},
	{"MPI_Alltoall", schedule.Alltoall}, {"MPI_Barrier", schedule.Barrier},
}

func (f Function) String() string { return functions[f].name }

// Collective returns what f computes.
func (f Function) Collective() schedule.Collective { return functions[f].collective }

// Reason says why a call goes to MPI.
type Reason uint8

// The reasons, in the order of cmd/libtutti's enum.
const (
	Served Reason = iota
	Datatype
	Op
	Size
	Uneven
	Argument
	Communicator
	Inter
	OneRank
	Hosts
	GPU
	Partial
	NoMemory
	Reasons // their number
)

func (r Reason) String() string {
	return [Reasons]string{
		"served", "datatype", "op", "size", "uneven counts", "invalid argument", "communicator null or being freed",
		"inter-communicator", "one rank", "several hosts", "GPU present", "some ranks lack the library", "no shared memory",
	}[r]
}

// Ops are those that are served, by their names in MPI.
var Ops = [...]struct {
	Name   string
	Kernel kernel.Op
}{
	{"MPI_SUM", kernel.Sum}, {"MPI_MAX", kernel.Max}, {"MPI_MIN", kernel.Min}, {"MPI_PROD", kernel.Prod},
	{"MPI_BAND", kernel.And}, {"MPI_BOR", kernel.Or}, {"MPI_BXOR", kernel.Xor},
}

// Reduces reports whether op is served on a class of datatypes.
func Reduces(class mpi.Class, op kernel.Op) bool {
	bitwise := op == kernel.And || op == kernel.Or || op == kernel.Xor
	switch class {
	case mpi.Signed, mpi.Unsigned:
		return true
	case mpi.Bits:
		return bitwise
	case mpi.Real:
		return !bitwise
	case mpi.Complex: // C's product treats infinities otherwise than Go's
		return op == kernel.Sum
	default:
		return false
	}
}

// Sizes is a set of lengths in bytes, of a vector or of one rank's block. Bit n stands for
// those from 2^(n-1) to below 2^n, and bit 0 for none.
type Sizes uint64

// Has reports whether s includes a length.
func (s Sizes) Has(bytes int) bool { return s>>bits.Len(uint(bytes))&1 != 0 }

// span returns the lengths from one power of two to below another.
func span(from, below uint) Sizes { return 1<<bits.Len(below) - 1<<bits.Len(from) }

const kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

// slower lists where a library, known by the start of its version, was measured to be the faster
// on two ranks. A short call in one direction takes little longer than entering Go does.
var slower = []struct {
	library   string
	functions []Function
	sizes     Sizes
}{
	{"Open MPI", []Function{Reduce, Scan, Exscan, Bcast, Gather, Scatter}, span(1, 512)},
	{"Open MPI", []Function{Allgather}, span(128, 256)},
	{"MPICH 4", []Function{Bcast}, span(512, 16*kib)},
	{"MPICH 4", []Function{Gather, Scatter}, span(1, 16*kib)},
	{"MPICH 5", []Function{Bcast}, span(16*kib, 128*kib)},
	{"Intel", []Function{Bcast, Allgather, Gather, Scatter}, span(128, 256)},
	{"Intel", []Function{Bcast}, span(16*kib, 128*kib)},
	{"Intel", []Function{Allgather}, span(128*kib, mib)},
	{"Intel", []Function{Gather, Alltoall}, span(mib, gib)},
}

// SizesOf returns the lengths at which f is served in place of the given library's.
func SizesOf(f Function, version string) Sizes {
	sizes := span(1, gib) // MPI packs a block of a derived datatype, and counts it in an int
	if f == Barrier {
		return 1
	} else if f.Collective().Reduces() {
		sizes = ^Sizes(1)
	}
	for _, s := range slower {
		if slices.Contains(s.functions, f) && strings.HasPrefix(version, s.library) {
			sizes &^= s.sizes
		}
	}
	return sizes
}

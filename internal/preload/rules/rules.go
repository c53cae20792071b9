// Package rules says which of a program's MPI calls the preloaded library serves. Every rule
// depends only on what MPI requires to be the same on all ranks of a communicator.
package rules

import (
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
	Hosts
	GPU
	PMPI
	Communicator
	Inter
	OneRank
	Worlds
	Partial
	NoMemory
	Reasons // their number
)

func (r Reason) String() string {
	return [Reasons]string{
		"served", "datatype", "op", "size", "uneven counts", "invalid argument", "several hosts", "GPU pointer", "PMPI_ name",
		"communicator null or being freed", "inter-communicator", "one rank", "several worlds", "some ranks lack the library", "no shared memory",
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

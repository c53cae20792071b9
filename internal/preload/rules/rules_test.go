package rules

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/mpi"
)

func TestASpanHasItsStartButNotItsEnd(t *testing.T) {
	for bytes, want := range map[int]bool{0: false, kib - 1: false, kib: true, mib - 1: true, mib: false} {
		assert.Equal(t, want, span(kib, mib).Has(bytes), bytes)
	}
}

func TestSizes(t *testing.T) {
	for f := range Functions {
		sizes := SizesOf(f, "another MPI", Shape{Ranks: 2, Hosts: 1})
		assert.Equal(t, f == Barrier, sizes.Has(0), f)
		assert.Equal(t, f != Barrier, sizes.Has(gib-1), f)
		assert.Equal(t, f <= Exscan, sizes.Has(gib), "%v: a packed block must fit an int", f)
		assert.Equal(t, f <= Exscan, f.Collective().Reduces(), "%v: the C layer relies on the order", f)
	}
}

func TestOnlyTheNamedLibraryKeepsItsSizes(t *testing.T) {
	assert.False(t, SizesOf(Gather, "Intel MPI 2021.16", Shape{Ranks: 2, Hosts: 1}).Has(4*mib))
	assert.True(t, SizesOf(Gather, "Open MPI 4.1.4", Shape{Ranks: 2, Hosts: 1}).Has(4*mib))
	assert.Zero(t, SizesOf(Barrier, "Open MPI 5.0.8", Shape{Ranks: 2, Hosts: 1}))
	assert.Equal(t, empty, SizesOf(Barrier, "Open MPI 5.0.8", Shape{Ranks: 4, Hosts: 2}))
	assert.Equal(t, empty, SizesOf(Barrier, "MPICH 5.0.0", Shape{Ranks: 2, Hosts: 1, GPU: true}))
	assert.True(t, SizesOf(Allreduce, "Intel MPI 2021.16", Shape{Ranks: 2, Hosts: 1}).Has(4*mib))
}

func TestOpsAreServedOnlyWhereTheyMeanTheSame(t *testing.T) {
	all := []kernel.Op{kernel.Sum, kernel.Max, kernel.Min, kernel.Prod, kernel.And, kernel.Or, kernel.Xor}
	for class, want := range map[mpi.Class][]kernel.Op{
		mpi.Text: nil, mpi.Bits: all[4:], mpi.Signed: all, mpi.Unsigned: all, mpi.Real: all[:4], mpi.Complex: all[:1],
	} {
		var got []kernel.Op
		for _, op := range Ops {
			if Reduces(class, op.Kernel) {
				got = append(got, op.Kernel)
			}
		}
		assert.Equal(t, want, got, class)
	}
}

func TestEveryReasonHasWords(t *testing.T) {
	for r := range Reasons {
		assert.NotEmpty(t, r.String(), uint8(r))
	}
}

func TestShapesNarrowTheSizes(t *testing.T) {
	const other = "another MPI"
	voting := Shape{Ranks: 4, Hosts: 1, GPU: true}
	assert.True(t, SizesOf(Allreduce, other, voting).Has(8))
	assert.False(t, SizesOf(Bcast, other, voting).Has(8))
	assert.True(t, SizesOf(Bcast, other, voting).Has(mib))

	spanning := Shape{Ranks: 1000, Hosts: 10, Regular: true}
	assert.True(t, SizesOf(Allreduce, other, spanning).Has(8))
	assert.Zero(t, SizesOf(Alltoall, other, spanning))
	assert.True(t, SizesOf(Allgather, other, spanning).Has(mib-1))
	assert.False(t, SizesOf(Allgather, other, spanning).Has(2*mib), "all blocks must fit an int")
	spanning.Regular = false
	assert.Zero(t, SizesOf(Allgather, other, spanning))
}

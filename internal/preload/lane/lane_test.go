package lane

import (
	"fmt"
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/internal/mpi/mpitest"
)

func given(rank, i int) int64 { return int64(1)<<rank + int64(i)<<20 }

// The posts read a message only when it is received, as MPI does a long one.
func TestLanesAgreeWithPlainLoops(t *testing.T) {
	sum, err := kernel.For(reflect.TypeFor[int64](), kernel.Sum)
	require.NoError(t, err)
	for _, c := range []struct {
		schedule.Algorithm
		kind schedule.Collective
	}{
		{schedule.RecursiveDoubling, schedule.Allreduce}, {schedule.Rabenseifner, schedule.Allreduce},
		{schedule.Tree, schedule.Reduce}, {schedule.Rabenseifner, schedule.Reduce},
		{schedule.Tree, schedule.Broadcast}, {schedule.Rabenseifner, schedule.Broadcast}, {schedule.Circulant, schedule.Allgather},
	} {
		for size := 2; size <= 13; size++ {
			peers := make([]mpi.Address, size)
			for rank := range peers {
				peers[rank].Rank = int32(rank)
			}
			for _, count := range []int{1, 37} {
				mpitest.Run(size, func(rank int, post mpi.Messenger) {
					p := schedule.Params{Collective: c.kind, Rank: rank, Size: size, Count: count, ElemSize: 8}
					if c.kind.Rooted() {
						p.Root = count % size
					}
					buffer, at := make([]int64, size*count), 0 // in place
					if c.kind == schedule.Allgather {
						at = rank * count
					}
					for i := range count {
						buffer[at+i] = given(rank, i)
					}
					plan, err := NewPlan(c.Algorithm, p)
					assert.NoError(t, err)
					assert.NoError(t, (&Lane{Post: post}).Run(plan,
						&Call{Peers: peers, Dst: unsafe.Pointer(&buffer[0]), Src: unsafe.Pointer(&buffer[at]), Combine: sum.Combine}))
					want := wanted(p)
					assert.Equal(t, want, buffer[:len(want)], fmt.Sprint(c.Name(), p))
				})
			}
		}
	}
}

func wanted(p schedule.Params) []int64 {
	_, length := p.Lengths()
	want := make([]int64, length)
	for i := range want {
		switch p.Collective {
		case schedule.Broadcast:
			want[i] = given(p.Root, i)
		case schedule.Allgather:
			want[i] = given(i/p.Count, i%p.Count)
		default:
			for rank := range p.Size {
				want[i] += given(rank, i)
			}
		}
	}
	return want
}

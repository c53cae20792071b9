package collective_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/datahandler/gonumdata"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// backwards is a user's container, with only the four methods.
type backwards[T any] struct{ s []T }

func (b backwards[T]) Len() int       { return len(b.s) }
func (b backwards[T]) At(i int) T     { return b.s[len(b.s)-1-i] }
func (b backwards[T]) Set(i int, v T) { b.s[len(b.s)-1-i] = v }
func (b backwards[T]) Split(start, end int) datahandler.Handler[T] {
	return backwards[T]{b.s[len(b.s)-end : len(b.s)-start]}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A container lays n elements, a multiple of 6, over a store of 3n.
type container struct {
	name string
	over func(store []int64, n int) datahandler.Handler[int64]
}

var containers = []container{
	{"slice", func(s []int64, n int) datahandler.Handler[int64] { return datahandler.Slice[int64](s[1:][:n]) }},
	{"four methods", func(s []int64, n int) datahandler.Handler[int64] { return backwards[int64]{s[1:][:n]} }},
	{"column", func(s []int64, n int) datahandler.Handler[int64] {
		return must(datahandler.NewView(s, datahandler.RowMajor, n, 3)).Index(1, 1)
	}},
	{"box", func(s []int64, n int) datahandler.Handler[int64] {
		return must(datahandler.NewView(s, datahandler.RowMajor, 3, 3, n/3)).Sub(1, 1, 3).Sub(2, 1, 1+n/6)
	}},
	{"buckets", func(s []int64, n int) datahandler.Handler[int64] {
		return must(datahandler.NewConcat(datahandler.Slice[int64](s[2*n:][:n/2+1]), datahandler.Slice[int64]{}, backwards[int64]{s[1 : n/2]}))
	}},
}

const untouched = -7

// holding returns a container of the values, and a function that returns its
// elements after checking that nothing around them has changed.
func (k container) holding(t *testing.T, values []int64) (datahandler.Handler[int64], func() []int64) {
	store := slices.Repeat([]int64{untouched}, 3*len(values))
	h := k.over(store, len(values))
	for i, v := range values {
		h.Set(i, v)
	}
	return h, func() []int64 {
		got := make([]int64, h.Len())
		for i := range got {
			got[i] = h.At(i)
			h.Set(i, untouched)
		}
		require.False(t, slices.ContainsFunc(store, func(v int64) bool { return v != untouched }), "%s: a neighbour changed", k.name)
		return got
	}
}

func (tr trial) callData(ctx context.Context, c *runtime.Comm, dst, src datahandler.Handler[int64]) error {
	switch tr.kind {
	case schedule.Allreduce:
		return collective.AllreduceData(ctx, c, dst, src, collective.Sum)
	case schedule.Reduce:
		return collective.ReduceData(ctx, c, dst, src, collective.Sum, tr.root)
	case schedule.ReduceScatter:
		return collective.ReduceScatterData(ctx, c, dst, src, collective.Sum)
	case schedule.Broadcast:
		return collective.BroadcastData(ctx, c, dst, tr.root)
	case schedule.Allgather:
		return collective.AllgatherData(ctx, c, dst, src)
	default:
		return collective.AlltoallData(ctx, c, dst, src)
	}
}

// runData gives the ranks different containers, and dst and src too.
func (tr trial) runData(t *testing.T) {
	all, want := tr.expect()
	ranktest.Run(t, tr.ranks, func(ctx context.Context, c *runtime.Comm) error {
		rank := c.Rank()
		for i := range containers {
			one, other := containers[(i+rank)%len(containers)], containers[(2*i+rank)%len(containers)]
			for _, inPlace := range []bool{false, true} {
				what := fmt.Sprintf("%+v, %s and %s, in place %v", tr, one.name, other.name, inPlace)
				dstValues, srcValues := tr.buffers(rank, all[rank], inPlace)
				dst, readDst := one.holding(t, dstValues)
				src, readSrc := other.holding(t, srcValues)
				switch first := rank * tr.count; {
				case !inPlace:
				case dst.Len() == src.Len():
					src = dst
				case dst.Len() > src.Len():
					src = dst.Split(first, first+tr.count)
				default:
					dst = src.Split(first, first+tr.count)
					readDst = func() []int64 { return readSrc()[first:][:tr.count] }
				}
				require.NoError(t, tr.callData(ctx, c, dst, src), what)
				if want[rank] != nil {
					dstValues = want[rank]
				}
				if requireSame(t, dstValues, readDst(), what); !inPlace {
					requireSame(t, srcValues, readSrc(), what)
				}
			}
		}
		return nil
	})
}

func TestEveryContainerThroughEveryDataCall(t *testing.T) {
	for _, kind := range []schedule.Collective{
		schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter, schedule.Broadcast, schedule.Allgather, schedule.Alltoall,
	} {
		for _, tr := range []trial{{kind, 1, 0, 6}, {kind, 4, 1, 6}, {kind, 3, 2, 1200}, {kind, 2, 1, ranktest.Scale(36_006, 3006)}} {
			tr.runData(t)
		}
	}
}

func TestEveryContainerThroughSendAndRecv(t *testing.T) {
	for _, n := range []int{6, 18_000} {
		values := inputs(1, n, (*rand.Rand).Int64)[0]
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			for i, k := range containers {
				src, readSrc := k.holding(t, values)
				dst, readDst := containers[(i+c.Rank())%len(containers)].holding(t, make([]int64, n))
				require.NoError(t, runtime.SendData(ctx, c, 1-c.Rank(), i, src))
				status, err := runtime.RecvData(ctx, c, 1-c.Rank(), i, dst)
				require.NoError(t, err)
				require.Equal(t, n, status.Count)
				requireSame(t, values, readDst(), k.name)
				requireSame(t, values, readSrc(), k.name)
			}
			return nil
		})
	}
}

func TestPartsOfAGonumMatrixAreReducedAndTheRestUntouched(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		x := float64(c.Rank() + 1)
		m := mat.NewDense(3, 4, []float64{x, x, x, x, x, 2 * x, 3 * x, x, x, 4 * x, 5 * x, x})
		column, box := gonumdata.Vector(m.ColView(0).(*mat.VecDense)), gonumdata.Matrix(m.Slice(1, 3, 1, 3).(*mat.Dense))
		require.NoError(t, collective.AllreduceData(ctx, c, column, column, collective.Max))
		require.NoError(t, collective.AllreduceData(ctx, c, box, box, collective.Sum))
		require.Equal(t, []float64{3, x, x, x, 3, 12, 18, x, 3, 24, 30, x}, m.RawMatrix().Data)

		err := collective.AllreduceData(ctx, c, box, gonumdata.Matrix(m.Slice(0, 2, 0, 2).(*mat.Dense)), collective.Sum)
		ranktest.RequireError(t, err, runtime.ErrArgument, "overlap")
		return nil
	})
}

func TestWideAccumulatorsInAContainerWithoutAddresses(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		x := slices.Repeat([]datahandler.BFloat16{datahandler.NewBFloat16([]float32{256, 1, 1}[c.Rank()])}, 9000)
		h := backwards[datahandler.BFloat16]{x}
		require.NoError(t, collective.AllreduceData(ctx, c, h, h, collective.Sum))
		requireSame(t, slices.Repeat([]datahandler.BFloat16{datahandler.NewBFloat16(258)}, 9000), x)
		return nil
	})
}

func TestShortViewsAreCheckedLikeLongOnes(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		store := []int64{1, 10, 2, 20, 3, 30}
		pairs := must(datahandler.NewView(store, datahandler.RowMajor, 3, 2))
		left, right := pairs.Index(1, 0), pairs.Index(1, 1)
		require.NoError(t, collective.AllreduceData[int64](ctx, c, right, left, collective.Sum))
		require.NoError(t, collective.AllreduceData[int64](ctx, c, right, right, collective.Sum))
		require.Equal(t, []int64{1, 4, 2, 8, 3, 12}, store)

		ranktest.RequireError(t, collective.AllreduceData(ctx, c, left.Split(0, 2), left.Split(1, 3), collective.Sum), runtime.ErrArgument, "overlap")
		ranktest.RequireError(t, collective.AllreduceData[int64](ctx, c, left.Split(0, 2), right, collective.Sum), runtime.ErrArgument, "length")
		require.Equal(t, []int64{1, 4, 2, 8, 3, 12}, store)
		return nil
	})
}

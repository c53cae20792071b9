package collective_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/oracle"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// trial is one call of a collective on int64, whose sums are exact in any order.
type trial struct {
	kind               schedule.Collective
	ranks, root, count int
}

// expect returns every rank's input and its result by plain Go. A rank without a
// result has nil.
func (tr trial) expect() (src, want [][]int64) {
	length := tr.count
	if tr.kind == schedule.ReduceScatter || tr.kind == schedule.Scatter || tr.kind == schedule.Alltoall {
		length *= tr.ranks
	}
	src, want = inputs(tr.ranks, length, (*rand.Rand).Int64), make([][]int64, tr.ranks)
	block := func(s []int64, i int) []int64 { return s[i*tr.count : (i+1)*tr.count] }
	var sum, all []int64
	if tr.kind.Reduces() {
		sum = oracle.Reduce(src, nil, add)
	} else {
		all = slices.Concat(src...)
	}
	for rank := range want {
		switch tr.kind {
		case schedule.Allreduce, schedule.Reduce:
			want[rank] = sum
		case schedule.ReduceScatter:
			want[rank] = block(sum, rank)
		case schedule.Scan, schedule.ExclusiveScan:
			if rank == 0 {
				want[0] = src[0]
				continue
			}
			want[rank] = slices.Clone(want[rank-1])
			for i, x := range src[rank] {
				want[rank][i] += x
			}
		case schedule.Broadcast:
			want[rank] = src[tr.root]
		case schedule.Allgather, schedule.Gather:
			want[rank] = all
		case schedule.Scatter:
			want[rank] = block(src[tr.root], rank)
		case schedule.Alltoall:
			for _, theirs := range src {
				want[rank] = append(want[rank], block(theirs, rank)...)
			}
		}
		if (tr.kind == schedule.Reduce || tr.kind == schedule.Gather) && rank != tr.root {
			want[rank] = nil
		}
	}
	if tr.kind == schedule.ExclusiveScan {
		want = append([][]int64{nil}, want[:tr.ranks-1]...)
	}
	return src, want
}

// buffers lays out dst and a copy of src, apart or in place.
func (tr trial) buffers(rank int, input []int64, inPlace bool) (dst, src []int64) {
	return tr.buffersFrom(rank, input, inPlace, slices.Clone)
}

func (tr trial) buffersFrom(rank int, input []int64, inPlace bool, clone func([]int64) []int64) (dst, src []int64) {
	src, length := clone(input), tr.count
	if tr.kind == schedule.Allgather || tr.kind == schedule.Gather || tr.kind == schedule.Alltoall {
		length *= tr.ranks
	}
	dst = clone(slices.Repeat([]int64{-1}, length))
	switch {
	case !inPlace && tr.kind != schedule.Broadcast:
		return dst, src
	case len(dst) > len(src):
		own := dst[rank*tr.count:][:tr.count]
		copy(own, src)
		return dst, own
	case len(dst) < len(src):
		return src[rank*tr.count:][:tr.count], src
	default:
		return src, src
	}
}

func (tr trial) call(ctx context.Context, c *runtime.Comm, dst, src []int64, using ...collective.Option) error {
	switch tr.kind {
	case schedule.Allreduce:
		return collective.Allreduce(ctx, c, dst, src, collective.Sum, using...)
	case schedule.Reduce:
		return collective.Reduce(ctx, c, dst, src, collective.Sum, tr.root, using...)
	case schedule.ReduceScatter:
		return collective.ReduceScatter(ctx, c, dst, src, collective.Sum, using...)
	case schedule.Scan:
		return collective.Scan(ctx, c, dst, src, collective.Sum, using...)
	case schedule.ExclusiveScan:
		return collective.ExclusiveScan(ctx, c, dst, src, collective.Sum, using...)
	case schedule.Broadcast:
		return collective.Broadcast(ctx, c, dst, tr.root, using...)
	case schedule.Allgather:
		return collective.Allgather(ctx, c, dst, src, using...)
	case schedule.Gather:
		return collective.Gather(ctx, c, dst, src, tr.root, using...)
	case schedule.Scatter:
		return collective.Scatter(ctx, c, dst, src, tr.root, using...)
	default:
		return collective.Alltoall(ctx, c, dst, src, using...)
	}
}

var regular = []schedule.Collective{
	schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter, schedule.Scan, schedule.ExclusiveScan,
	schedule.Broadcast, schedule.Allgather, schedule.Gather, schedule.Scatter, schedule.Alltoall,
}

func (tr trial) run(t *testing.T) {
	all, want := tr.expect()
	ranktest.Run(t, tr.ranks, func(ctx context.Context, c *runtime.Comm) error {
		for _, a := range algorithms(tr.kind) {
			for _, inPlace := range []bool{false, true} {
				what := fmt.Sprintf("%+v, %s, in place %v, rank %d", tr, nameOf(a), inPlace, c.Rank())
				dst, src := tr.buffers(c.Rank(), all[c.Rank()], inPlace)
				before := slices.Clone(dst)
				require.NoError(t, tr.call(ctx, c, dst, src, collective.Using(a)), what)
				if want[c.Rank()] == nil {
					requireSame(t, before, dst, what)
				} else {
					requireSame(t, want[c.Rank()], dst, what)
				}
				if !inPlace && tr.kind != schedule.Broadcast {
					requireSame(t, all[c.Rank()], src, what)
				}
			}
		}
		return nil
	})
}

func TestEveryCollectiveAgainstPlainGo(t *testing.T) {
	t.Parallel()
	for _, kind := range regular {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			for _, ranks := range ranktest.Scale([]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12}, []int{1, 2, 3, 4, 7}) {
				for _, count := range []int{0, 1, 2, 5, 33, 513} {
					trial{kind, ranks, (count + 1) % ranks, count}.run(t)
				}
			}
			// These take several frames and segments, and end in a short one.
			trial{kind, 2, 1, 70_001}.run(t)
			if !ranktest.Light() {
				trial{kind, 3, 2, 50_003}.run(t)
				trial{kind, 5, 0, 17_000}.run(t)
			}
		})
	}
}

func TestNilSlices(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		for _, kind := range regular {
			require.NoError(t, trial{kind: kind}.call(ctx, c, nil, nil, collective.Option{}))
		}
		x := []int{c.Rank()}
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum))
		require.Equal(t, []int{3}, x)
		return nil
	})
}

func TestBarrierHoldsEveryRank(t *testing.T) {
	for ranks := 1; ranks <= 9; ranks++ {
		var entered atomic.Int32
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			for i, a := range algorithms(schedule.Barrier) {
				entered.Add(1)
				require.NoError(t, collective.Barrier(ctx, c, collective.Using(a)))
				require.GreaterOrEqual(t, int(entered.Load()), (i+1)*ranks, nameOf(a))
			}
			return nil
		})
	}
}

func TestUnevenCollectives(t *testing.T) {
	// block is what one rank has for another: from none to several frames.
	block := func(from, to int) []int32 {
		return inputs(1, []int{3, 0, 1, 40_000, 17}[(from*3+to)%5]+from%2, (*rand.Rand).Int32)[0]
	}
	for ranks := 1; ranks <= 9; ranks++ {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			join := func(part func(int) []int32) (all []int32, counts []int) {
				for rank := range ranks {
					all, counts = append(all, part(rank)...), append(counts, len(part(rank)))
				}
				return all, counts
			}
			root := ranks / 2
			toRoot, toRootCounts := join(func(from int) []int32 { return block(from, root) })
			outgoing, outgoingCounts := join(func(to int) []int32 { return block(c.Rank(), to) })
			incoming, incomingCounts := join(func(from int) []int32 { return block(from, c.Rank()) })

			var got []int32
			for _, a := range algorithms(schedule.AllgatherV) {
				all, counts, err := collective.AllgatherV(ctx, c, got, block(c.Rank(), root), collective.Using(a))
				require.NoError(t, err)
				requireSame(t, toRoot, all, nameOf(a))
				require.Equal(t, toRootCounts, counts)
				got = all
				clear(got)
			}

			got, counts, err := collective.GatherV(ctx, c, nil, block(c.Rank(), root), root)
			require.NoError(t, err)
			if c.Rank() != root {
				toRoot, toRootCounts = nil, nil
			}
			requireSame(t, toRoot, got)
			require.Equal(t, toRootCounts, counts)

			got, err = collective.ScatterV(ctx, c, nil, outgoing, outgoingCounts, root)
			require.NoError(t, err)
			requireSame(t, block(root, c.Rank()), got)

			got, counts, err = collective.AlltoallV(ctx, c, got, outgoing, outgoingCounts)
			require.NoError(t, err)
			requireSame(t, incoming, got)
			require.Equal(t, incomingCounts, counts)
			return nil
		})
	}
}

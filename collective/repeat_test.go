package collective_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// A short call without options that is like a recent one takes a path of its own.
// Here a few alike in all but one respect take turns, in place on some ranks.
func TestRepeatedCallsAgainstPlainGo(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 5} {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			own := rand.New(rand.NewPCG(1, uint64(c.Rank())))
			for i, kind := range regular {
				for _, count := range []int{0, 1, 32, 33, 600} {
					trials := []trial{
						{kind, ranks, 0, count}, {kind, ranks, ranks - 1, count},
						{kind, ranks, 0, count + 1}, {regular[(i+1)%len(regular)], ranks, 0, count},
					}
					for _, tr := range slices.Repeat(trials, 3) {
						all, want := tr.expect()
						dst, src := tr.buffers(c.Rank(), all[c.Rank()], own.IntN(2) == 0)
						if want[c.Rank()] == nil {
							want[c.Rank()] = slices.Clone(dst)
						}
						require.NoError(t, tr.call(ctx, c, dst, src))
						requireSame(t, want[c.Rank()], dst, fmt.Sprintf("%+v", tr))
					}
				}
			}
			return nil
		})
	}
}

func TestRepeatedCallRefusesOverlap(t *testing.T) {
	for _, kind := range slices.DeleteFunc(slices.Clone(regular), func(k schedule.Collective) bool { return k == schedule.Broadcast }) {
		tr := trial{kind, 2, 1, 4}
		all, _ := tr.expect()
		apartDst, apartSrc := tr.buffers(1, all[1], false)
		for _, gap := range []int{1 - len(apartDst), -1, 1, len(apartSrc) - 1} {
			errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				dst, src := tr.buffers(c.Rank(), all[c.Rank()], false)
				require.NoError(t, tr.call(ctx, c, dst, src))
				if c.Rank() == 1 {
					both := make([]int64, 32)
					dst, src = both[16+gap:][:len(dst)], both[16:][:len(src)]
				}
				return tr.call(ctx, c, dst, src)
			})
			ranktest.RequireError(t, errs[1], runtime.ErrArgument, "overlap")
		}
	}
}

// The lengths take a call through a sprint, the executor and the in-memory path,
// and the ring through loans.
func TestWideAccumulatorsOnEveryPath(t *testing.T) {
	const period = 7
	for _, ranks := range []int{2, 3, 4} {
		var wantMeans [period]int8
		var wantSums [period]datahandler.BFloat16
		small := func(rank, i int) int8 { return int8(127 - rank*(i%period)) }
		half := func(rank, i int) float32 { return []float32{256, 1, 1, 1}[(rank+i%period)%4] }
		for i := range period {
			total, sum := 0, float32(0)
			for rank := range ranks {
				total, sum = total+int(small(rank, i)), sum+half(rank, i)
			}
			wantMeans[i], wantSums[i] = int8(total/ranks), datahandler.NewBFloat16(sum)
		}
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			for _, periods := range []int{1, 1, 200, 200, 2000, 20_001} {
				for _, opts := range [][]collective.Option{nil, {collective.Using(collective.Ring)}} {
					means, err := runtime.Alloc[int8](c, periods*period)
					require.NoError(t, err)
					sums, err := runtime.Alloc[datahandler.BFloat16](c, len(means))
					require.NoError(t, err)
					for i := range means {
						means[i], sums[i] = small(c.Rank(), i), datahandler.NewBFloat16(half(c.Rank(), i))
					}
					require.NoError(t, collective.Allreduce(ctx, c, means, means, collective.Avg, opts...))
					require.NoError(t, collective.Allreduce(ctx, c, sums, sums, collective.Sum, opts...))
					requireSame(t, slices.Repeat(wantMeans[:], periods), means, ranks, opts)
					requireSame(t, slices.Repeat(wantSums[:], periods), sums, ranks, opts)
				}
			}
			return nil
		})
	}
}

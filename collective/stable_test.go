package collective_test

import (
	"context"
	"fmt"
	"math"
	"math/big"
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

// drawFloat64 spans magnitudes, but no more of them than StableSum keeps whole.
func drawFloat64(r *rand.Rand) float64 {
	return math.Ldexp(r.Float64()+1, r.IntN(40)) * float64(1-2*r.IntN(2))
}

// prefixSums returns the correctly rounded sums of the first 1, 2, ... vectors.
func prefixSums(vectors [][]float64) [][]float64 {
	sums := make([][]float64, len(vectors))
	for i := range vectors[0] {
		exact := new(big.Float).SetPrec(256)
		for rank, vector := range vectors {
			sum, _ := exact.Add(exact, big.NewFloat(vector[i])).Float64()
			sums[rank] = append(sums[rank], sum)
		}
	}
	return sums
}

func TestStableSumRoundsOnceWithEveryAlgorithm(t *testing.T) {
	const long = 7001 // more accumulators than a frame holds
	for _, hosts := range [][]int{{0}, {0, 0}, {0, 0, 0}, {0, 0, 0, 0, 0, 0, 0}, {0, 1}, {0, 1, 1, 2, 0, 2}} {
		all := inputs(len(hosts), long, drawFloat64)
		prefixes := prefixSums(all)
		ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
			rank, ranks, op := c.Rank(), c.Size(), collective.StableSum
			for _, kind := range []schedule.Collective{schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter, schedule.Scan, schedule.ExclusiveScan} {
				for _, a := range algorithms(kind) {
					for _, n := range []int{ranks, ranktest.Scale(long, 300)} {
						src, dst, want, using := all[rank][:n], make([]float64, n), prefixes[ranks-1][:n], collective.Using(a)
						var err error
						switch block := n / ranks; kind {
						case schedule.Allreduce:
							copy(dst, src)
							err = collective.Allreduce(ctx, c, dst, dst, op, using)
						case schedule.Reduce:
							if err = collective.Reduce(ctx, c, dst, src, op, ranks/2, using); rank != ranks/2 {
								want = make([]float64, n)
							}
						case schedule.ReduceScatter:
							dst, want = dst[:block], want[rank*block:][:block]
							err = collective.ReduceScatter(ctx, c, dst, src[:block*ranks], op, using)
						case schedule.Scan:
							want, err = prefixes[rank][:n], collective.Scan(ctx, c, dst, src, op, using)
						default:
							want, err = make([]float64, n), collective.ExclusiveScan(ctx, c, dst, src, op, using)
							if rank > 0 {
								want = prefixes[rank-1][:n]
							}
						}
						require.NoError(t, err)
						requireSame(t, want, dst, hosts, kind, nameOf(a))
					}
				}
			}
			return nil
		})
	}
}

func TestTotalIsTheSameOnAnyNumberOfRanks(t *testing.T) {
	// What is left once the large values have cancelled lies at the edge of what is kept.
	values := inputs(1, 500, func(r *rand.Rand) float64 { return math.Ldexp(r.NormFloat64(), r.IntN(150)) })[0]
	for _, v := range values {
		if math.Abs(v) > 0x1p60 {
			values = append(values, -v)
		}
	}
	var totals []float64
	for _, hosts := range [][]int{{0}, {0, 0}, {0, 0, 0}, make([]int, 7), make([]int, 16), {0, 1, 1, 0, 2}} {
		random, shares := rand.New(rand.NewPCG(1, uint64(len(hosts)))), make([][]float64, len(hosts))
		for _, i := range random.Perm(len(values)) {
			rank := random.IntN(max(len(hosts)-1, min(len(hosts), 2))) // from 3 ranks up, the last has none
			shares[rank] = append(shares[rank], values[i])
		}
		got := make([][]float64, len(hosts))
		ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
			for _, a := range algorithms(schedule.Allreduce) {
				total, err := collective.Total(ctx, c, shares[c.Rank()], collective.Using(a))
				require.NoError(t, err)
				got[c.Rank()] = append(got[c.Rank()], total)
			}
			return nil
		})
		totals = append(totals, slices.Concat(got...)...)
	}
	require.Len(t, slices.Compact(totals), 1)
	exact := prefixSums(slices.Collect(slices.Chunk(values, 1)))[len(values)-1][0]
	require.InEpsilon(t, exact, totals[0], 0.01)
}

func requireTotal[T comparable](ctx context.Context, t *testing.T, c *runtime.Comm, want T, shares ...[]T) {
	got, err := collective.Total(ctx, c, shares[c.Rank()])
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestTotalOfEachKindOfNumber(t *testing.T) {
	b := datahandler.NewBFloat16
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		requireTotal(ctx, t, c, 1, []float64{1e16, 1}, []float64{-1e16})
		requireTotal[float32](ctx, t, c, 0, nil, nil)
		requireTotal(ctx, t, c, 1+2i, []complex64{1e16 + 2i, 1 - 1e9i}, []complex64{-1e16 + 1e9i})
		requireTotal(ctx, t, c, b(258), []datahandler.BFloat16{b(256), b(1)}, []datahandler.BFloat16{b(1)})
		requireTotal(ctx, t, c, 296, slices.Repeat([]int16{3}, 99), []int16{-1})
		return nil
	})
}

func TestTotalNamesMistakes(t *testing.T) {
	err := ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		_, err := collective.Total(ctx, c, []bool{true})
		return err
	})
	ranktest.RequireError(t, err, runtime.ErrArgument, "Total", "StableSum has no meaning for bool")
	err = ranktest.Try(t, 2, func(ctx context.Context, c *runtime.Comm) (err error) {
		if c.Rank() == 0 {
			_, err = collective.Total(ctx, c, []float32{1})
		} else {
			_, err = collective.Total(ctx, c, []float64{1})
		}
		return err
	})
	ranktest.RequireError(t, err, runtime.ErrMismatch, "Total", "float32", "float64")
}

func BenchmarkStableSum(b *testing.B) {
	for _, ranks := range []int{2, 4} {
		for _, bytes := range []int{8, 64 << 10, 8 << 20} {
			src, dst := inputs(ranks, bytes/8, (*rand.Rand).NormFloat64), inputs(ranks, bytes/8, (*rand.Rand).Float64)
			for _, op := range []collective.Op{collective.Sum, collective.StableSum} {
				b.Run(fmt.Sprintf("ranks=%d/bytes=%d/%v", ranks, bytes, op), func(b *testing.B) {
					benchmarkRanks(b, ranks, func(ctx context.Context, c *runtime.Comm) error {
						return collective.Allreduce(ctx, c, dst[c.Rank()], src[c.Rank()], op)
					})
				})
			}
		}
	}
}

func BenchmarkTotal(b *testing.B) {
	values := inputs(2, 1<<20, (*rand.Rand).NormFloat64)
	benchmarkRanks(b, 2, func(ctx context.Context, c *runtime.Comm) error {
		_, err := collective.Total(ctx, c, values[c.Rank()])
		return err
	})
}

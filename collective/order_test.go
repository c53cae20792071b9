package collective_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/oracle"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// boundaries returns lengths of 4-byte elements on both sides of each size at
// which a call may change its algorithm, or its number of frames or segments.
func boundaries(ranks int) []int {
	lengths := []int{1, 2, 8, 9, 64, 65}
	for _, bytes := range ranktest.Scale([]int{4 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, ranks * 128 << 10}, []int{4 << 10, 128 << 10}) {
		lengths = append(lengths, bytes/4-1, bytes/4, bytes/4+1)
	}
	return lengths
}

// requireReductions checks the automatic choices on the first n elements of own.
// Since want is the same for every n, an element's bits cannot depend on n.
func requireReductions(t *testing.T, ctx context.Context, c *runtime.Comm, op collective.Op, own, want []float32, n int) {
	ranks, dst := c.Size(), make([]float32, n)
	for _, src := range [][]float32{own[:n], dst} {
		copy(dst, own)
		require.NoError(t, collective.Allreduce(ctx, c, dst, src, op))
		requireSame(t, want[:n], dst, op, ranks, "Allreduce")
	}
	clear(dst)
	if require.NoError(t, collective.Reduce(ctx, c, dst, own[:n], op, n%ranks)); c.Rank() == n%ranks {
		requireSame(t, want[:n], dst, op, ranks, "Reduce")
	}
	for _, block := range []int{n / ranks, min(n, len(want)/ranks)} {
		require.NoError(t, collective.ReduceScatter(ctx, c, dst[:block], own[:block*ranks], op))
		requireSame(t, want[c.Rank()*block:][:block], dst[:block], op, ranks, "ReduceScatter")
	}
}

func TestFloatsFollowOneTreeAtEveryLength(t *testing.T) {
	for ranks := 1; ranks <= 9; ranks++ {
		lengths := boundaries(ranks)
		all := inputs(ranks, slices.Max(lengths), drawFloat32)
		want := oracle.Reduce(all, nil, add)
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			own, buffer := all[c.Rank()], make([]float32, len(want))
			for _, n := range lengths {
				requireReductions(t, ctx, c, collective.Sum, own, want, n)
				for _, a := range []collective.Algorithm{collective.RecursiveDoubling, collective.Rabenseifner} {
					require.NoError(t, collective.Allreduce(ctx, c, buffer[:n], own[:n], collective.Sum, collective.Using(a)))
					requireSame(t, want[:n], buffer[:n], ranks, a.Name())
					clear(buffer[:n])
				}
			}
			return nil
		})
	}
}

func TestAScanOfFloatsDoesNotDependOnTheLength(t *testing.T) {
	for ranks := 2; ranks <= 9; ranks++ {
		all := inputs(ranks, 40_000, drawFloat32)
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			for _, scan := range []func(context.Context, *runtime.Comm, []float32, []float32, collective.Op, ...collective.Option) error{
				collective.Scan[float32], collective.ExclusiveScan[float32],
			} {
				short, long := make([]float32, 500), make([]float32, 40_000)
				require.NoError(t, scan(ctx, c, short, all[c.Rank()][:500], collective.Sum))
				require.NoError(t, scan(ctx, c, long, all[c.Rank()], collective.Sum))
				requireSame(t, short, long[:500], ranks)
			}
			return nil
		})
	}
}

func TestEveryAlgorithmGivesAllRanksTheSameBitsInEveryRun(t *testing.T) {
	for _, ranks := range []int{4, 7} {
		all := inputs(ranks, 3000, drawFloat32)
		for rank := range all {
			all[rank][0] = []float32{1 << 24, 1, -(1 << 24), 1}[rank%4]
			all[rank][1] = math.Float32frombits(0x7fc00001 + uint32(rank)) // NaNs that differ
		}
		for _, a := range algorithms(schedule.Allreduce) {
			const runs = 3
			results := make([][]uint32, runs*ranks)
			for run := range runs {
				ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
					dst := make([]float32, 3000)
					err := collective.Allreduce(ctx, c, dst, all[c.Rank()], collective.Sum, collective.Using(a))
					results[run*ranks+c.Rank()] = mapped(dst, math.Float32bits)
					return err
				})
			}
			for _, bits := range results {
				requireSame(t, results[0], bits, ranks, nameOf(a))
			}
		}
	}
}

func TestBFloat16SumsAccumulateInFloat32AndRoundOnce(t *testing.T) {
	for ranks := 1; ranks <= 9; ranks++ {
		lengths := []int{1, 2047, 2049, ranktest.Scale(ranks<<15, 1<<15) + 1}
		all := inputs(ranks, lengths[3], func(r *rand.Rand) float32 { return datahandler.NewBFloat16(drawFloat32(r)).Float32() })
		want := mapped(oracle.Reduce(all, nil, add), datahandler.NewBFloat16)
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			own := mapped(all[c.Rank()], datahandler.NewBFloat16)
			for _, n := range lengths {
				for _, a := range []collective.Algorithm{nil, collective.RecursiveDoubling, collective.Rabenseifner} {
					x := slices.Clone(own[:n])
					require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(a)))
					requireSame(t, want[:n], x, ranks, nameOf(a))
				}
			}
			return nil
		})
	}
}

// span is a run of ranks at one position. Joining spans is associative, and
// spoils any that are not neighbours in rank order.
type span struct {
	first, last int16
	position    int32
	spoilt      bool
}

var joinSpans = collective.Func(func(left, right span) span {
	return span{left.first, right.last, left.position,
		left.spoilt || right.spoilt || left.last+1 != right.first || left.position != right.position}
})

func spans(first, last, offset, n int) []span {
	s := make([]span, n)
	for i := range s {
		s[i] = span{first: int16(first), last: int16(last), position: int32(offset + i)}
	}
	return s
}

func TestAFuncSeesRankOrderOrIsRefused(t *testing.T) {
	for ranks := 1; ranks <= 9; ranks++ {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			rank := c.Rank()
			for _, n := range []int{1, 5, ranktest.Scale(12_000, 400)} {
				own, whole := spans(rank, rank, 0, n*ranks), spans(0, ranks-1, 0, n)
				for _, kind := range regular[:5] {
					for _, a := range algorithms(kind) {
						dst, using, want := slices.Clone(whole), collective.Using(a), whole
						var err error
						if clear(dst); kind == schedule.Reduce && rank != ranks/2 || kind == schedule.ExclusiveScan && rank == 0 {
							want = make([]span, n)
						}
						switch kind {
						case schedule.Allreduce:
							err = collective.Allreduce(ctx, c, dst, own[:n], joinSpans, using)
						case schedule.Reduce:
							err = collective.Reduce(ctx, c, dst, own[:n], joinSpans, ranks/2, using)
						case schedule.ReduceScatter:
							want, err = spans(0, ranks-1, rank*n, n), collective.ReduceScatter(ctx, c, dst, own, joinSpans, using)
						case schedule.Scan:
							want, err = spans(0, rank, 0, n), collective.Scan(ctx, c, dst, own[:n], joinSpans, using)
						default:
							if err = collective.ExclusiveScan(ctx, c, dst, own[:n], joinSpans, using); rank > 0 {
								want = spans(0, rank-1, 0, n)
							}
						}
						if unordered := a == collective.Ring || a == collective.Circulant || a == schedule.DoubleTree(8); unordered && (err != nil || ranks > 2 && kind == schedule.Allreduce) {
							ranktest.RequireError(t, err, runtime.ErrArgument, a.Name(), "rank order")
							continue
						}
						what := fmt.Sprintf("%v, %s, %d ranks", kind, nameOf(a), ranks)
						require.NoError(t, err, what)
						requireSame(t, want, dst, what)
					}
				}
			}
			return nil
		})
	}
}

func mapped[T, U any](s []T, f func(T) U) []U {
	out := make([]U, len(s))
	for i, x := range s {
		out[i] = f(x)
	}
	return out
}

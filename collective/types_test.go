package collective_test

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// meaning is an op, and its result for one value from each rank.
type meaning[T any] struct {
	op collective.Op
	of func(values []T) T
}

func fold[T any](op collective.Op, combine func(a, b T) T) meaning[T] {
	return meaning[T]{op, func(values []T) T {
		result := values[0]
		for _, v := range values[1:] {
			result = combine(result, v)
		}
		return result
	}}
}

// checkOps runs each op on every algorithm. The values that draw gives must
// have the same result in any order.
func checkOps[T comparable](t *testing.T, draw func(*rand.Rand) T, meanings ...meaning[T]) {
	t.Run(reflect.TypeFor[T]().String(), func(t *testing.T) {
		for _, ranks := range ranktest.Scale([]int{1, 2, 3, 6}, []int{2, 5}) {
			const short, long = 3, 150
			all := inputs(ranks, long, draw)
			// upTo[i][r] is the result of op i over ranks 0 to r.
			upTo, column := make([][][]T, len(meanings)), make([]T, ranks)
			for i, m := range meanings {
				upTo[i] = make([][]T, ranks)
				for k := range long {
					for rank := range ranks {
						column[rank] = all[rank][k]
						upTo[i][rank] = append(upTo[i][rank], m.of(column[:rank+1]))
					}
				}
			}
			ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				own, block := all[c.Rank()], long/ranks
				for i, m := range meanings {
					want := upTo[i][ranks-1]
					for _, a := range algorithms(schedule.Allreduce) {
						for _, n := range []int{short, long} {
							x := slices.Clone(own[:n])
							require.NoError(t, collective.Allreduce(ctx, c, x, x, m.op, collective.Using(a)))
							requireSame(t, want[:n], x, m.op, nameOf(a), ranks)
						}
					}
					dst := make([]T, long)
					require.NoError(t, collective.ReduceScatter(ctx, c, dst[:block], own, m.op))
					requireSame(t, want[c.Rank()*block:][:block], dst[:block], m.op, "ReduceScatter", ranks)
					require.NoError(t, collective.Scan(ctx, c, dst, own, m.op))
					requireSame(t, upTo[i][c.Rank()], dst, m.op, "Scan", ranks)
					require.NoError(t, collective.ExclusiveScan(ctx, c, dst, own, m.op))
					requireSame(t, upTo[i][max(c.Rank()-1, 0)], dst, m.op, "ExclusiveScan", ranks)
					if require.NoError(t, collective.Reduce(ctx, c, dst, own, m.op, 0)); c.Rank() == 0 {
						requireSame(t, want, dst, m.op, "Reduce", ranks)
					}
				}
				return nil
			})
		}
	})
}

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

func arithmetic[T integer | ~float32 | ~float64]() []meaning[T] {
	return []meaning[T]{
		fold(collective.Sum, func(a, b T) T { return a + b }), fold(collective.Prod, func(a, b T) T { return a * b }),
		{collective.Min, slices.Min[[]T]}, {collective.Max, slices.Max[[]T]},
	}
}

func exactMean[T integer](values []T) T {
	sum, v := new(big.Int), new(big.Int)
	for _, value := range values {
		if v.SetUint64(uint64(value)); value < 0 {
			v.SetInt64(int64(value))
		}
		sum.Add(sum, v)
	}
	if sum.Quo(sum, big.NewInt(int64(len(values)))); sum.Sign() < 0 {
		return T(sum.Int64())
	}
	return T(sum.Uint64())
}

func checkInteger[T integer](t *testing.T) {
	checkOps(t, func(r *rand.Rand) T { return T(r.Uint64()) }, append(arithmetic[T](),
		meaning[T]{collective.Avg, exactMean[T]}, fold(collective.And, func(a, b T) T { return a & b }),
		fold(collective.Or, func(a, b T) T { return a | b }), fold(collective.Xor, func(a, b T) T { return a ^ b }))...)
}

func TestIntegersWrapAndTheirMeanIsExact(t *testing.T) {
	checks := []func(*testing.T){
		checkInteger[int8], checkInteger[uint32], checkInteger[time.Duration],
		checkInteger[int], checkInteger[int16], checkInteger[int32], checkInteger[int64],
		checkInteger[uint], checkInteger[uint8], checkInteger[uint16], checkInteger[uint64], checkInteger[uintptr],
	}
	for _, check := range ranktest.Scale(checks, checks[:3]) {
		check(t)
	}
}

// drawSmall gives values whose sums and products over six ranks are exact in
// float32, though not in 16 bits.
func drawSmall(r *rand.Rand) float32 {
	return float32(r.IntN(31)-15) * float32(int(1)<<r.IntN(9)) / 1024
}

func floatMeanings[T ~float32 | ~float64]() []meaning[T] {
	all := arithmetic[T]()
	return append(all, meaning[T]{collective.Avg, func(values []T) T { return all[0].of(values) / T(len(values)) }})
}

func checkHalf[T comparable](t *testing.T, narrow func(float32) T, widen func(T) float32) {
	var meanings []meaning[T]
	for _, m := range floatMeanings[float32]() {
		meanings = append(meanings, meaning[T]{m.op, func(values []T) T { return narrow(m.of(mapped(values, widen))) }})
	}
	checkOps(t, func(r *rand.Rand) T { return narrow(drawSmall(r)) }, meanings...)
}

func checkComplex[T complex64 | complex128](t *testing.T) {
	checkOps(t, func(r *rand.Rand) T { return T(complex(float64(r.IntN(9)-4), float64(r.IntN(9)-4))) },
		fold(collective.Sum, func(a, b T) T { return a + b }), fold(collective.Prod, func(a, b T) T { return a * b }))
}

type (
	kelvin   float64
	weight   datahandler.BFloat16
	gradient datahandler.Float16
)

func TestFloatsFollowGosArithmetic(t *testing.T) {
	checkOps(t, drawSmall, floatMeanings[float32]()...)
	checkOps(t, func(r *rand.Rand) float64 { return float64(drawSmall(r)) }, floatMeanings[float64]()...)
	checkOps(t, func(r *rand.Rand) kelvin { return kelvin(drawSmall(r)) }, floatMeanings[kelvin]()...)
	checkHalf(t, datahandler.NewBFloat16, datahandler.BFloat16.Float32)
	checkHalf(t, datahandler.NewFloat16, datahandler.Float16.Float32)
	checkHalf(t, float16.Fromfloat32, float16.Float16.Float32)
	checkComplex[complex64](t)
	checkComplex[complex128](t)
}

func TestBoolsAndLocatedValues(t *testing.T) {
	checkOps(t, func(r *rand.Rand) bool { return r.IntN(4) > 0 }, fold(collective.And, func(a, b bool) bool { return a && b }),
		fold(collective.Or, func(a, b bool) bool { return a || b }), fold(collective.Xor, func(a, b bool) bool { return a != b }))

	type located = datahandler.Located[float32]
	extreme := func(op collective.Op, sign float32) meaning[located] {
		return fold(op, func(a, b located) located {
			if sign*a.Value > sign*b.Value || a.Value == b.Value && a.Index < b.Index {
				return a
			}
			return b
		})
	}
	checkOps(t, func(r *rand.Rand) located { return located{Value: float32(r.IntN(3)), Index: r.Int64N(100)} },
		extreme(collective.MinLoc, -1), extreme(collective.MaxLoc, 1))
}

// requireReduces has rank i give values[i], in a vector long enough for both the
// SIMD kernels and their tails. Results are compared as printed, which tells -0
// from +0 and takes all NaNs for one.
func requireReduces[T any](t *testing.T, op collective.Op, want T, values ...T) {
	t.Helper()
	ranktest.Run(t, len(values), func(ctx context.Context, c *runtime.Comm) error {
		for _, a := range algorithms(schedule.Allreduce) {
			x := slices.Repeat(values[c.Rank():][:1], 67)
			require.NoError(t, collective.Allreduce(ctx, c, x, x, op, collective.Using(a)))
			require.Equal(t, fmt.Sprint(slices.Repeat([]T{want}, 67)), fmt.Sprint(x), "%v of %v, %s", op, values, nameOf(a))
		}
		return nil
	})
}

func TestValuesThatOtherLibrariesGetWrong(t *testing.T) {
	requireReduces(t, collective.Avg, 3, 1, 2, 6)
	requireReduces(t, collective.Avg, 3.0, 1, 2, 6)
	requireReduces[int8](t, collective.Avg, -127, -128, -128, -127)
	requireReduces[uint64](t, collective.Avg, math.MaxUint64-1, math.MaxUint64, math.MaxUint64-1)
	requireReduces[complex128](t, collective.Avg, 2+1i, 1, 3+2i)

	b, h := datahandler.NewBFloat16, datahandler.NewFloat16
	requireReduces(t, collective.Sum, b(258), b(256), b(1), b(1))
	requireReduces(t, collective.Sum, h(2050), h(2048), h(1), h(1))
	requireReduces(t, collective.Sum, weight(b(258)), weight(b(256)), weight(b(1)), weight(b(1)))
	requireReduces(t, collective.Sum, gradient(h(2050)), gradient(h(2048)), gradient(h(1)), gradient(h(1)))
	requireReduces(t, collective.Avg, h(60000), h(60000), h(60000), h(60000), h(60000))
}

func checkSpecials[T any](t *testing.T, from func(float32) T) {
	nan, minusZero := from(float32(math.NaN())), from(float32(math.Copysign(0, -1)))
	for rank := range 3 {
		among := func(others, odd T) []T { return slices.Insert([]T{others, others}, rank, odd) }
		requireReduces(t, collective.Min, nan, among(from(-1), nan)...)
		requireReduces(t, collective.Max, nan, among(from(1), nan)...)
		requireReduces(t, collective.Min, minusZero, among(from(0), minusZero)...)
		requireReduces(t, collective.Max, from(0), among(minusZero, from(0))...)
	}
}

func TestNaNWinsAndZerosAreOrdered(t *testing.T) {
	checkSpecials(t, func(x float32) float32 { return x })
	checkSpecials(t, func(x float32) float64 { return float64(x) })
	checkSpecials(t, datahandler.NewFloat16)
	checkSpecials(t, datahandler.NewBFloat16)
}

func checkAllgatherSweep[T integer | ~float32 | ~float64](t *testing.T) {
	for _, total := range []int{3072, ranktest.Scale(3_145_728, 98_304)} {
		want := make([]T, total)
		for i := range want {
			want[i] = T(i%101 + i/1021%23)
		}
		for ranks := 2; ranks <= 4; ranks++ {
			ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
				dst, n := make([]T, total), total/ranks
				own := want[c.Rank()*n:][:n]
				for _, src := range [][]T{own, dst[c.Rank()*n:][:n]} {
					if clear(dst); &src[0] != &own[0] {
						copy(src, own)
					}
					require.NoError(t, collective.Allgather(ctx, c, dst, src))
					requireSame(t, want, dst, ranks)
				}
				return nil
			})
		}
	}
}

func TestRCCLsAllgatherSweep(t *testing.T) {
	for _, check := range []func(*testing.T){
		checkAllgatherSweep[int8], checkAllgatherSweep[uint8], checkAllgatherSweep[int32], checkAllgatherSweep[uint32],
		checkAllgatherSweep[int64], checkAllgatherSweep[uint64], checkAllgatherSweep[float32], checkAllgatherSweep[float64],
	} {
		check(t)
	}
}

func checkElement[T comparable](t *testing.T, n int, element func(rank, i int) T) {
	of := func(rank int) (s []T) {
		for i := range n {
			s = append(s, element(rank, i))
		}
		return s
	}
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		x, all := of(c.Rank()), make([]T, 3*n)
		require.NoError(t, collective.Allgather(ctx, c, all, x))
		require.True(t, slices.Equal(slices.Concat(of(0), of(1), of(2)), all))
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Func(func(_, right T) T { return right })))
		require.True(t, slices.Equal(of(2), x))
		return nil
	})
}

func TestElementsOfAnySize(t *testing.T) {
	checkElement(t, 5, func(int, int) struct{} { return struct{}{} })
	checkElement(t, 50_000, func(rank, i int) [3]byte { return [3]byte{byte(rank), byte(i), byte(i >> 8)} })
	checkElement(t, 4, func(rank, i int) [128 << 10]byte { return [128 << 10]byte{0: byte(rank), 128<<10 - 1: byte(i)} })
}

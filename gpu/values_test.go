//go:build linux

package gpu

import (
	"math"
	"reflect"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/kernel"
)

var valueScenarios = []scenario{
	{"every type and op", everyTypeAndOp, true},
	{"every collective", everyCollective, true},
	{"16-bit floats", sixteenBits, true},
	{"known values", knownValues, true},
	{"long vectors", longVectors, true},
	{"exact fits", exactFits, true},
	{"allgather sweep", allgatherSweep, false},
	{"named algorithms and Func", onlyOnHost, false},
}

type (
	celsius float32
	pixel   [3]uint8
)

func everyOp[T any](r *rig) {
	for op := kernel.Sum; op <= kernel.MaxLoc; op++ {
		if _, err := kernel.For(reflect.TypeFor[T](), op); err == nil {
			compare[T](r, r.world, trial{kind: schedule.Allreduce, op: op, count: r.usual + 7})
			compare[T](r, r.world, trial{kind: schedule.ReduceScatter, op: op, count: r.usual/16 + 1, cutting: shifted})
		}
	}
}

func andLocated[T any](r *rig) {
	everyOp[T](r)
	everyOp[datahandler.Located[T]](r)
}

func everyTypeAndOp(r *rig) {
	for _, each := range []func(*rig){
		andLocated[int8], andLocated[int16], andLocated[int32], andLocated[int64],
		andLocated[uint8], andLocated[uint16], andLocated[uint32], andLocated[uint64],
		andLocated[datahandler.Float16], andLocated[datahandler.BFloat16], andLocated[float32], andLocated[float64],
		everyOp[complex64], everyOp[complex128], everyOp[bool], everyOp[celsius],
	} {
		each(r)
	}
}

func everyCollective(r *rig) {
	kinds := []schedule.Collective{
		schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter, schedule.Broadcast, schedule.Allgather, schedule.Alltoall,
		schedule.Gather, schedule.Scatter, schedule.Scan, schedule.ExclusiveScan,
	}
	n := r.usual
	for _, kind := range kinds {
		for i, count := range []int{0, 1, 4*n + 3, n, n/2 + 9, 2*n + 2, n / 3, 1, 4*n + 3, n, n/2 + 9, 2*n + 2} {
			t := trial{kind: kind, op: kernel.Sum, count: count, inPlace: i%2 == 1, cutting: cutting(i % 5)}
			if kind.Rooted() {
				t.root = i % r.world.Size()
			}
			compare[float32](r, r.world, t)
			if t.op = kernel.Avg; kind.Reduces() {
				compare[int16](r, r.world, t)
			} else {
				compare[pixel](r, r.world, t)
			}
		}
	}
}

// sixteenBits has lengths that end at each place in a thread's access, and one that any team divides.
func sixteenBits(r *rig) {
	for _, kind := range []schedule.Collective{schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter} {
		for i, count := range []int{840 * 8, 1, 4*r.usual + 3, r.usual + 4, r.usual/2 + 5, 2*r.usual + 7} {
			t := trial{kind: kind, op: []kernel.Op{kernel.Sum, kernel.Avg, kernel.Prod}[i%3], count: count, inPlace: i%2 == 1, cutting: cutting(i % 5)}
			if kind.Rooted() {
				t.root = i % r.world.Size()
			}
			if i < 3 {
				compare[datahandler.Float16](r, r.world, t)
			} else {
				compare[datahandler.BFloat16](r, r.world, t)
			}
		}
	}
}

func longVectors(r *rig) {
	compare[datahandler.BFloat16](r, r.world, trial{kind: schedule.Allreduce, op: kernel.Avg, count: r.large + 3, inPlace: true})
	compare[int8](r, r.world, trial{kind: schedule.Allreduce, op: kernel.Avg, count: r.large / 4, cutting: uneven})
}

// exactFits ends each buffer with its allocation, where a sanitizer sees an overrun.
func exactFits(r *rig) {
	for _, n := range []int{1, 3, 1021, 1027} {
		src, dst := upload(r, ramp(r.world.Rank(), n+1, 0)), upload(r, make([]int32, n))
		r.ok(collective.AllreduceData(r.ctx, r.world, dst, src.Split(1, n+1), collective.Sum))
		require.Equal(r.T, sumOfRamps(r.world.Size(), n+1, 0)[1:], download(r, dst))

		ones := upload(r, slices.Repeat([]datahandler.Float16{datahandler.NewFloat16(1)}, n))
		r.ok(collective.AllreduceData(r.ctx, r.world, ones, ones, collective.Sum))
		require.Equal(r.T, float32(r.world.Size()), ones.At(n-1).Float32())
	}
}

// allreduceOf requires a result, at every element, for the first ranks' inputs.
func allreduceOf[T any](r *rig, op collective.Op, n int, want T, inputs ...T) {
	r.Helper()
	if len(inputs) != r.world.Size() {
		return
	}
	b := place(r, slices.Concat(slices.Repeat([]T{inputs[r.world.Rank()]}, n), make([]T, n)))
	r.ok(collective.AllreduceData(r.ctx, r.world, b.Split(n, 2*n), b.Split(0, n), op))
	got := download(r, b.Slice(n, 2*n))
	require.Equal(r.T, -1, formatOf(reflect.TypeFor[T]()).firstDifference(bytesOf(slices.Repeat([]T{want}, n)), bytesOf(got)),
		"%v of %v begins with %v", op, inputs, got[0])
}

func knownValues(r *rig) {
	brain, half, nan, negativeZero := datahandler.NewBFloat16, datahandler.NewFloat16, math.NaN(), math.Copysign(0, -1)
	for _, n := range []int{8193, 262145} { // NCCL 2.28's own Avg leaves the tail of these unwritten
		allreduceOf(r, collective.Avg, n, brain(3), brain(3))
	}
	allreduceOf(r, collective.Avg, 5, 3, 1, 2, 6)
	allreduceOf(r, collective.Avg, 5, int64(math.MaxInt64-1), math.MaxInt64, math.MaxInt64-1)
	allreduceOf(r, collective.Avg, 5, int8(-127), -128, -127)
	allreduceOf(r, collective.Avg, 5, half(60000), half(60000), half(60000), half(60000), half(60000))
	allreduceOf(r, collective.Min, 5, nan, 1, nan)
	allreduceOf(r, collective.Max, 5, nan, nan, 1)
	allreduceOf(r, collective.Min, 5, negativeZero, 0, negativeZero)
	allreduceOf(r, collective.Max, 5, 0, 0, negativeZero)
	for _, n := range []int{3, 70_001} {
		allreduceOf(r, collective.Sum, n, brain(258), brain(256), brain(1), brain(1))
		allreduceOf(r, collective.Sum, n, half(2050), half(2048), half(1), half(1))
		allreduceOf(r, collective.Sum, n, half(0), half(40000), half(40000), half(-40000), half(-40000))
		allreduceOf(r, collective.Sum, n, brain(258), brain(256), brain(1), brain(1), brain(0))
		allreduceOf(r, collective.Prod, n, half(1), half(1024), half(1024), half(0x1p-10), half(0x1p-10))
	}
	if !r.rounds() {
		allreduceOf(r, collective.Sum, 5, float32(1), 1<<24, 1, -1<<24, 1)
	}
}

// allgatherSweep has the types and lengths of RCCL's AllGather test.
func allgatherSweep(r *rig) {
	for _, each := range []func(*rig, int){
		allgatherOf[int8], allgatherOf[uint8], allgatherOf[int32], allgatherOf[uint32],
		allgatherOf[int64], allgatherOf[uint64], allgatherOf[float32], allgatherOf[float64],
	} {
		each(r, 3072)
		each(r, min(r.large, 3145728))
	}
}

func allgatherOf[T int8 | uint8 | int32 | uint32 | int64 | uint64 | float32 | float64](r *rig, total int) {
	n, rank := total/r.world.Size(), r.world.Rank()
	want := make([]T, n*r.world.Size())
	for i := range want {
		want[i] = T(i%101 + i/n + 1)
	}
	for _, srcAt := range []int{len(want), rank * n} {
		memory := make([]T, len(want)+n)
		copy(memory[srcAt:], want[rank*n:][:n])
		b := place(r, memory)
		r.ok(collective.AllgatherData(r.ctx, r.world, b.Split(0, len(want)), b.Split(srcAt, srcAt+n)))
		require.True(r.T, slices.Equal(want, download(r, b.Slice(0, len(want)))), "%d of %T from %d", total, want[0], srcAt)
	}
}

func onlyOnHost(r *rig) {
	if !r.rounds() {
		compare[float32](r, r.world, trial{
			kind: schedule.Allreduce, op: kernel.Sum, count: 999, options: []collective.Option{collective.Using(collective.Ring)},
		})
		require.Equal(r.T, "ring", collective.LastAlgorithm(r.world))
	}
	compare[float32](r, r.world, trial{kind: schedule.Allreduce, op: kernel.StableSum, count: 999})
	b := place(r, []int{r.world.Rank() + 1})
	r.ok(collective.AllreduceData(r.ctx, r.world, b, b, collective.Func(func(left, right int) int {
		for digits := right; digits > 0; digits /= 10 {
			left *= 10
		}
		return left + right
	})))
	require.Equal(r.T, 123456789/int(math.Pow10(9-r.world.Size())), b.At(0))

	input, output := ramp(r.world.Rank(), 9, 0), make([]int32, 9)
	r.ok(collective.AllreduceData(r.ctx, r.world, datahandler.Slice[int32](output), place(r, input), collective.Sum))
	require.Equal(r.T, sumOfRamps(r.world.Size(), 9, 0), output)

	head := place(r, input[:4])
	mixed, err := datahandler.NewConcat[int32](head, datahandler.Slice[int32](input[4:]))
	r.ok(err)
	r.ok(collective.AllreduceData(r.ctx, r.world, mixed, mixed, collective.Sum))
	require.Equal(r.T, output, append(download(r, head), input[4:]...))
}

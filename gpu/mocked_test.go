//go:build linux

package gpu

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/mock/gomock"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/nccl"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// mocks allows the housekeeping of any call. The work that tells the paths apart
// (copies, kernels and NCCL's calls) is allowed only as a test expects it.
type mocks struct {
	cuda    *MockContextMockRecorder
	library *MockLibraryMockRecorder
	nccl    *MockCommMockRecorder
	// busy keeps the streams from ever finishing.
	busy   atomic.Bool
	aborts atomic.Int32
	ready  func() (bool, error)
}

var anything = gomock.Any()

func newMocks(t *testing.T, gpus int) *mocks {
	controller := gomock.NewController(t)
	driver, context, library, comm := NewMockDriver(controller), NewMockContext(controller), NewMockLibrary(controller), NewMockComm(controller)
	m := &mocks{cuda: context.EXPECT(), library: library.EXPECT(), nccl: comm.EXPECT()}
	m.ready = func() (bool, error) { return true, nil }
	replace(t, &cuda.Load, func() (accel.Driver, error) { return driver, nil })
	replace(t, &nccl.Load, func() (accel.Library, error) { return library, nil })

	devices := make([]accel.Info, gpus)
	for i := range devices {
		devices[i].UUID[0], devices[i].Bus[0] = byte(i), byte(i)
	}
	var allocated atomic.Uintptr
	for _, call := range []*gomock.Call{
		driver.EXPECT().Devices().Return(devices), driver.EXPECT().Version(), driver.EXPECT().Source(anything), driver.EXPECT().Open(anything).Return(context, nil),
		m.cuda.Do(anything).DoAndReturn(func(f func() error) error { return f() }),
		m.cuda.Alloc(anything).DoAndReturn(func(int) (accel.Pointer, error) { return accel.Pointer(allocated.Add(1 << 30)), nil }),
		m.cuda.AllocPinned(anything).DoAndReturn(func(n int) ([]byte, error) { return make([]byte, n), nil }),
		m.cuda.Idle(anything).DoAndReturn(func(accel.Stream) (bool, error) { return !m.busy.Load(), nil }),
		m.cuda.NewStream(anything), m.cuda.DestroyStream(anything), m.cuda.Synchronize(anything), m.cuda.Close(),
		m.cuda.NewEvent(), m.cuda.DestroyEvent(anything), m.cuda.Zero(anything, anything, anything), m.cuda.Free(anything), m.cuda.FreePinned(anything),
		m.library.Version(), m.library.NewID(), m.library.Join(anything, anything, anything, false).Return(comm, nil),
		m.library.Reduces(anything, anything).DoAndReturn(nccl.Reduces),
		m.nccl.Ready().DoAndReturn(func() (bool, error) { return m.ready() }),
		m.nccl.Abort().Do(func() { m.aborts.Add(1); m.busy.Store(false) }),
		m.nccl.Group(anything).DoAndReturn(func(f func() error) error { return f() }),
	} {
		call.AnyTimes()
	}
	return m
}

func replace[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func (m *mocks) expectStaging() {
	const ranks = 2
	m.cuda.Download(anything, anything, anything).Times(ranks)
	m.cuda.Upload(anything, anything, anything).Times(ranks)
}

func (m *mocks) expectKernel(name string, compiled, launched int) {
	f := accel.Function(len(name)<<8 + int(name[0]))
	m.cuda.Compile(anything, name).Return(f, nil).Times(compiled)
	m.cuda.Launch(f, anything, anything, anything, anything).Times(launched)
}

func (m *mocks) expectNCCL(kind schedule.Collective, count int, t kernel.Type, op kernel.Op) *gomock.Call {
	return m.nccl.Collective(gomock.Cond(func(c accel.Call) bool {
		return c.Collective == kind && c.Count == count && c.Type == t && c.Op == op
	}), anything)
}

// expectExchange is two GPUs reducing with our kernel what NCCL moves.
func (m *mocks) expectExchange(reducer string) {
	m.cuda.Compile(anything, reducer).Times(2)
	m.cuda.Compile(anything, "Or_uint32").Times(2)
	m.cuda.Launch(anything, anything, anything, anything, anything).Times(2 * 3)
	m.nccl.Send(anything, anything, anything, anything).Times(4)
	m.nccl.Recv(anything, anything, anything, anything).Times(4)
	m.expectNCCL(schedule.Allgather, defaultThreshold/2, kernel.Uint8, 0).Times(2)
}

// onZeros returns a rank's function that makes one allreduce.
func onZeros[T any](n int, op collective.Op, options []Option, opts ...collective.Option) ranktest.Main {
	return withZeros(n, options, func(ctx context.Context, world *runtime.Comm, b *Buffer[T]) error {
		return collective.AllreduceData(ctx, world, b, b, op, opts...)
	})
}

func broadcastOf(n int) ranktest.Main {
	return withZeros(n, nil, func(ctx context.Context, world *runtime.Comm, b *Buffer[float32]) error {
		return collective.BroadcastData(ctx, world, b, 0)
	})
}

func withZeros[T any](n int, options []Option, call func(context.Context, *runtime.Comm, *Buffer[T]) error) ranktest.Main {
	return func(ctx context.Context, world *runtime.Comm) error {
		d, err := Open(context.WithoutCancel(ctx), world, options...)
		if err != nil {
			return err
		}
		defer d.Close()
		b, err := Alloc[T](d, n)
		if err != nil {
			return err
		}
		return call(ctx, world, b)
	}
}

const atThreshold = defaultThreshold / 4 // float32s

func TestPathChoice(t *testing.T) {
	sumOf := func(n int, options ...Option) ranktest.Main { return onZeros[float32](n, collective.Sum, options) }
	staging := func(m *mocks) { m.expectStaging() }
	native := func(n int, t kernel.Type, op kernel.Op, ranks int) func(*mocks) {
		return func(m *mocks) { m.expectNCCL(schedule.Allreduce, n, t, op).Times(ranks) }
	}
	for _, c := range []struct {
		name        string
		ranks, gpus int
		main        ranktest.Main
		expect      func(*mocks)
		path        string
	}{
		{"small", 2, 2, sumOf(atThreshold - 1), staging, "host"},
		{"large", 2, 2, sumOf(atThreshold), native(atThreshold, kernel.Float32, kernel.Sum, 2), "nccl"},
		{"own threshold", 2, 2, sumOf(2, Threshold(8)), native(2, kernel.Float32, kernel.Sum, 2), "nccl"},
		{"forced NCCL", 2, 2, sumOf(1, Force(NCCL)), native(1, kernel.Float32, kernel.Sum, 2), "nccl"},
		{"forced host", 2, 1, sumOf(atThreshold, Force(Host)), staging, "host"},
		{"named algorithm", 2, 2, onZeros[float32](atThreshold, collective.Sum, nil, collective.Using(collective.Ring)), staging, "host"},
		{"Func", 2, 1, onZeros[int](atThreshold, collective.Func(func(a, _ int) int { return a }), nil), staging, "host"},
		{"StableSum", 2, 2, onZeros[float32](atThreshold, collective.StableSum, []Option{Force(NCCL)}), staging, "host"},
		{"StableSum on one GPU", 2, 1, onZeros[int32](atThreshold, collective.StableSum, nil), staging, "host"},
		{"one GPU", 3, 1, sumOf(1), func(m *mocks) { m.expectKernel("Sum_float32", 1, 1) }, "shared"},
		{"a broadcast to one rank of the GPU", 2, 1, broadcastOf(5), func(m *mocks) { m.cuda.Copy(anything, anything, 20, anything) }, "shared"},
		{"a broadcast to two", 3, 1, broadcastOf(5), func(m *mocks) { m.expectKernel("Or_uint32", 1, 1) }, "shared"},
		{"mixed", 3, 2, sumOf(5), func(m *mocks) {
			m.expectKernel("Sum_float32", 2, 2)
			m.expectNCCL(schedule.Allreduce, 5, kernel.Float32, kernel.Sum).Times(2)
			m.expectKernel("Or_uint32", 2, 2)
		}, "nccl"},
		{"complex", 2, 2, onZeros[complex64](atThreshold, collective.Avg, nil), native(2*atThreshold, kernel.Float32, kernel.Avg, 2), "nccl"},
		{"integer Min", 2, 2, onZeros[int32](atThreshold, collective.Min, nil), native(atThreshold, kernel.Int32, kernel.Min, 2), "nccl"},
		{"float Min", 2, 2, onZeros[float32](atThreshold, collective.Min, nil), func(m *mocks) { m.expectExchange("Min_float32") }, "nccl"},
		{"integer Avg", 2, 2, onZeros[int32](atThreshold, collective.Avg, nil), func(m *mocks) { m.expectExchange("Avg_int32") }, "nccl"},
		{"Xor", 2, 2, onZeros[int32](atThreshold, collective.Xor, nil), func(m *mocks) { m.expectExchange("Xor_uint32") }, "nccl"},
		{"reproducible", 2, 2, sumOf(atThreshold, Reproducible()), func(m *mocks) { m.expectExchange("Sum_float32") }, "nccl"},
		{"16 bits", 2, 2, onZeros[datahandler.Float16](2*atThreshold, collective.Avg, nil), func(m *mocks) {
			m.expectKernel("Sum_float16_widening", 2, 2)
			m.expectNCCL(schedule.ReduceScatter, atThreshold, kernel.Float32, kernel.Sum).Times(2)
			m.expectKernel("Avg_float16_narrowing", 2, 2)
			m.expectNCCL(schedule.Allgather, 2*atThreshold, kernel.Uint8, 0).Times(2)
		}, "nccl"},
		{
			"NCCL's rounding", 2, 2, onZeros[datahandler.Float16](2*atThreshold, collective.Sum, []Option{NCCLRounding()}),
			native(2*atThreshold, kernel.Float16, kernel.Sum, 2), "nccl",
		},
		{"a lone rank's Avg", 1, 1, onZeros[datahandler.BFloat16](8193, collective.Avg, []Option{Force(NCCL)}), native(8193, kernel.BFloat16, kernel.Sum, 1), "nccl"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("TUTTI_LOG", "debug")
			c.expect(newMocks(t, c.gpus))
			var log bytes.Buffer
			ranktest.Run(t, c.ranks, c.main, runtime.Logger(slog.New(slog.NewTextHandler(&log, nil))))
			require.Equal(t, c.ranks, bytes.Count(log.Bytes(), []byte("path="+c.path)), log.String())
		})
	}
}

func TestEnvironmentChoosesThePath(t *testing.T) {
	for name, value := range map[string]string{"TUTTI_GPU_PATH": " Host", "TUTTI_ALGO": "ring"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			newMocks(t, 1).expectStaging()
			ranktest.Run(t, 2, onZeros[float32](atThreshold, collective.Sum, nil))
		})
	}
}

func TestConcatenationIsOneGroup(t *testing.T) {
	m := newMocks(t, 2)
	m.expectNCCL(schedule.Allreduce, 3, kernel.Float32, kernel.Sum).Times(2)
	m.expectNCCL(schedule.Allreduce, 5, kernel.Float32, kernel.Sum).Times(2)
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		d, err := Open(ctx, world, Force(NCCL))
		require.NoError(t, err)
		defer d.Close()
		b, err := Alloc[float32](d, 9)
		require.NoError(t, err)
		both, err := datahandler.NewConcat(b.Split(0, 3), b.Split(4, 9))
		require.NoError(t, err)
		return collective.AllreduceData(ctx, world, both, both, collective.Sum)
	})
}

// requireAll requires that all ranks' calls failed alike.
func requireAll(t *testing.T, ranks int, main ranktest.Main, kind error, says ...string) {
	t.Helper()
	errs, _ := ranktest.Errors(t, ranks, main)
	for _, err := range errs {
		ranktest.RequireError(t, err, kind, says...)
	}
}

func TestWithoutNCCL(t *testing.T) {
	newMocks(t, 2).expectStaging()
	replace(t, &nccl.Load, func() (accel.Library, error) { return nil, errors.New("no such file") })
	t.Setenv(nccl.Variable, "")
	ranktest.Run(t, 2, onZeros[float32](atThreshold, collective.Sum, nil))
	require.Contains(t, Describe(), "distinct GPUs will go through the host: no such file")
	requireAll(t, 2, onZeros[float32](1, collective.Sum, []Option{Force(NCCL)}), runtime.ErrArgument, "no such file")
	t.Setenv(nccl.Variable, "missing.so")
	requireAll(t, 2, onZeros[float32](1, collective.Sum, nil), runtime.ErrArgument, "no such file")
}

func TestUnsoundNCCLIsNotUsed(t *testing.T) {
	newMocks(t, 2).expectStaging()
	replace(t, &nccl.Load, func() (accel.Library, error) { return nil, accel.ErrUnsound })
	t.Setenv(nccl.Variable, "old.so")
	var log bytes.Buffer
	ranktest.Run(t, 2, onZeros[float32](atThreshold, collective.Sum, nil), runtime.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	require.Equal(t, 1, bytes.Count(log.Bytes(), []byte("can corrupt data")), log.String())
	requireAll(t, 2, onZeros[float32](1, collective.Sum, []Option{Force(NCCL)}), runtime.ErrArgument, "can corrupt data")
}

func TestOpenFailsOnAllRanks(t *testing.T) {
	open := func(second Option) ranktest.Main {
		return func(ctx context.Context, world *runtime.Comm) error {
			return onZeros[float32](1, collective.Sum, []Option{second}[:world.Rank()])(ctx, world)
		}
	}
	newMocks(t, 2)
	requireAll(t, 2, open(Ordinal(2)), runtime.ErrArgument, "rank 1", "ordinal 2 is out of range for 2 GPUs")
	requireAll(t, 2, open(Threshold(-1)), runtime.ErrArgument, "rank 1", "negative")
	requireAll(t, 2, open(Force(9)), runtime.ErrArgument, "Path(9) is no path")
	requireAll(t, 2, onZeros[float32](1, collective.Sum, []Option{Reproducible(), NCCLRounding()}), runtime.ErrArgument, "contradict")
	requireAll(t, 2, open(StreamOrdered()), runtime.ErrMismatch, "stream-ordered false", "stream-ordered true")
	requireAll(t, 2, open(Reproducible()), runtime.ErrMismatch, "reproducible false", "reproducible true")
	requireAll(t, 2, onZeros[float32](1, collective.Sum, []Option{Force(Shared)}), runtime.ErrArgument, "on 2 GPUs")

	replace(t, &cuda.Load, func() (accel.Driver, error) { return nil, errors.New("no driver") })
	requireAll(t, 2, open(Ordinal(0)), ErrNoGPU, "no driver")
	require.Equal(t, []string{"no driver"}, Describe())
	t.Setenv("TUTTI_GPU_PATH", "fast")
	requireAll(t, 2, open(Ordinal(0)), runtime.ErrArgument, `"fast"`, "auto, host, shared, nccl")
}

func TestMismatchNeverEntersNCCL(t *testing.T) {
	newMocks(t, 2)
	requireAll(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		return onZeros[float32](atThreshold+world.Rank(), collective.Sum, nil)(ctx, world)
	}, runtime.ErrMismatch, "disagree on the length", "8192 of float32 on a GPU", "8193 of float32 on a GPU")
}

func TestDriverFailureReachesAllRanks(t *testing.T) {
	broken := errors.New("illegal address")
	m := newMocks(t, 1)
	m.cuda.Compile(anything, anything)
	m.cuda.Launch(anything, anything, anything, anything, anything).Return(broken)
	requireAll(t, 3, onZeros[float32](1, collective.Sum, nil), broken, "the GPU of rank 0 failed")

	m.cuda.Download(anything, anything, anything).Return(broken)
	m.cuda.Download(anything, anything, anything)
	requireAll(t, 2, onZeros[float32](1, collective.Sum, []Option{Force(Host)}), broken, "the GPU of rank")
}

func TestNCCLIsAborted(t *testing.T) {
	broken := errors.New("network error")
	for name, c := range map[string]struct {
		// The call fails, or else what Ready says once it has been made.
		fails, later     error
		ready, unlimited bool
		want             error
	}{
		"when a call fails":                  {fails: broken, unlimited: true, want: broken},
		"when queued work fails":             {later: broken, ready: true, unlimited: true, want: broken},
		"at the deadline":                    {ready: true, want: context.DeadlineExceeded},
		"at the deadline, while it connects": {want: context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			m, deadline := newMocks(t, 1), new(expiring)
			m.nccl.Collective(anything, anything).DoAndReturn(func(accel.Call, accel.Stream) error {
				var asked bool
				m.busy.Store(true)
				m.ready = func() (bool, error) {
					if deadline.expired.Store(!c.unlimited); asked && c.later != nil {
						return false, c.later
					}
					asked = true
					return c.ready, nil
				}
				return c.fails
			})
			requireAll(t, 1, func(ctx context.Context, world *runtime.Comm) error {
				deadline.Context = ctx
				err := onZeros[float32](1, collective.Sum, []Option{Force(NCCL)})(deadline, world)
				require.ErrorIs(t, collective.Barrier(ctx, world), c.want)
				return err
			}, c.want)
			require.EqualValues(t, 1, m.aborts.Load())
		})
	}
}

func TestDownloadReportsAFailureOfSet(t *testing.T) {
	broken := errors.New("launch failure")
	newMocks(t, 1).cuda.Upload(anything, anything, anything).Return(broken)
	ranktest.Run(t, 1, func(ctx context.Context, world *runtime.Comm) error {
		d, err := Open(ctx, world)
		require.NoError(t, err)
		b, err := Alloc[int](d, 2)
		require.NoError(t, err)
		b.Split(1, 2).Set(0, 7)
		require.ErrorIs(t, b.Download(make([]int, 2)), broken)
		return d.Close()
	})
}

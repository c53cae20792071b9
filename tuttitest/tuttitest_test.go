package tuttitest_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
	"github.com/tutti/tutti/tuttitest"
)

func TestSum(t *testing.T) {
	tuttitest.Run(t, func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
		x := []int{1}
		require.NoError(t, collective.Allreduce(ctx, world, x, x, collective.Sum))
		require.Equal(t, world.Size(), x[0])
		return nil
	})
}

func TestEachNumberOfRanksIsASubtestOnItsHosts(t *testing.T) {
	hosts := map[string][]int{}
	note := func(_ context.Context, t testing.TB, world *runtime.Comm) error {
		if world.Rank() == 0 {
			hosts[t.Name()] = world.Hosts()
		}
		return nil
	}
	tuttitest.Run(t, note, tuttitest.Ranks(2, 7), tuttitest.Hosts(3))
	tuttitest.Run(t, note, tuttitest.Ranks(3), tuttitest.Delays(2), tuttitest.With(runtime.Ranks(9)))
	require.Equal(t, map[string][]int{
		t.Name() + "/ranks=2":        {0, 1},
		t.Name() + "/ranks=7":        {0, 0, 0, 1, 1, 2, 2},
		t.Name() + "/ranks=3/seed=1": {0, 0, 0},
		t.Name() + "/ranks=3/seed=2": {0, 0, 0},
	}, hosts)
}

func TestARunWithinARankIsOnNoPretendHosts(t *testing.T) {
	tuttitest.Run(t, func(ctx context.Context, t testing.TB, _ *runtime.Comm) error {
		return runtime.Run(ctx, func(_ context.Context, inner *runtime.Comm) error {
			require.Equal(t, []int{0, 0, 0}, inner.Hosts())
			return nil
		}, runtime.Ranks(3))
	}, tuttitest.Ranks(2), tuttitest.Hosts(2))
}

// overtaken is the bug of a rank 0 that takes results from AnySource and trusts their order.
// Rank 2 begins a millisecond after rank 1 has sent. It reports whether rank 2 came first.
func overtaken(ctx context.Context, world *runtime.Comm) (bool, error) {
	const begin, result = 0, 1
	var none []byte
	if world.Rank() == 0 {
		err := runtime.Send(ctx, world, 1, begin, none)
		first, err1 := runtime.Recv(ctx, world, runtime.AnySource, result, none)
		_, err2 := runtime.Recv(ctx, world, runtime.AnySource, result, none)
		return first.Source == 2, errors.Join(err, err1, err2)
	}
	_, err := runtime.Recv(ctx, world, world.Rank()-1, begin, none)
	err = errors.Join(err, runtime.Send(ctx, world, 0, result, none))
	if world.Rank() == 1 {
		time.Sleep(time.Millisecond)
		err = errors.Join(err, runtime.Send(ctx, world, 2, begin, none))
	}
	return false, err
}

func TestDelaysExposeABugThatAPlainRunHides(t *testing.T) {
	var exposed atomic.Bool
	main := func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
		if exposed.Load() { // by an earlier Run, since every rank has a part in it
			t.SkipNow()
		}
		early, err := overtaken(ctx, world)
		if early {
			exposed.Store(true)
		}
		return err
	}
	synctest.Test(t, func(t *testing.T) { // where no busy machine delays a rank
		for range 50 {
			ranktest.Run(t, 3, func(ctx context.Context, world *runtime.Comm) error { return main(ctx, t, world) })
		}
	})
	require.False(t, exposed.Load())
	for _, hosts := range []int{1, 3} {
		tuttitest.Run(t, main, tuttitest.Ranks(3), tuttitest.Hosts(hosts), tuttitest.Delays(120))
		require.True(t, exposed.Swap(false), "on %d hosts", hosts)
	}
}

type log struct{ from [][]int }

type entry struct{ Rank, Number int }

func (l *log) Append(_ context.Context, e entry) error {
	l.from[e.Rank] = append(l.from[e.Rank], e.Number)
	return nil
}

func TestDelaysKeepWhatTheLibraryGuarantees(t *testing.T) {
	for _, hosts := range []int{1, 2} {
		tuttitest.Run(t, func(ctx context.Context, t testing.TB, world *runtime.Comm) error {
			size, want := world.Size(), []int{0, 1, 2, 3, 4, 5}
			for _, number := range want {
				runtime.StartSend(ctx, world, (world.Rank()+1)%size, 0, []int{number})
			}
			for _, number := range want {
				got := []int{-1}
				_, err := runtime.Recv(ctx, world, runtime.AnySource, 0, got)
				require.NoError(t, err)
				require.Equal(t, number, got[0])
			}
			for _, n := range []int{1, 1, 1000, 1000, 50_000} {
				shared, err := runtime.Alloc[int](world, n)
				require.NoError(t, err)
				for _, x := range [][]int{make([]int, n), shared} {
					x[n-1] = 1
					require.NoError(t, collective.Allreduce(ctx, world, x, x, collective.Sum))
					require.Equal(t, size, x[n-1])
				}
			}
			logs, err := objgroup.New(ctx, world, "log", &log{from: make([][]int, size)})
			require.NoError(t, err)
			require.NoError(t, world.Epoch(ctx, func(ctx context.Context) error {
				for _, number := range want {
					require.NoError(t, objgroup.Broadcast(ctx, logs, (*log).Append, entry{world.Rank(), number}))
				}
				return nil
			}))
			require.Equal(t, slices.Repeat([][]int{want}, size), logs.Local().from)
			return nil
		}, tuttitest.Ranks(2, 5), tuttitest.Hosts(hosts), tuttitest.Delays(ranktest.Scale(10, 1)))
	}
}

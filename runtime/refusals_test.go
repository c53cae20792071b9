package runtime_test

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func TestCallsThatAllRanksRefuseHaveNoLastingEffect(t *testing.T) {
	calls := ranktest.Size(100_000, 10_000, 2000)
	ranktest.Placements(t, 3, func(t *testing.T, run func(ranktest.Main)) {
		var before, after int
		meeting := ranktest.NewMeeting(3)
		run(func(ctx context.Context, c *runtime.Comm) error {
			refuse := func() { require.ErrorIs(t, collective.Broadcast(ctx, c, []int{1}, 3), runtime.ErrArgument) }
			for range calls {
				refuse()
			}
			require.Equal(t, 3, sumOf(t, ctx, c, 1))
			require.NoError(t, meeting.Join(ctx, func() { before = ranktest.LiveBytes() }))
			for i := range calls {
				refuse()
				require.Equal(t, 3*i, sumOf(t, ctx, c, i))
			}
			return meeting.Join(ctx, func() { after = ranktest.LiveBytes() })
		})
		require.Less(t, after-before, mib)
	})
}

func errorOf[T any](_ T, err error) error { return err }

func errorOfUneven(_, _ []int, err error) error { return err }

func ints(n int) []int { return make([]int, n) }

func container(n int) datahandler.Handler[int] { return datahandler.Slice[int](ints(n)) }

// collectiveCalls succeed on two ranks.
var collectiveCalls = map[string]ranktest.Main{
	"Barrier": barrier,
	"Allreduce": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Allreduce(ctx, c, ints(1), ints(1), collective.Sum)
	},
	"AllreduceData": func(ctx context.Context, c *runtime.Comm) error {
		return collective.AllreduceData(ctx, c, container(1), container(1), collective.Sum)
	},
	"Reduce": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Reduce(ctx, c, ints(1), ints(1), collective.Sum, 0)
	},
	"ReduceData": func(ctx context.Context, c *runtime.Comm) error {
		return collective.ReduceData(ctx, c, container(1), container(1), collective.Sum, 0)
	},
	"ReduceScatter": func(ctx context.Context, c *runtime.Comm) error {
		return collective.ReduceScatter(ctx, c, ints(1), ints(2), collective.Sum)
	},
	"ReduceScatterData": func(ctx context.Context, c *runtime.Comm) error {
		return collective.ReduceScatterData(ctx, c, container(1), container(2), collective.Sum)
	},
	"Scan": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Scan(ctx, c, ints(1), ints(1), collective.Sum)
	},
	"ExclusiveScan": func(ctx context.Context, c *runtime.Comm) error {
		return collective.ExclusiveScan(ctx, c, ints(1), ints(1), collective.Sum)
	},
	"Broadcast": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Broadcast(ctx, c, ints(1), 0)
	},
	"BroadcastData": func(ctx context.Context, c *runtime.Comm) error {
		return collective.BroadcastData(ctx, c, container(1), 0)
	},
	"Allgather": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Allgather(ctx, c, ints(2), ints(1))
	},
	"AllgatherData": func(ctx context.Context, c *runtime.Comm) error {
		return collective.AllgatherData(ctx, c, container(2), container(1))
	},
	"Gather": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Gather(ctx, c, ints(2), ints(1), 0)
	},
	"Scatter": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Scatter(ctx, c, ints(1), ints(2), 0)
	},
	"Alltoall": func(ctx context.Context, c *runtime.Comm) error {
		return collective.Alltoall(ctx, c, ints(2), ints(2))
	},
	"AlltoallData": func(ctx context.Context, c *runtime.Comm) error {
		return collective.AlltoallData(ctx, c, container(2), container(2))
	},
	"AllgatherV": func(ctx context.Context, c *runtime.Comm) error {
		return errorOfUneven(collective.AllgatherV(ctx, c, nil, ints(1)))
	},
	"GatherV": func(ctx context.Context, c *runtime.Comm) error {
		return errorOfUneven(collective.GatherV(ctx, c, nil, ints(1), 0))
	},
	"ScatterV": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(collective.ScatterV(ctx, c, nil, ints(2), []int{1, 1}, 0))
	},
	"AlltoallV": func(ctx context.Context, c *runtime.Comm) error {
		return errorOfUneven(collective.AlltoallV(ctx, c, nil, ints(2), []int{1, 1}))
	},
	"Split": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(c.Split(ctx, 0, 0))
	},
	"SplitByHost": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(c.SplitByHost(ctx))
	},
	"Go": func(ctx context.Context, c *runtime.Comm) error {
		return c.Go(ctx, barrier).Wait()
	},
	"Epoch": func(ctx context.Context, c *runtime.Comm) error {
		return c.Epoch(ctx, doNothing)
	},
	"objgroup.New": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(objgroup.New(ctx, c, "sink", new(sink)))
	},
}

// localCalls are the other calls that take a context and a communicator.
var localCalls = map[string]ranktest.Main{
	"Send": func(ctx context.Context, c *runtime.Comm) error {
		return runtime.Send(ctx, c, 0, 0, ints(1))
	},
	"SendData": func(ctx context.Context, c *runtime.Comm) error {
		return runtime.SendData(ctx, c, 0, 0, container(1))
	},
	"Recv": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(runtime.Recv(ctx, c, 0, 0, ints(1)))
	},
	"RecvData": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(runtime.RecvData(ctx, c, 0, 0, container(1)))
	},
	"SendRecv": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(runtime.SendRecv(ctx, c, 0, 0, ints(1), 0, 0, ints(1)))
	},
	"Probe": func(ctx context.Context, c *runtime.Comm) error {
		return errorOf(runtime.Probe[int](ctx, c, 0, 0))
	},
	"StartSend": func(ctx context.Context, c *runtime.Comm) error {
		return runtime.StartSend(ctx, c, 0, 0, ints(1)).Wait()
	},
	"StartRecv": func(ctx context.Context, c *runtime.Comm) error {
		return runtime.StartRecv(ctx, c, 0, 0, ints(1)).Wait()
	},
	"LocalEpoch": func(ctx context.Context, c *runtime.Comm) error {
		return c.LocalEpoch(ctx, doNothing)
	},
	"Until": func(ctx context.Context, c *runtime.Comm) error {
		return c.Until(ctx, func() bool { return true })
	},
}

type sink struct{}

func (*sink) Slice(context.Context, []int) error { return nil }

func (*sink) Data(context.Context, datahandler.Slice[int]) error { return nil }

var noContext context.Context

func requireNilContext(t *testing.T, err error) {
	t.Helper()
	ranktest.RequireError(t, err, runtime.ErrArgument, "the context is nil")
}

func TestANilContextIsAnError(t *testing.T) {
	t.Run("Run", func(t *testing.T) { requireNilContext(t, runtime.Run(noContext, barrier)) })
	for name, call := range collectiveCalls {
		t.Run(name, func(t *testing.T) {
			ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
				run(func(ctx context.Context, c *runtime.Comm) error {
					for range 3 { // a call that repeats an earlier one takes a path of its own
						requireNilContext(t, call(noContext, c))
						require.NoError(t, call(ctx, c))
						require.NoError(t, call(ctx, c))
					}
					return nil
				})
			})
		})
	}
	for name, call := range localCalls {
		t.Run(name, func(t *testing.T) {
			ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				requireNilContext(t, call(noContext, c))
				return barrier(ctx, c)
			})
		})
	}
}

func TestANilContextIsAnErrorInAnObjectGroup(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, err := objgroup.New(ctx, c, "sink", new(sink))
		require.NoError(t, err)
		x := ints(1)
		requireNilContext(t, objgroup.Send(noContext, p, 0, (*sink).Slice, x))
		requireNilContext(t, objgroup.Multicast(noContext, p, []int{0, 1}, (*sink).Slice, x))
		requireNilContext(t, objgroup.Broadcast(noContext, p, (*sink).Slice, x))
		requireNilContext(t, objgroup.Allreduce(noContext, p, (*sink).Slice, x, x, collective.Sum))
		requireNilContext(t, objgroup.Reduce(noContext, p, (*sink).Slice, x, x, collective.Sum, 0))
		requireNilContext(t, objgroup.AllreduceData[sink, int](noContext, p, (*sink).Data, x, x, collective.Sum))
		requireNilContext(t, objgroup.ReduceData[sink, int](noContext, p, (*sink).Data, x, x, collective.Sum, 0))
		requireNilContext(t, p.Destroy(noContext))
		return p.Destroy(ctx)
	})
}

func TestANilContextOnOneRankReachesTheOthers(t *testing.T) {
	allreduce := collectiveCalls["Allreduce"]
	errs, _ := ranktest.Errors(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		require.NoError(t, allreduce(ctx, c))
		require.NoError(t, allreduce(ctx, c))
		if c.Rank() == 1 {
			return allreduce(noContext, c)
		}
		return allreduce(ctx, c)
	})
	for _, err := range errs {
		ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{1}, "the context is nil")
	}
}

func TestANilCommunicatorIsAnError(t *testing.T) {
	calls := map[string]ranktest.Main{
		"Alloc": func(_ context.Context, c *runtime.Comm) error { return errorOf(runtime.Alloc[int](c, mib)) },
	}
	maps.Copy(calls, collectiveCalls)
	maps.Copy(calls, localCalls)
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			var err error
			require.NotPanics(t, func() { err = call(t.Context(), nil) })
			ranktest.RequireError(t, err, runtime.ErrArgument, "the communicator is nil")
		})
	}
	require.NotPanics(t, func() {
		var none *runtime.Comm
		require.Equal(t, -1, none.Rank())
		require.Zero(t, none.Size())
		require.NoError(t, none.Close())
	})
}

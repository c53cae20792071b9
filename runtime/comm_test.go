package runtime_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestRanksAndRootsCountWithinASubgroup(t *testing.T) {
	members := []int{5, 1, 3}
	ranktest.Run(t, 6, func(ctx context.Context, world *runtime.Comm) error {
		position := slices.Index(members, world.Rank())
		c, err := world.Split(ctx, min(position, 0), position)
		require.NoError(t, err)
		if position < 0 {
			require.Nil(t, c)
			return c.Close()
		}
		require.Equal(t, []int{position, 3}, []int{c.Rank(), c.Size()})
		own, all := []int{world.Rank()}, make([]int, 3)
		require.NoError(t, collective.Allgather(ctx, c, all, own))
		require.Equal(t, members, all)
		require.NoError(t, collective.Broadcast(ctx, c, own, 0))
		require.Equal(t, []int{5}, own)

		err = collective.Broadcast(ctx, c, own, 3)
		ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{world.Rank()}, "root 3 is out of range for 3 ranks")
		return c.Close()
	})
}

func TestRanksLeftOutOfOneSplitJoinTheNext(t *testing.T) {
	ranktest.Run(t, 4, func(ctx context.Context, world *runtime.Comm) error {
		_, err := world.Split(ctx, world.Rank()-2, 0)
		require.NoError(t, err)
		host, err := world.SplitByHost(ctx)
		require.NoError(t, err)
		require.Equal(t, []int{0, 0, 0, 0}, host.Hosts())
		require.Equal(t, 6, sumOf(t, ctx, host, world.Rank()))
		return nil
	})
}

func TestSplitsNestAndOutliveTheirParent(t *testing.T) {
	ranktest.Run(t, 8, func(ctx context.Context, world *runtime.Comm) error {
		c := world
		for size := 4; size >= 1; size /= 2 {
			half, err := c.Split(ctx, c.Rank()/size, 0)
			require.NoError(t, err)
			require.NoError(t, c.Close())
			c = half
			first := world.Rank() / size * size
			require.Equal(t, world.Rank()-first, c.Rank(), "equal keys keep the order")
			require.Equal(t, size*first+size*(size-1)/2, sumOf(t, ctx, c, world.Rank()))
		}
		return nil
	})
}

func TestAClosedCommunicatorRefusesEveryCall(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		c, err := world.Split(ctx, 0, 0)
		require.NoError(t, err)
		pending := runtime.StartRecv(ctx, c, c.Rank(), 0, []int{0})
		require.NoError(t, c.Close())
		require.NoError(t, c.Close())
		ranktest.RequireError(t, pending.Wait(), runtime.ErrClosed, "world.Split(0)")
		for name, call := range waitingCalls {
			ranktest.RequireBlame(t, call(ctx, c, 0), runtime.ErrClosed, []int{world.Rank()}, name, "world.Split(0)")
		}
		return collective.Barrier(ctx, world)
	})
}

func TestBackgroundCollectivesMatchByTheOrderOfGo(t *testing.T) {
	const ranks, copies = 3, 12
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		// Each function waits for its turn, and odd ranks give all turns backwards.
		var turns []chan struct{}
		var requests []*runtime.Request
		vectors := make([][]int32, copies)
		for i := range copies {
			turn := make(chan struct{})
			vectors[i], turns = ramp(i, 1+i*7000), append(turns, turn)
			requests = append(requests, world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
				<-turn
				return collective.Allreduce(ctx, c, vectors[i], vectors[i], collective.Sum)
			}))
		}
		if world.Rank()%2 == 1 {
			slices.Reverse(turns)
		}
		for i, turn := range turns {
			close(turn)
			require.Equal(t, ranks*i, sumOf(t, ctx, world, i))
		}
		for i, r := range requests {
			<-r.Done()
			require.NoError(t, r.Wait())
			require.True(t, slices.EqualFunc(ramp(i, 1+i*7000), vectors[i], func(x, sum int32) bool { return ranks*x == sum }))
		}
		return nil
	})
}

func TestGoStartsAloneAndAdvancesWhileItsRankComputes(t *testing.T) {
	started, finished := make(chan struct{}), make(chan struct{})
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		x := ramp(0, 1_000_000)
		reduce := func(ctx context.Context, c *runtime.Comm) error {
			return collective.Allreduce(ctx, c, x, x, collective.Sum)
		}
		if world.Rank() == 1 {
			defer close(finished)
			<-started
			return world.Go(ctx, reduce).Wait()
		}
		r := world.Go(ctx, reduce)
		close(started)
		<-finished
		return r.Wait()
	})
}

func TestGoNestsAndSplits(t *testing.T) {
	ranktest.Run(t, 4, func(ctx context.Context, world *runtime.Comm) error {
		return world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			pair, err := c.Split(ctx, c.Rank()/2, 0)
			require.NoError(t, err)
			inner := pair.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
				require.Equal(t, world.Rank()/2*4+1, sumOf(t, ctx, c, world.Rank()))
				return nil
			})
			require.Equal(t, 6, sumOf(t, ctx, c, world.Rank()))
			return inner.Wait()
		}).Wait()
	})
}

func TestRunWaitsForRequestsAndReturnsTheirUncollectedErrors(t *testing.T) {
	sums := make([]int, 3)
	ranktest.Run(t, 3, func(ctx context.Context, world *runtime.Comm) error {
		world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			sum := sumOf(t, ctx, c, c.Rank())
			time.Sleep(time.Duration(c.Rank()) * 30 * time.Millisecond) // rank 0 waits for the end of Run
			sums[c.Rank()] = sum
			return nil
		})
		return nil
	})
	require.Equal(t, []int{3, 3, 3}, sums)

	fail := func(context.Context, *runtime.Comm) error { return errPlanted }
	require.ErrorIs(t, ranktest.Try(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		world.Go(ctx, fail)
		return nil
	}), errPlanted)
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		require.ErrorIs(t, world.Go(ctx, fail).Wait(), errPlanted)
		return collective.Barrier(ctx, world)
	})
}

func TestABackgroundFunctionThatStopsEarlyFailsThoseThatWaitForIt(t *testing.T) {
	for says, outcome := range map[string]error{"returned from its background function": nil, "planted failure": errPlanted} {
		ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
			err := world.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
				if c.Rank() == 1 {
					return outcome
				}
				_, err := runtime.Recv(ctx, c, 1, 0, []int{0})
				return err
			}).Wait()
			if world.Rank() == 0 {
				ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{1}, says)
			}
			return collective.Barrier(ctx, world)
		})
	}
}

func TestTrafficCountsWhatTheProgramSends(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		x := ramp(0, 100)
		require.NoError(t, collective.Allreduce(ctx, c, x, x, collective.Sum, collective.Using(collective.Rabenseifner)))
		_, err := runtime.SendRecv(ctx, c, 1-c.Rank(), 0, x[:10], 1-c.Rank(), 0, x[10:])
		require.Equal(t, runtime.Traffic{Messages: 3, Bytes: 440}, c.Traffic())
		return err
	})
}

// waitingCalls holds a call of each kind that waits for the given rank, by the
// name that its errors give, if that is always the same.
var waitingCalls = map[string]func(ctx context.Context, c *runtime.Comm, rank int) error{
	"Allreduce": func(ctx context.Context, c *runtime.Comm, _ int) error {
		return collective.Allreduce(ctx, c, []int{0}, []int{1}, collective.Sum)
	},
	"Barrier": func(ctx context.Context, c *runtime.Comm, _ int) error { return collective.Barrier(ctx, c) },
	"Broadcast": func(ctx context.Context, c *runtime.Comm, rank int) error {
		return collective.Broadcast(ctx, c, []int{0}, rank)
	},
	"Allgather": func(ctx context.Context, c *runtime.Comm, _ int) error {
		return collective.Allgather(ctx, c, make([]int32, 50_000*c.Size()), make([]int32, 50_000))
	},
	"AllgatherV": func(ctx context.Context, c *runtime.Comm, _ int) error {
		_, _, err := collective.AllgatherV(ctx, c, nil, []int{1})
		return err
	},
	"Alltoall": func(ctx context.Context, c *runtime.Comm, _ int) error {
		return collective.Alltoall(ctx, c, make([]int, c.Size()), make([]int, c.Size()))
	},
	"Split": func(ctx context.Context, c *runtime.Comm, _ int) error {
		_, err := c.Split(ctx, 0, 0)
		return err
	},
	"Epoch": func(ctx context.Context, c *runtime.Comm, _ int) error {
		return c.Epoch(ctx, func(context.Context) error { return nil })
	},
	"Recv": func(ctx context.Context, c *runtime.Comm, rank int) error {
		_, err := runtime.Recv(ctx, c, rank, 0, []int{0})
		return err
	},
	"Probe": func(ctx context.Context, c *runtime.Comm, rank int) error {
		_, err := runtime.Probe[int](ctx, c, rank, 0)
		return err
	},
	"StartRecv": func(ctx context.Context, c *runtime.Comm, rank int) error {
		return runtime.StartRecv(ctx, c, rank, 0, []int{0}).Wait()
	},
	"": func(ctx context.Context, c *runtime.Comm, _ int) error {
		return c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error { return collective.Barrier(ctx, c) }).Wait()
	},
}

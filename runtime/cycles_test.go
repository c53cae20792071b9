package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// A volley is more than a rank takes in unless waits form a cycle.
type volley struct{ messages, size int }

func (v volley) send(ctx context.Context, c *runtime.Comm, to int) (err error) {
	message := make([]int32, v.size/4)
	for i := 0; i < v.messages && err == nil; i++ {
		err = runtime.Send(ctx, c, to, 0, stamp(message, i+1))
	}
	return err
}

func (v volley) receive(ctx context.Context, c *runtime.Comm, from int) (err error) {
	message := make([]int32, v.size/4)
	for i := 0; i < v.messages && err == nil; i++ {
		err = recvStamped(ctx, c, from, 0, message, i+1)
	}
	return err
}

func eachVolley(t *testing.T, ranks int, main func(ctx context.Context, c *runtime.Comm, v volley) error) {
	total := ranktest.Scale(40*mib, 16*mib)
	for _, size := range []int{kib, 2 * mib, total} {
		t.Run(fmt.Sprintf("%d KiB", size/kib), func(t *testing.T) {
			ranktest.Placements(t, ranks, func(_ *testing.T, run func(ranktest.Main)) {
				run(func(ctx context.Context, c *runtime.Comm) error { return main(ctx, c, volley{total / size, size}) })
			})
		})
	}
}

func TestARingOfBlockingSendsCompletes(t *testing.T) {
	t.Parallel()
	for _, ranks := range ranktest.Scale([]int{2, 4}, []int{3}) {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
			eachVolley(t, ranks, func(ctx context.Context, c *runtime.Comm, v volley) error {
				return errors.Join(v.send(ctx, c, (c.Rank()+1)%ranks), v.receive(ctx, c, (c.Rank()+ranks-1)%ranks))
			})
		})
	}
}

func TestSendsCompleteWhileTheirReceiverWaitsForWhatFollowsThem(t *testing.T) {
	t.Parallel()
	// relay has rank 1 wait for rank 0 by way of rank 2.
	relay := func(source int) ranktest.Main {
		return func(ctx context.Context, c *runtime.Comm) (err error) {
			switch c.Rank() {
			case 0:
				return runtime.Send(ctx, c, 2, 1, []int32{1})
			case 2:
				return errors.Join(recvStamped(ctx, c, 0, 1, []int32{0}, 1), runtime.Send(ctx, c, 1, 1, []int32{1}))
			}
			return recvStamped(ctx, c, source, 1, []int32{0}, 1)
		}
	}
	for name, meet := range map[string]ranktest.Main{
		"Barrier":      barrier,
		"Wait":         func(ctx context.Context, c *runtime.Comm) error { return c.Go(ctx, barrier).Wait() },
		"Epoch":        func(ctx context.Context, c *runtime.Comm) error { return c.Epoch(ctx, doNothing) },
		"a third rank": relay(2),
		"AnySource":    relay(runtime.AnySource),
	} {
		t.Run(name, func(t *testing.T) {
			eachVolley(t, 3, func(ctx context.Context, c *runtime.Comm, v volley) error {
				switch c.Rank() {
				case 0:
					return errors.Join(v.send(ctx, c, 1), meet(ctx, c))
				case 1:
					return errors.Join(meet(ctx, c), v.receive(ctx, c, 0))
				}
				return meet(ctx, c)
			})
		})
	}
}

func doNothing(context.Context) error { return nil }

func TestLongExchangesInPlaceComplete(t *testing.T) {
	block := ranktest.Scale(12*mib, 9*mib) / 4
	for _, ranks := range []int{2, 3} {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
			ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
				run(func(ctx context.Context, c *runtime.Comm) error {
					x := make([]int32, ranks*block)
					for peer := range ranks {
						stamp(x[peer*block:][:block], 10*c.Rank()+peer)
					}
					require.NoError(t, collective.Alltoall(ctx, c, x, x))
					for peer := range ranks {
						require.NoError(t, checkStamp(x[peer*block:][:block], 10*peer+c.Rank()))
					}
					for _, a := range []collective.Algorithm{collective.RecursiveDoubling, collective.Ring} {
						require.NoError(t, collective.Allreduce(ctx, c, stamp(x, c.Rank()+1), x, collective.Sum, collective.Using(a)))
						require.NoError(t, checkStamp(x, ranks*(ranks+1)/2))
					}
					return nil
				})
			})
		})
	}
}

package inquiry_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/census"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// The ranks run on synctest's clock, so their waits take no time.

func TestAWaitForARankThatHasLeftFails(t *testing.T) {
	type step = func(context.Context, *runtime.Comm) error
	for says, test := range map[string]func(ctx context.Context, c *runtime.Comm, wait step) error{
		"rank 1 returned while": func(ctx context.Context, c *runtime.Comm, wait step) error { return wait(ctx, c) },
		"rank 1 returned from its background function": func(ctx context.Context, c *runtime.Comm, wait step) error {
			return c.Go(ctx, wait).Wait()
		},
		"rank 1 closed the communicator": func(ctx context.Context, c *runtime.Comm, wait step) error {
			sub, err := c.Split(ctx, 0, 0)
			if err != nil {
				return err
			}
			defer sub.Close()
			return wait(ctx, sub)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				return test(ctx, c, func(ctx context.Context, c *runtime.Comm) (err error) {
					if c.Rank() == 0 {
						_, err = runtime.Recv(ctx, c, 1, 0, []int{0})
					}
					return err
				})
			})
			ranktest.RequireBlame(t, errs[0], runtime.ErrPeerFailed, []int{1}, says)
		})
	}
}

func TestRanksThatOnlyWaitFindTheirDisagreement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			return collective.Broadcast(ctx, c, []int{0}, 1-c.Rank())
		})
		for _, err := range errs {
			ranktest.RequireBlame(t, err, runtime.ErrMismatch, []int{0, 1}, "disagree on the root")
		}
	})
}

func TestWarningsBlameTheRankThatIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		ranktest.Run(t, 4, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 2 {
				time.Sleep(2 * time.Second)
			}
			return collective.Allreduce(ctx, c, make([]int, 4), make([]int, 4), collective.Sum, collective.Using(collective.Ring))
		}, runtime.WarnAfter(time.Second), runtime.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		require.Equal(t, 3, strings.Count(log.String(), "still waiting"), "%s", &log)
		require.Equal(t, 3, strings.Count(log.String(), `for="rank 2"`), "%s", &log)
	})
}

func TestACycleOfLongSendsIsBrokenByOneRank(t *testing.T) {
	const ranks, size = 3, 9 << 20 // beyond the reserve
	synctest.Test(t, func(t *testing.T) {
		var holders atomic.Int32
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			buf, previous := bytes.Repeat([]byte{byte(c.Rank())}, size), (c.Rank()+ranks-1)%ranks
			require.NoError(t, runtime.Send(ctx, c, (c.Rank()+1)%ranks, 0, buf))
			if (*engine.Comm)(c).Stats().Held >= size {
				holders.Add(1)
			}
			_, err := runtime.Recv(ctx, c, previous, 0, buf)
			require.Equal(t, size, bytes.Count(buf, []byte{byte(previous)}))
			return err
		})
		require.EqualValues(t, 1, holders.Load())
	})
}

// endedByCensus is a context that ends just after the look that goes with the next census, as if
// its canceller had returned in time to be missed by that.
type endedByCensus struct {
	context.Context
	edition uint64
	looks   atomic.Int32
}

func (c *endedByCensus) Err() error {
	if census.Edition() > c.edition && c.looks.Add(1) > 1 {
		return context.Canceled
	}
	return c.Context.Err()
}

func TestAWaitThatEndsDuringTheCensusIsNoDeadlock(t *testing.T) {
	for cancelled := range 2 {
		synctest.Test(t, func(t *testing.T) {
			edition := census.Edition()
			err := runtime.Run(context.Background(), func(ctx context.Context, c *runtime.Comm) error {
				other := 1 - c.Rank()
				if c.Rank() != cancelled {
					_, err := runtime.Recv(ctx, c, other, 0, []int{0})
					return err
				}
				_, err := runtime.Recv(&endedByCensus{Context: ctx, edition: edition}, c, other, 0, []int{0})
				require.ErrorIs(t, err, runtime.ErrCancelled)
				time.Sleep(time.Second)
				return runtime.Send(ctx, c, other, 0, []int{0})
			}, runtime.Ranks(2))
			require.NoError(t, err)
		})
	}
}

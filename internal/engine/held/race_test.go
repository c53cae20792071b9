//go:build race

package held_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

type summer struct{ sum int }

func (s *summer) Summed(_ context.Context, sum []int) error {
	s.sum = sum[0]
	sum[0]++ // it is the handler's now
	return nil
}

// A call holds x, which begins with 1, and y. It calls meanwhile when all its messages have long
// arrived, and returns once the program has been told. An element of y is then 2.
type call func(ctx context.Context, c *runtime.Comm, x, y []int, meanwhile func()) error

func exchange(end func(*runtime.Request) error) call {
	return func(ctx context.Context, c *runtime.Comm, x, y []int, meanwhile func()) error {
		x[0] = 2
		receive, send := runtime.StartRecv(ctx, c, 1-c.Rank(), 0, y), runtime.StartSend(ctx, c, 1-c.Rank(), 0, x)
		err := collective.Barrier(ctx, c)
		meanwhile()
		return errors.Join(err, end(send), end(receive))
	}
}

func reduction(start func(ctx context.Context, p objgroup.Proxy[summer], x, y []int) error) call {
	return func(ctx context.Context, c *runtime.Comm, x, y []int, meanwhile func()) error {
		summers, err := objgroup.New(ctx, c, "summer", &summer{})
		if err != nil {
			return err
		}
		err = c.Epoch(ctx, func(ctx context.Context) error {
			defer meanwhile()
			return errors.Join(start(ctx, summers, x, y), collective.Barrier(ctx, c))
		})
		y[0] = summers.Local().sum
		return err
	}
}

var calls = map[string]call{
	"Wait": exchange((*runtime.Request).Wait),
	"Done": exchange(func(r *runtime.Request) error { <-r.Done(); return nil }),
	"Test": exchange(func(r *runtime.Request) error {
		for {
			if done, err := r.Test(); done {
				return err
			}
		}
	}),
	"WaitAny": exchange(func(r *runtime.Request) error { _, err := runtime.WaitAny(r); return err }),
	"early Done": func(ctx context.Context, c *runtime.Comm, x, y []int, meanwhile func()) error {
		x[0] = 2
		received := runtime.StartRecv(ctx, c, 1-c.Rank(), 0, y).Done()
		err := collective.Barrier(ctx, c)
		sent := runtime.StartSend(ctx, c, 1-c.Rank(), 0, x)
		err = errors.Join(err, collective.Barrier(ctx, c))
		meanwhile()
		<-received
		return errors.Join(err, sent.Wait())
	},
	"Status": exchange(func(r *runtime.Request) error { r.Status(); return nil }),
	"Allreduce": reduction(func(ctx context.Context, p objgroup.Proxy[summer], x, y []int) error {
		return objgroup.Allreduce(ctx, p, (*summer).Summed, y, x, collective.Sum)
	}),
	"Reduce": reduction(func(ctx context.Context, p objgroup.Proxy[summer], x, y []int) error {
		return objgroup.Reduce(ctx, p, (*summer).Summed, y, x, collective.Sum, 0)
	}),
}

var sink int

// touches are on the last element, and on one rank, so that each is the only race.
var touches = map[string]struct {
	rank   int
	touch  func(x, y []int)
	report string
}{
	"write src": {1, func(x, _ []int) { x[len(x)-1] = 7 }, "libraryHoldsSrc"},
	"read dst":  {0, func(_, y []int) { sink = y[len(y)-1] }, "libraryHoldsDst"},
	"write dst": {0, func(_, y []int) { y[len(y)-1] = 7 }, "libraryHoldsDst"},
}

func TestTouchingAHeldBufferIsReported(t *testing.T) {
	const variable = "PLANTED_TOUCH"
	if name, how, ok := strings.Cut(os.Getenv(variable), ","); ok {
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			x, y := make([]int, 10), make([]int, 10)
			return calls[name](ctx, c, x, y, func() {
				if c.Rank() == touches[how].rank {
					touches[how].touch(x, y)
				}
			})
		})
		return
	}
	for name := range calls {
		for how, touch := range touches {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+name+","+how, "GORACE=atexit_sleep_ms=0")
			output, _ := child.CombinedOutput()
			require.Regexp(t, `(?s)DATA RACE.*`+touch.report, string(output), "%s: %s", name, how)
		}
	}
}

func TestACorrectProgramIsNotReported(t *testing.T) {
	for name, call := range calls {
		for _, n := range []int{1, 200_000} {
			ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
				x, y := make([]int, n), make([]int, n)
				x[0] = 1
				first := 0
				require.NoError(t, call(ctx, c, x, y, func() { first = x[0] }), name)
				require.Positive(t, first, "src may be read")
				if name != "Reduce" || c.Rank() == 0 {
					require.Equal(t, 2, y[0], name)
				}
				clear(x)
				clear(y)
				return nil
			})
		}
	}
}

func TestACancelledReceiveLeavesDst(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		dst := []int{8}
		r := runtime.StartRecv(ctx, c, 0, 0, dst)
		r.Cancel()
		require.ErrorIs(t, r.Wait(), runtime.ErrCancelled)
		require.Equal(t, []int{8}, dst)
		return nil
	})
}

func TestTheEndOfRunReturnsBuffersAndLeavesWhatNoMessageFilled(t *testing.T) {
	src, dst := []int{1}, []int{8, 9}
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		runtime.StartRecv(ctx, c, 0, 0, dst)
		runtime.StartSend(ctx, c, 0, 0, src)
		return nil
	})
	clear(src)
	require.Equal(t, []int{1, 9}, dst)
}

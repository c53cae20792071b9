// Package suite is a user's tests, which the tests two folders up run under a
// launcher. SUITE_FAULT names what goes wrong on rank 1 in TestFault.
package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
	"github.com/tutti/tutti/tuttitest"
)

var (
	errPlanted = errors.New("planted failure")
	rank, size int
)

func sum(ctx context.Context, c *runtime.Comm) error {
	rank, size = c.Rank(), c.Size()
	x := slices.Repeat([]int{rank + 1}, 100_000)
	if err := collective.Allreduce(ctx, c, x, x, collective.Sum); err != nil {
		return err
	}
	if want := size * (size + 1) / 2; slices.Min(x) != want || slices.Max(x) != want {
		return fmt.Errorf("WRONG: the sum is not %d throughout", want)
	}
	return nil
}

func TestFirst(t *testing.T)  { require.NoError(t, runtime.Run(t.Context(), sum)) }
func TestSecond(t *testing.T) { require.NoError(t, runtime.Run(t.Context(), sum)) }

func TestExpectedFailures(t *testing.T) {
	for _, fail := range []func(context.Context, *runtime.Comm) error{
		func(context.Context, *runtime.Comm) error { return errPlanted },
		func(context.Context, *runtime.Comm) error { panic(errPlanted) },
		func(ctx context.Context, c *runtime.Comm) error { // with messages that nobody receives
			for range 20 {
				runtime.StartSend(ctx, c, 0, 0, make([]byte, 1<<20))
			}
			return errPlanted
		},
	} {
		err := runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				return fail(ctx, c)
			}
			return sum(ctx, c)
		})
		require.ErrorContains(t, err, errPlanted.Error())
		require.NoError(t, runtime.Run(t.Context(), sum))
	}
}

// TestGoexit leaves a Run as t.FailNow does.
func TestGoexit(t *testing.T) {
	left := make(chan struct{})
	go func() {
		defer close(left)
		err := runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				goruntime.Goexit()
			}
			return sum(ctx, c)
		})
		assert.ErrorContains(t, err, "Goexit")
	}()
	<-left
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, runtime.Run(ctx, sum), context.Canceled)
}

// TestFailureWhileARankIsAway fills the way to a rank that is not listening.
func TestFailureWhileARankIsAway(t *testing.T) {
	err := runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() != 1 {
			time.Sleep(400 * time.Millisecond)
			return sum(ctx, c)
		}
		for i := range 4000 {
			runtime.StartSend(ctx, c, i%2*(c.Size()-1), 0, make([]byte, 4<<10))
		}
		return errPlanted
	})
	require.ErrorContains(t, err, errPlanted.Error())
}

func TestOneRankSkips(t *testing.T) {
	tuttitest.Run(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		if c.Rank() == 1 && os.Getenv("SUITE_FAULT") == "fatal" {
			t.Fatal("planted assertion")
		} else if c.Rank() == 1 {
			t.Skip()
		}
		require.NoError(t, sum(ctx, c))
		return errPlanted
	})
}

func TestFault(t *testing.T) {
	fault := os.Getenv("SUITE_FAULT")
	if rank == 1 && fault == "skip" {
		t.Skip()
	}
	require.NoError(t, runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
		if rank == 1 && fault == "exit" {
			os.Exit(3)
		}
		return sum(ctx, c)
	}))
	require.False(t, rank == 1 && fault == "assertion", "planted assertion")
	fmt.Printf("ok %d of %d\n", rank, size)
}

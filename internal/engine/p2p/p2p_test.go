package p2p_test

import (
	"cmp"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// long elements are announced, and do not fit a receiver's reserve.
const long = 9 << 20 / 8

func numbers(n, first int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = int64(first + i)
	}
	return s
}

func TestALongMessageKeepsItsPlaceButHoldsNoOtherUp(t *testing.T) {
	for _, hosts := range [][]int{{0, 0}, {0, 1}} {
		ranktest.RunOnHosts(t, hosts, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 0 {
				first := runtime.StartSend(ctx, c, 1, 1, numbers(long, 10))
				return cmp.Or(runtime.Send(ctx, c, 1, 1, numbers(2, 20)), runtime.Send(ctx, c, 1, 2, numbers(3, 30)), first.Wait())
			}
			dst := make([]int64, long)
			for i, want := range [][]int64{numbers(3, 30), numbers(long, 10), numbers(2, 20)} {
				require.Less(t, (*engine.Comm)(c).Stats().Held, 1<<10)
				status, err := runtime.Recv(ctx, c, runtime.AnySource, []int{2, runtime.AnyTag, 1}[i], dst)
				require.NoError(t, err)
				require.True(t, slices.Equal(want, dst[:status.Count]), "receive %d", i)
			}
			require.Zero(t, (*engine.Comm)(c).Stats().Held)
			return nil
		})
	}
}

func TestAMessageOutlastsProbesAndUnfitReceives(t *testing.T) {
	for _, n := range []int{3, long} {
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 1 {
				return runtime.Send(ctx, c, 0, 7, numbers(n, 1))
			}
			status, err := runtime.Probe[int64](ctx, c, runtime.AnySource, runtime.AnyTag)
			require.NoError(t, err)
			require.Equal(t, runtime.Status{Source: 1, Tag: 7, Count: n}, status)
			_, err = runtime.Recv(ctx, c, 1, 7, make([]float64, 1))
			ranktest.RequireError(t, err, runtime.ErrMismatch, "rank 1 sent int64, rank 0 expects float64")
			dst := make([]int64, n)
			_, err = runtime.Recv(ctx, c, 1, 7, dst[1:])
			ranktest.RequireError(t, err, runtime.ErrMismatch, "too small")
			_, err = runtime.Recv(ctx, c, 1, 7, dst)
			require.True(t, slices.Equal(numbers(n, 1), dst))
			return err
		})
	}
}

func TestElementsWithoutBytesAreCounted(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other := 1 - c.Rank()
		status, err := runtime.SendRecv(ctx, c, other, 0, make([]struct{}, 3+c.Rank()), other, 0, make([]struct{}, 9))
		require.Equal(t, 3+other, status.Count)
		return err
	})
}

package runtime_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestANeighbourBelowRankZeroIsNoWildcard(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		x := []int{7}
		if c.Rank() == 1 {
			return runtime.Send(ctx, c, 0, 3, x)
		}
		receives := func(from, tag int) []error {
			_, recv := runtime.Recv(ctx, c, from, tag, x)
			_, data := runtime.RecvData(ctx, c, from, tag, datahandler.Slice[int](x))
			_, probe := runtime.Probe[int](ctx, c, from, tag)
			_, both := runtime.SendRecv(ctx, c, 1, 0, []int{0}, from, tag, x)
			return []error{recv, data, probe, both, runtime.StartRecv(ctx, c, from, tag, x).Wait()}
		}
		for _, below := range []int{-1, -2, -3, -4096} {
			for _, err := range receives(below, 3) {
				ranktest.RequireError(t, err, runtime.ErrArgument, fmt.Sprintf("source %d is out of range", below))
			}
			for _, err := range receives(1, below) {
				ranktest.RequireError(t, err, runtime.ErrArgument, fmt.Sprintf("tag %d is negative", below))
			}
		}
		got, status := recvOne(t, ctx, c, runtime.AnySource, runtime.AnyTag)
		require.Equal(t, 7, got)
		require.Equal(t, runtime.Status{Source: 1, Tag: 3, Count: 1}, status)
		return nil
	})
}

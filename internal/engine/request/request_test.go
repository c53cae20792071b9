package request_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/request"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestAFailedRequestHasEnded(t *testing.T) {
	r := request.Failed(io.EOF)
	<-r.Done()
	require.ErrorIs(t, r.Wait(), io.EOF)
	require.Zero(t, r.Status())
}

func TestATransferAdvancesWhileItsRankIsOutsideTheLibrary(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other, dst := 1-c.Rank(), make([]byte, 2<<20)
		receive := runtime.StartRecv(ctx, c, other, 5, dst)
		send := runtime.StartSend(ctx, c, other, 5, bytes.Repeat([]byte{byte(1 + c.Rank())}, len(dst)))
		<-receive.Done()
		<-send.Done()
		require.Equal(t, len(dst), bytes.Count(dst, []byte{byte(1 + other)}))
		require.Equal(t, runtime.Status{Source: other, Tag: 5, Count: len(dst)}, receive.Status())
		require.Zero(t, (*engine.Comm)(c).Stats().Requests)
		return nil
	})
}

func TestACancelledRequestIsKeptUntilItsErrorIsCollected(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		r := runtime.StartRecv(ctx, c, 0, 0, []int{0})
		cancel()
		<-r.Done()
		require.Equal(t, 1, (*engine.Comm)(c).Stats().Requests)
		require.ErrorIs(t, r.Wait(), runtime.ErrCancelled)
		require.Zero(t, (*engine.Comm)(c).Stats().Requests)
		return nil
	})
}

func TestRunReturnsAnErrorThatNobodyCollected(t *testing.T) {
	require.ErrorIs(t, ranktest.Try(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		c.Go(ctx, func(context.Context, *runtime.Comm) error { return io.EOF })
		return nil
	}), io.EOF)
}

func TestABackgroundErrorFailsOnlyItsOwnCommunicator(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		require.ErrorIs(t, c.Go(ctx, func(ctx context.Context, own *runtime.Comm) error {
			if own.Rank() == 1 {
				return io.EOF
			}
			return collective.Barrier(ctx, own)
		}).Wait(), io.EOF)
		return collective.Barrier(ctx, c)
	})
}

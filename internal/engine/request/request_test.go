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

func TestAContextEndsItsOwnTransfersAndNoOthers(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		doomed, cancel := context.WithCancel(ctx)
		var requests []*runtime.Request
		for tag, ctx := range []context.Context{doomed, doomed, ctx, doomed, ctx} {
			requests = append(requests, runtime.StartRecv(ctx, c, 0, tag, []int{0}))
		}
		cancel()
		for _, tag := range []int{0, 1, 3} {
			<-requests[tag].Done()
			require.ErrorIs(t, requests[tag].Wait(), runtime.ErrCancelled)
		}
		for _, tag := range []int{2, 4} {
			require.NoError(t, runtime.Send(ctx, c, 0, tag, []int{tag}))
			require.NoError(t, requests[tag].Wait())
		}
		return nil
	})
}

func TestARequestKeepsItsStatusWhileLaterOnesRun(t *testing.T) {
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		var requests []*runtime.Request
		for tag := range 4 {
			requests = append(requests, runtime.StartRecv(ctx, c, 0, runtime.AnyTag, make([]int, 4)))
			require.NoError(t, runtime.WaitAll(runtime.StartSend(ctx, c, 0, tag, make([]int, tag)), requests[tag]))
		}
		pending := runtime.StartRecv(ctx, c, 0, 0, []int{0})
		defer pending.Cancel()
		for tag, r := range requests {
			require.NoError(t, r.Wait())
			require.Equal(t, runtime.Status{Tag: tag, Count: tag}, r.Status())
		}
		return nil
	})
}

package runtime_test

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestMessagesOfEverySizeGoRoundARing(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
			next, previous := (c.Rank()+1)%ranks, (c.Rank()+ranks-1)%ranks
			for tag, n := range []int{0, 1, 8, 9, 1024, 1025, 32768, 32769, 65536, ranktest.Scale(manyFrames, 300_001)} {
				// All send first, so each must take its message while it is blocked.
				require.NoError(t, runtime.Send(ctx, c, next, tag, ramp(c.Rank(), n)))
				dst := slices.Repeat([]int32{-1}, n+1)
				status, err := runtime.Recv(ctx, c, previous, tag, dst)
				require.NoError(t, err)
				require.Equal(t, runtime.Status{Source: previous, Tag: tag, Count: n}, status)
				require.True(t, slices.Equal(append(ramp(previous, n), -1), dst), "%d elements", n)

				_, err = runtime.SendRecv(ctx, c, previous, tag, ramp(c.Rank(), n), next, tag, dst)
				require.NoError(t, err)
				require.True(t, slices.Equal(append(ramp(next, n), -1), dst), "%d elements", n)
			}
			return nil
		})
	}
}

func TestElementsOfSizeZeroAreCounted(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other := 1 - c.Rank()
		for _, n := range []int{3, 300_001} {
			require.NoError(t, runtime.Send(ctx, c, other, 0, make([]struct{}, n)))
			_, err := runtime.Recv(ctx, c, other, 0, make([]struct{}, n-1))
			ranktest.RequireError(t, err, runtime.ErrMismatch, "too small")
			status, err := runtime.Recv(ctx, c, other, 0, make([]struct{}, n+1))
			require.NoError(t, err)
			require.Equal(t, n, status.Count)
		}
		return nil
	})
}

func TestTagsMatchInAnyOrderAndEachInTheOrderSent(t *testing.T) {
	tags := []int{0, 7, 1 << 15, math.MaxInt}
	const each = 300
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			for i := range each * len(tags) {
				require.NoError(t, runtime.Send(ctx, c, 1, tags[i%len(tags)], []int{i}))
			}
			return nil
		}
		for which, tag := range slices.Backward(tags) {
			for i := range each {
				got, status := recvOne(t, ctx, c, 0, tag)
				require.Equal(t, i*len(tags)+which, got)
				require.Equal(t, tag, status.Tag)
			}
		}
		return nil
	})
}

func TestWildcardsAndProbe(t *testing.T) {
	const ranks, each = 5, 40
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		c, err := world.Split(ctx, 0, -world.Rank()) // sources count within c
		require.NoError(t, err)
		if c.Rank() > 0 {
			for tag := range each {
				require.NoError(t, runtime.Send(ctx, c, 0, tag, ramp(c.Rank(), tag*1000)))
			}
			return nil
		}
		nextTag := make([]int, ranks)
		for range (ranks - 1) * each {
			seen, err := runtime.Probe[int32](ctx, c, runtime.AnySource, runtime.AnyTag)
			require.NoError(t, err)
			dst := make([]int32, seen.Count)
			status, err := runtime.Recv(ctx, c, runtime.AnySource, runtime.AnyTag, dst)
			require.NoError(t, err)
			require.Equal(t, seen, status)
			require.Equal(t, nextTag[status.Source], status.Tag)
			require.True(t, slices.Equal(ramp(status.Source, status.Tag*1000), dst))
			nextTag[status.Source]++
		}
		return nil
	})
}

func TestMessagesStayOnTheirCommunicator(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		twin, err := world.Split(ctx, 0, 0)
		require.NoError(t, err)
		peer := 1 - world.Rank()
		require.NoError(t, runtime.Send(ctx, world, peer, 0, []int{1}))
		require.NoError(t, runtime.Send(ctx, twin, peer, 0, []int{2}))
		require.Equal(t, 1, sumOf(t, ctx, world, world.Rank()))
		onTwin, _ := recvOne(t, ctx, twin, runtime.AnySource, runtime.AnyTag)
		onWorld, _ := recvOne(t, ctx, world, runtime.AnySource, runtime.AnyTag)
		require.Equal(t, []int{1, 2}, []int{onWorld, onTwin})
		return nil
	})
}

func TestPointToPointFromSeveralGoroutines(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		next, previous := (c.Rank()+1)%3, (c.Rank()+2)%3
		var workers sync.WaitGroup
		defer workers.Wait()
		for tag, n := range []int{1, 100, 5000, 70_000} {
			workers.Go(func() {
				for i := range 30 {
					assert.NoError(t, runtime.Send(ctx, c, next, tag, ramp(i, n)))
				}
			})
			workers.Go(func() {
				dst := make([]int32, n)
				for i := range 30 {
					_, err := runtime.Recv(ctx, c, previous, tag, dst)
					assert.NoError(t, err)
					assert.True(t, slices.Equal(ramp(i, n), dst))
				}
			})
		}
		for i := range 100 {
			require.Equal(t, 3*i, sumOf(t, ctx, c, i))
		}
		return nil
	})
}

func TestRequestsFitASelect(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() > 0 {
			recvOne(t, ctx, c, 0, 0)
			return runtime.StartSend(ctx, c, 0, 1, ramp(c.Rank(), 100_000)).Wait()
		}
		dst := [][]int32{nil, make([]int32, 100_000), make([]int32, 100_000)}
		requests := []*runtime.Request{nil, runtime.StartRecv(ctx, c, 1, 1, dst[1]), runtime.StartRecv(ctx, c, 2, 1, dst[2])}
		done := []<-chan struct{}{nil, requests[1].Done(), requests[2].Done()}
		for _, invited := range []int{2, 1} {
			require.NoError(t, runtime.Send(ctx, c, invited, 0, []int{0}))
			var rank int
			select {
			case <-done[1]:
				rank = 1
			case <-done[2]:
				rank = 2
			}
			done[rank] = nil
			require.Equal(t, invited, rank)
			require.NoError(t, requests[rank].Wait())
			require.Equal(t, runtime.Status{Source: rank, Tag: 1, Count: 100_000}, requests[rank].Status())
			require.True(t, slices.Equal(ramp(rank, 100_000), dst[rank]))
		}
		return nil
	})
}

func TestStartedTransfersKeepTheirOrder(t *testing.T) {
	const n = 200
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		var requests []*runtime.Request
		dst := make([][]int32, n)
		for i := range dst {
			dst[i] = make([]int32, i%5*10_000+1)
			requests = append(requests, runtime.StartRecv(ctx, c, runtime.AnySource, 0, dst[i]),
				runtime.StartSend(ctx, c, 1-c.Rank(), 0, ramp(i, len(dst[i]))))
		}
		for _, r := range slices.Backward(requests) {
			require.NoError(t, r.Wait())
		}
		for i := range dst {
			require.True(t, slices.Equal(ramp(i, len(dst[i])), dst[i]), "message %d", i)
		}
		return nil
	})
}

func TestAStartedSendAdvancesWhileItsRankIsElsewhere(t *testing.T) {
	received := make(chan struct{})
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 0 {
			r := runtime.StartSend(ctx, c, 1, 0, ramp(0, 1_000_000))
			<-received
			return r.Wait()
		}
		defer close(received)
		_, err := runtime.Recv(ctx, c, 0, 0, make([]int32, 1_000_000))
		return err
	})
}

func TestAnUnfitReceiveIsAnErrorAndLeavesTheMessage(t *testing.T) {
	for _, n := range []int{10, 100_000} {
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			if c.Rank() == 0 {
				return runtime.Send(ctx, c, 1, 4, ramp(1, n))
			}
			dst := make([]int32, n)
			_, err := runtime.Recv(ctx, c, 0, 4, dst[:9])
			ranktest.RequireBlame(t, err, runtime.ErrMismatch, []int{0, 1}, "Recv", "too small", "rank 1 has room for 9")
			_, err = runtime.Recv(ctx, c, 0, 4, make([]float32, n))
			ranktest.RequireBlame(t, err, runtime.ErrMismatch, []int{0, 1}, "rank 0 sent int32", "rank 1 expects float32")
			require.True(t, slices.Equal(make([]int32, n), dst))

			_, err = runtime.Recv(ctx, c, 0, 4, dst)
			require.True(t, slices.Equal(ramp(1, n), dst))
			return err
		})
	}
}

func TestPointToPointRefusesBadArguments(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		x := []int{1, 2}
		second := func(_ runtime.Status, err error) error { return err }
		for says, err := range map[string]error{
			"destination 2 is out of range":         runtime.Send(ctx, c, 2, 0, x),
			"destination AnySource is out of range": runtime.StartSend(ctx, c, runtime.AnySource, 0, x).Wait(),
			"tag AnyTag is negative":                runtime.Send(ctx, c, 0, runtime.AnyTag, x),
			"*int contains pointers":                runtime.Send(ctx, c, 0, 0, []*int{nil}),
			"source 2 is out of range":              second(runtime.Recv(ctx, c, 2, 0, x)),
			"tag -2 is negative":                    second(runtime.Probe[int](ctx, c, 0, -2)),
			"dst and src overlap":                   second(runtime.SendRecv(ctx, c, 0, 0, x, 0, 0, x[1:])),
		} {
			ranktest.RequireBlame(t, err, runtime.ErrArgument, []int{c.Rank()}, says)
		}
		return collective.Barrier(ctx, c)
	})
}

func TestAReceiveCancelledBeforeItMatchedLeavesTheCommunicatorUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
			abandoned := []int{-1}
			if c.Rank() == 0 {
				brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
				defer cancel()
				r := runtime.StartRecv(brief, c, runtime.AnySource, 0, abandoned)
				_, err := runtime.Recv(brief, c, 2, 0, abandoned)
				ranktest.RequireBlame(t, err, runtime.ErrCancelled, []int{2}, "Recv", "rank 2")
				require.ErrorIs(t, err, context.DeadlineExceeded)
				ranktest.RequireBlame(t, r.Wait(), context.DeadlineExceeded, []int{1, 2}, "ranks 1, 2")
			}
			require.NoError(t, collective.Barrier(ctx, c))
			switch c.Rank() {
			case 0:
				got, _ := recvOne(t, ctx, c, 2, 0)
				require.Equal(t, []int{5, -1}, []int{got, abandoned[0]})
			case 2:
				return runtime.Send(ctx, c, 0, 0, []int{5})
			}
			return nil
		})
	})
}

func TestASendCutShortFailsItsReceiveAndNoOther(t *testing.T) {
	gaveUp := make(chan struct{})
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		buffer := ramp(0, manyFrames)
		if c.Rank() == 0 {
			brief, cancel := context.WithCancel(ctx)
			r := runtime.StartSend(brief, c, 1, 0, buffer)
			cancel()
			err := r.Wait()
			close(gaveUp)
			ranktest.RequireBlame(t, err, context.Canceled, []int{1}, "Send", "rank 1")
			clear(buffer) // the race detector sees it if the library still reads
			return runtime.Send(ctx, c, 1, 0, []int{7})
		}
		<-gaveUp
		_, err := runtime.Recv(ctx, c, 0, 0, buffer)
		ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{0}, "rank 0 gave up its send")
		got, _ := recvOne(t, ctx, c, 0, 0)
		require.Equal(t, 7, got)
		return nil
	})
}

func TestAnUnreceivedMessageIsLogged(t *testing.T) {
	var log strings.Builder
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() == 1 {
			return runtime.Send(ctx, c, 0, 7, []int{1})
		}
		return nil
	}, runtime.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	require.Contains(t, log.String(), `"a message was never received" rank=0 comm=world from=1 tag=7`)
}

// A receive that finds its mailbox empty looks at the sender's next frame directly.
func TestAFrameThatIsNotTheMessageStaysForItsReceive(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		other, err := c.Dup(ctx)
		require.NoError(t, err)
		for round := range int32(200) {
			if c.Rank() == 0 {
				decoy, tag := []*runtime.Comm{c, other}[round%2], int(1-round%2)
				require.NoError(t, runtime.Send(ctx, decoy, 1, tag, []int32{-round}))
				require.NoError(t, runtime.Send(ctx, c, 1, 0, []int32{round}))
				continue
			}
			got := make([]int32, 2)
			_, err := runtime.Recv(ctx, c, 0, 0, got[:1])
			require.NoError(t, err)
			_, err = runtime.Recv(ctx, []*runtime.Comm{c, other}[round%2], 0, runtime.AnyTag, got[1:])
			require.NoError(t, err)
			require.Equal(t, []int32{round, -round}, got)
		}
		return nil
	})
}

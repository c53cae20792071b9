package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/internal/trace/tracetest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

func traced(t *testing.T, ranks int, main ranktest.Main) tracetest.Trace {
	path := filepath.Join(t.TempDir(), "trace.json")
	t.Setenv("TUTTI_TRACE", path)
	ranktest.Run(t, ranks, main)
	return tracetest.Read(t, path)
}

func TestTheTraceHasEachRanksCallsHandlersAndWaits(t *testing.T) {
	const name = `a "quoted" <name>`
	trace := traced(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		defer runtime.Span(ctx, name)()
		p, err := objgroup.New(ctx, c, name, new(tally))
		require.NoError(t, err)
		c.Go(ctx, func(ctx context.Context, c *runtime.Comm) error {
			return collective.Barrier(ctx, c, collective.Using(schedule.Tree))
		})
		for range 3 {
			require.NoError(t, collective.Allreduce(ctx, c, make([]int32, 5), make([]int32, 5), collective.Sum, collective.Using(schedule.Ring)))
		}
		brief, cancel := ranktest.WithPatience(ctx, 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, waitingCalls["Recv"](brief, c, c.Rank()), context.DeadlineExceeded)
		return c.Epoch(ctx, func(ctx context.Context) error { return objgroup.Broadcast(ctx, p, (*tally).Count, 1) })
	})
	for rank := range 2 {
		for span, count := range map[string]int{
			name: 1, "Allreduce algorithm=ring bytes=20 detail=world": 3, "Barrier algorithm=tree bytes=0 detail=world.Go#1": 1,
			"Recv detail=world": 1, "Epoch detail=world": 1, "objgroup.Broadcast bytes=8 detail=" + name: 1,
			"tally.Count bytes=8 detail=" + name + " peer=1": 1,
		} {
			require.Equal(t, count, trace.Spans[fmt.Sprint(rank, " ", span)], "%s in %v", span, trace.Spans)
		}
		require.NotZero(t, trace.Spans[fmt.Sprintf("%d wait detail=rank %[1]d", rank)])
	}
}

func TestAnArrowJoinsEachSendToItsReceive(t *testing.T) {
	const long = 2 << 20
	trace := traced(t, 3, func(ctx context.Context, world *runtime.Comm) error {
		c, err := world.Split(ctx, 0, -world.Rank())
		require.NoError(t, err)
		room := make([]byte, long)
		switch c.Rank() {
		case 0:
			first := runtime.StartSend(ctx, c, 2, 1, room)
			err = errors.Join(runtime.Send(ctx, c, 2, 1, room[:3]), runtime.Send(ctx, c, 2, 2, room[:4]), first.Wait())
		case 1:
			_, err = runtime.SendRecv(ctx, c, 1, 3, []byte{1}, runtime.AnySource, runtime.AnyTag, room)
		case 2:
			unwanted := runtime.StartRecv(ctx, c, 1, 1, make([]byte, 1))
			unwanted.Cancel()
			_, err = runtime.Recv(ctx, c, 0, 2, room)
			require.NoError(t, err)
			_, err = runtime.Probe[byte](ctx, c, 0, 1)
			require.NoError(t, err)
			_, err = runtime.Recv(ctx, c, 0, 1, room[:1])
			require.ErrorIs(t, err, runtime.ErrMismatch)
			err = runtime.WaitAll(runtime.StartRecv(ctx, c, runtime.AnySource, 1, room), runtime.StartRecv(ctx, c, 0, runtime.AnyTag, make([]byte, 9)))
		}
		return err
	})
	const on, both = " detail=world.Split(0) ", "1 SendRecv bytes=1 detail=world.Split(0) peer=1 received=1 source=1 source_tag=3 tag=3"
	require.Equal(t, map[string]int{
		"2 StartSend bytes=2097152" + on + "peer=0 tag=1 -> 0 StartRecv bytes=2097152" + on + "peer=2 tag=1": 1,
		"2 Send bytes=3" + on + "peer=0 tag=1 -> 0 StartRecv bytes=3" + on + "peer=2 tag=1":                  1,
		"2 Send bytes=4" + on + "peer=0 tag=2 -> 0 Recv bytes=4" + on + "peer=2 tag=2":                       1,
		both + " -> " + both: 1,
	}, trace.Arrows)
	require.Zero(t, trace.Loose)
}

func TestAnArrowJoinsEachMessageToItsHandler(t *testing.T) {
	const ranks = 7 // so that broadcasts are passed on
	trace := traced(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		p, err := objgroup.New(ctx, c, "g", new(tally))
		require.NoError(t, err)
		stream := objgroup.NewStream(p, (*tally).Count)
		return c.Epoch(ctx, func(ctx context.Context) error {
			if c.Rank() > 0 {
				return nil
			}
			return errors.Join(objgroup.Send(ctx, p, 6, (*tally).Count, 1), objgroup.Broadcast(ctx, p, (*tally).Count, 1),
				stream.Send(ctx, 6, 1), stream.Send(ctx, 6, 1))
		})
	})
	want := map[string]int{
		"0 objgroup.Send bytes=8 detail=g peer=6 -> 6 tally.Count bytes=8 detail=g peer=0": 1,
		"0 send bytes=24 peer=6 -> 6 tally.Count bytes=24 detail=g peer=0":                 1,
	}
	for rank := range ranks {
		want[fmt.Sprintf("0 objgroup.Broadcast bytes=8 detail=g -> %d tally.Count bytes=8 detail=g peer=0", rank)] = 1
	}
	require.Equal(t, want, trace.Arrows)
	require.Zero(t, trace.Loose)
}

func TestSpansOutsideATraceDoNothing(t *testing.T) {
	var stale context.Context
	trace := traced(t, 1, func(ctx context.Context, _ *runtime.Comm) error {
		end := runtime.Span(ctx, "twice")
		end()
		end()
		runtime.Span(ctx, "unfinished")
		runtime.Span(t.Context(), "foreign")()
		runtime.Span(nil, "nil")() //nolint:staticcheck // the point
		stale = ctx
		return nil
	})
	runtime.Span(stale, "late")()
	require.Equal(t, map[string]int{"0 twice": 1, "0 unfinished": 1}, trace.Spans)
}

func TestATraceThatCannotBeWrittenIsAnError(t *testing.T) {
	t.Setenv("TUTTI_TRACE", filepath.Join(t.TempDir(), "missing", "trace.json"))
	ranktest.RequireError(t, runtime.Run(t.Context(), barrier), os.ErrNotExist, "TUTTI_TRACE")
}

package runtime_test

import (
	"context"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// Ranks make their buffers when they first need them, so a copy on the way would
// show as an allocation.
func TestALongMessageInASharedSliceIsReadWhereItLies(t *testing.T) {
	if goruntime.GOOS != "linux" {
		t.Skip("slices are shared on Linux only")
	}
	want, dst := ramp(1, manyFrames), make([]int32, manyFrames)
	var before, after int
	meeting := ranktest.NewMeeting(2)
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		src, err := runtime.Alloc[int32](c, len(want))
		require.NoError(t, err)
		copy(src, want)
		require.NoError(t, barrier(ctx, c))
		require.NoError(t, meeting.Join(ctx, func() { before = ranktest.AllocatedBytes() }))
		if c.Rank() == 0 {
			err = runtime.Send(ctx, c, 1, 0, src)
		} else {
			_, err = runtime.Recv(ctx, c, 0, 0, dst)
		}
		require.NoError(t, err)
		return meeting.Join(ctx, func() { after = ranktest.AllocatedBytes() })
	})
	require.True(t, slices.Equal(want, dst))
	require.Less(t, after-before, 128*kib)
}

// The sender overwrites its slice as soon as it has it back. An empty message ends
// each round, since a cancelled send may arrive whole, as an error, or not at all.
func TestACancelledSendOfASharedSliceNeverYieldsWrongData(t *testing.T) {
	want := ramp(1, manyFrames)
	ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
		run(func(ctx context.Context, c *runtime.Comm) error {
			x, err := runtime.Alloc[int32](c, len(want)+1)
			require.NoError(t, err)
			x = x[1:]
			for round := range ranktest.Scale(40, 6) {
				if c.Rank() == 0 {
					copy(x, want)
				} else {
					clear(x)
				}
				require.NoError(t, barrier(ctx, c))
				sent, received := 0, 0
				if c.Rank() == 0 {
					brief, cancel := context.WithCancel(ctx)
					r := runtime.StartSend(brief, c, 1, 0, x)
					if round > 0 {
						time.AfterFunc(time.Duration(round-1)*50*time.Microsecond, cancel)
					}
					if err := r.Wait(); err == nil {
						sent = 1
					} else {
						require.ErrorIs(t, err, runtime.ErrCancelled)
					}
					cancel()
					clear(x[len(x)-kib:]) // what a reader comes to last
					clear(x)
					require.NoError(t, runtime.Send(ctx, c, 1, 0, x[:0]))
				} else {
					received = wholeMessages(t, ctx, c, x, want)
				}
				require.LessOrEqual(t, sumOf(t, ctx, c, sent-received), 0, "a send that succeeded was lost")
			}
			return nil
		})
	})
}

// wholeMessages receives up to an empty message, and counts those that were sent in full.
func wholeMessages(t *testing.T, ctx context.Context, c *runtime.Comm, dst, want []int32) (count int) {
	for {
		switch status, err := runtime.Recv(ctx, c, 0, 0, dst); {
		case err != nil:
			ranktest.RequireBlame(t, err, runtime.ErrPeerFailed, []int{0}, "gave up its send")
		case status.Count == 0:
			return count
		default:
			require.True(t, slices.Equal(want, dst), "the message is not what was sent")
			count++
		}
	}
}

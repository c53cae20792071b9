package active_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// recorder is an object with one method, which keeps the first byte of each message.
type recorder struct {
	*active.Object
	heard    []byte
	prepared int
	err      error
}

func (r *recorder) Prepare() { r.prepared++ }

func (r *recorder) Handle(_ context.Context, payload []byte) error {
	if bytes.Count(payload, payload[:1]) != len(payload) {
		return errors.New("a message was damaged")
	}
	r.heard = append(r.heard, payload[0])
	return r.err
}

func newRecorder(ctx context.Context, t *testing.T, c *runtime.Comm) *recorder {
	r := new(recorder)
	require.NoError(t, (*engine.Comm)(c).NewObject(ctx, active.Group{
		Name: "recorders", Methods: []active.Method{{Name: "Record", Handler: r}},
		Adopt: func(o *active.Object) unsafe.Pointer { r.Object = o; return unsafe.Pointer(r) },
	}))
	return r
}

func filler(b byte) func([]byte) {
	return func(payload []byte) { copy(payload, bytes.Repeat([]byte{b}, len(payload))) }
}

func TestBroadcastsAndSendsKeepTheirOrderDownATree(t *testing.T) {
	const ranks, origin, messages = 11, 3, 40
	ranktest.Run(t, ranks, func(ctx context.Context, c *runtime.Comm) error {
		r, random := newRecorder(ctx, t, c), rand.New(rand.NewPCG(1, 2))
		var want []byte
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			for i := range byte(messages) {
				to, size := random.IntN(2*ranks), []int{1, 8, 300, 5000, 600_000}[random.IntN(5)]
				if to == c.Rank() || to >= ranks {
					want = append(want, i)
				}
				if c.Rank() == origin && to >= ranks {
					require.NoError(t, r.Broadcast(ctx, "Broadcast", 0, size, filler(i)))
				} else if c.Rank() == origin {
					require.NoError(t, r.Send(ctx, "Send", []int{to}, 0, size, filler(i)))
				}
			}
			return nil
		}))
		require.Equal(t, want, r.heard)
		stats := (*engine.Comm)(c).Stats()
		require.Equal(t, []int{0, 1}, []int{stats.Held, stats.Epochs})
		return nil
	})
}

func TestABroadcastCostsItsOriginFewMessages(t *testing.T) {
	ranktest.Run(t, 30, func(ctx context.Context, c *runtime.Comm) error {
		r := newRecorder(ctx, t, c)
		if before := c.Traffic().Messages; c.Rank() == 0 {
			require.NoError(t, r.Broadcast(ctx, "Broadcast", 0, 8, filler(1)))
			require.LessOrEqual(t, c.Traffic().Messages-before, int64(5))
		}
		return c.Until(ctx, func() bool { return len(r.heard) == 1 })
	})
}

func TestAnIdleRankPreparesOnlyAfterALongMessage(t *testing.T) {
	for size, want := range map[int]int{8: 0, 4 << 10: 1} {
		ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
			r, looks := newRecorder(ctx, t, c), 0
			require.NoError(t, r.Send(ctx, "Send", []int{0}, 0, size, filler(1)))
			require.NoError(t, c.Until(ctx, func() bool { looks++; return looks > 5 }))
			require.Len(t, r.heard, 1)
			require.Equal(t, want, r.prepared)
			return nil
		})
	}
}

func TestAHandlersErrorFailsItsEpochEverywhere(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		r := newRecorder(ctx, t, c)
		r.err = io.EOF
		err := c.Epoch(ctx, func(ctx context.Context) error {
			if c.Rank() != 0 {
				return nil
			}
			return r.Send(ctx, "Send", []int{2}, 0, 1, filler(1))
		})
		ranktest.RequireBlame(t, err, io.EOF, []int{2}, `handler Record of group "recorders"`)
		return r.Destroy(ctx)
	})
}

func (r *recorder) HandleBatch(ctx context.Context, _ int, payload []byte) error {
	return r.Handle(ctx, payload)
}

func (r *recorder) Answer(ctx context.Context, payload []byte) (*pool.Long, error) {
	return pool.GetLong(0), r.Handle(ctx, payload)
}

package objgroup_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

const mib = 1 << 20

// counter counts short messages, and calls start in a handler.
type counter struct {
	count int
	start func(context.Context) error
}

func (o *counter) Count(context.Context, [64]byte) error { o.count++; return nil }

func (o *counter) Start(ctx context.Context, _ int) error { return o.start(ctx) }

func TestMessagesWhoseHandlersCannotRunYetCostLittleMoreThanTheirBytes(t *testing.T) {
	const ranks, buffers = 4, 12 * mib // what the links may take, however few the messages
	each := ranktest.Size(2_500_000, 100_000, 15_000)
	for name, inHandler := range map[string]bool{"from the epoch's function": false, "from a handler": true} {
		t.Run(name, func(t *testing.T) {
			ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
				var before int
				after, ready := make([]int, ranks), ranktest.NewMeeting(ranks)
				run(func(ctx context.Context, c *runtime.Comm) error {
					o := new(counter)
					p, err := objgroup.New(ctx, c, "counter", o)
					require.NoError(t, err)
					o.start = func(ctx context.Context) (err error) {
						for i := 0; i < each*ranks && err == nil; i++ {
							err = objgroup.Send(ctx, p, i%ranks, (*counter).Count, [64]byte{})
						}
						if err == nil && !inHandler {
							err = collective.Barrier(ctx, c) // now every message is queued
						}
						after[c.Rank()] = ranktest.LiveBytes()
						return err
					}
					require.NoError(t, ready.Join(ctx, func() { before = ranktest.LiveBytes() }))
					require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
						if inHandler {
							return objgroup.Send(ctx, p, c.Rank(), (*counter).Start, 0)
						}
						return o.start(ctx)
					}))
					require.Equal(t, each*ranks, o.count)
					return nil
				})
				held, sent := slices.Max(after)-before, 64*each*ranks*ranks
				t.Logf("%d MiB held for %d MiB sent", held/mib, sent/mib)
				require.LessOrEqual(t, held, sent*5/4+buffers)
			})
		})
	}
}

func TestAMessagePastTheQueueLimitFailsByName(t *testing.T) {
	const limit = 32 * mib
	t.Setenv("TUTTI_QUEUE_LIMIT", "32MiB")
	for name, to := range map[string]int{"to oneself": 0, "to a rank in a collective": 1} {
		for _, size := range []int{1 << 10, 2 * mib} {
			t.Run(fmt.Sprintf("%s/%d KiB", name, size>>10), func(t *testing.T) {
				var sent int
				var refusal error
				err := ranktest.Try(t, 2, withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
					a.countBytes()
					for message := make([]byte, size); c.Rank() == 0 && sent < 4*limit; sent += size {
						if refusal = objgroup.Send(ctx, a.Proxy, to, (*actor).Bytes, message); refusal != nil {
							return refusal
						}
					}
					return collective.Barrier(ctx, c)
				}))
				ranktest.RequireError(t, refusal, runtime.ErrArgument, "has reached its limit of", "TUTTI_QUEUE_LIMIT")
				require.ErrorIs(t, err, runtime.ErrArgument)
				require.InDelta(t, limit, sent, limit/2)
			})
		}
	}
}

func TestHandlersThatAllSendLongMessagesAtOnceDoNotDeadlock(t *testing.T) {
	const ranks = 3
	messages, payload := ranktest.Scale(8, 4), make([]byte, 3*mib)
	ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
		run(withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			count := a.countBytes()
			a.onNote = func(ctx context.Context, _ int) (err error) {
				for i := 0; i < messages*ranks && err == nil; i++ {
					err = objgroup.Send(ctx, a.Proxy, i%ranks, (*actor).Bytes, payload)
				}
				return err
			}
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return a.note(ctx, c.Rank(), 0) }))
			require.Equal(t, messages*ranks, *count)
			return nil
		}))
	})
}

// Rank 0 counts in handlers that it sends itself. During some, rank 1 sends it a message.
func TestAMessageIsHandledRightAfterTheHandlerDuringWhichItCame(t *testing.T) {
	const steps, foreign = 100, -1
	interrupted := []int{0, 3, 4, 17, 70}
	var want []int
	for n := range steps {
		want = append(want, n)
		if slices.Contains(interrupted, n) {
			want = append(want, foreign)
		}
	}
	ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
		meeting := ranktest.NewMeeting(2)
		meet := func(ctx context.Context) error { return meeting.Join(ctx, func() {}) }
		run(withActors(t, func(ctx context.Context, c *runtime.Comm, a *actor) error {
			a.onNote = func(ctx context.Context, n int) error {
				if n == foreign || n == steps-1 {
					return nil
				}
				if slices.Contains(interrupted, n) {
					require.NoError(t, meet(ctx))
					require.NoError(t, meet(ctx)) // rank 1 has sent in between
				}
				time.Sleep(time.Millisecond)
				return a.note(ctx, 0, n+1)
			}
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
				if c.Rank() == 0 {
					return a.note(ctx, 0, 0)
				}
				for range interrupted {
					err = errors.Join(err, meet(ctx), a.note(ctx, 0, foreign), meet(ctx))
				}
				return err
			}))
			if c.Rank() == 0 {
				require.Equal(t, want, a.notes)
			}
			return nil
		}))
	})
}

// selfDecoding is a message whose decoding calls whileDecoding.
type selfDecoding struct{ body []byte }

var whileDecoding func() error

func (m selfDecoding) MarshalBinary() ([]byte, error) { return m.body, nil }

func (m *selfDecoding) UnmarshalBinary(body []byte) error {
	m.body = slices.Clone(body)
	return whileDecoding()
}

type reader struct{ got []byte }

func (o *reader) Read(_ context.Context, m selfDecoding) error { o.got = m.body; return nil }

func TestOtherGoroutinesCommunicateWhileAMessageIsDecoded(t *testing.T) {
	for _, size := range []int{10, 2 * mib} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			ranktest.Placements(t, 2, func(t *testing.T, run func(ranktest.Main)) {
				body := slices.Repeat([]byte{7}, size)
				decoding, exchanged := make(chan struct{}), make(chan struct{})
				whileDecoding = func() error {
					close(decoding)
					return ranktest.Await(t.Context(), exchanged, "another goroutine has sent and received")
				}
				run(func(ctx context.Context, c *runtime.Comm) error {
					o := new(reader)
					p, err := objgroup.New(ctx, c, "reader", o)
					require.NoError(t, err)
					exchange := func() error {
						_, err := runtime.SendRecv(ctx, c, 1-c.Rank(), 0, []int{1}, 1-c.Rank(), 0, []int{0})
						return err
					}
					if c.Rank() == 0 {
						return errors.Join(objgroup.Send(ctx, p, 1, (*reader).Read, selfDecoding{body}), exchange())
					}
					var other error
					go func() {
						defer close(exchanged)
						other = errors.Join(ranktest.Await(ctx, decoding, "the message is being decoded"), exchange())
					}()
					require.NoError(t, c.Until(ctx, func() bool { return o.got != nil }))
					require.True(t, slices.Equal(body, o.got))
					return other
				})
			})
		})
	}
}

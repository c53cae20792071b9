package objgroup_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// inlet checks that each sender's messages come in order.
type inlet struct {
	next  map[int]int
	ticks int
	after func(context.Context, numbered) error
}

type numbered struct{ From, N int }

type labelled struct {
	numbered
	Text string
	More map[string]int
}

func (in *inlet) Number(ctx context.Context, m numbered) error {
	if m.N != in.next[m.From] {
		return fmt.Errorf("message %d of rank %d came instead of %d", m.N, m.From, in.next[m.From])
	}
	if in.next[m.From]++; in.after != nil {
		return in.after(ctx, m)
	}
	return nil
}

func (in *inlet) Label(ctx context.Context, m labelled) error {
	if m.Text != label(m.N) {
		return fmt.Errorf("message %d has a text of %d bytes", m.N, len(m.Text))
	}
	return in.Number(ctx, m.numbered)
}

func (in *inlet) Text(ctx context.Context, text string) error {
	n := in.next[int(text[0])]
	return in.Label(ctx, labelled{numbered: numbered{int(text[0]), n}, Text: text[1:]})
}

func (in *inlet) Tick(context.Context, struct{}) error { in.ticks++; return nil }

func label(n int) string {
	if n%1000 == 999 {
		return strings.Repeat("long", 50_000)
	}
	return strings.Repeat("x", n%40)
}

func newInlet(t *testing.T, ctx context.Context, c *runtime.Comm) (objgroup.Proxy[inlet], *inlet) {
	in := &inlet{next: map[int]int{}}
	p, err := objgroup.New(ctx, c, "inlets", in)
	require.NoError(t, err)
	return p, in
}

// The last rank makes no stream, and so lacks the quick way to handle a batch.
func TestStreamsOfAnyTypeKeepTheirOrder(t *testing.T) {
	const ranks, each = 3, 3000
	ranktest.Placements(t, ranks, func(t *testing.T, run func(ranktest.Main)) {
		run(func(ctx context.Context, c *runtime.Comm) error {
			p, in := newInlet(t, ctx, c)
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
				if c.Rank() == ranks-1 {
					return nil
				}
				numbers, labels := objgroup.NewStream(p, (*inlet).Number), objgroup.NewStream(p, (*inlet).Label)
				texts, ticks := objgroup.NewStream(p, (*inlet).Text), objgroup.NewStream(p, (*inlet).Tick)
				for i := 0; i < each*ranks && err == nil; i++ {
					to, n := i%ranks, i/ranks
					err = errors.Join(numbers.Send(ctx, to, numbered{c.Rank(), n}), labels.Send(ctx, to, labelled{numbered{10 + c.Rank(), n}, label(n), nil}),
						texts.Send(ctx, to, string(rune(20+c.Rank()))+label(n)), ticks.Send(ctx, to, struct{}{}))
				}
				return err
			}))
			require.Equal(t, map[int]int{0: each, 1: each, 10: each, 11: each, 20: each, 21: each}, in.next)
			require.Equal(t, 2*each, in.ticks)
			return nil
		})
	})
}

func TestAStreamKeepsMemoryBounded(t *testing.T) {
	each := ranktest.Size(20_000_000, 2_000_000, 200_000)
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, in := newInlet(t, ctx, c)
		s, most := objgroup.NewStream(p, (*inlet).Number), 0
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
			for i := 0; i < 2*each && err == nil; i++ {
				if err = s.Send(ctx, i%2, numbered{c.Rank(), i / 2}); i%1000 == 0 {
					most = max(most, (*engine.Comm)(c).Stats().Held)
				}
			}
			return err
		}))
		require.Equal(t, map[int]int{0: each, 1: each}, in.next)
		require.Less(t, most, 2<<20)
		return nil
	})
}

func TestHandlersAndWorkersShareAStream(t *testing.T) {
	const workers, each = 4, 3000
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, in := newInlet(t, ctx, c)
		s, other := objgroup.NewStream(p, (*inlet).Number), 1-c.Rank()
		in.after = func(ctx context.Context, m numbered) error {
			if m.From < workers {
				return s.Send(ctx, other, numbered{workers + m.From, m.N})
			}
			return nil
		}
		var all sync.WaitGroup
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			for worker := range workers {
				release := runtime.Hold(ctx)
				all.Go(func() {
					defer release(nil)
					for n := range each {
						assert.NoError(t, s.Send(ctx, other, numbered{worker, n}))
					}
				})
			}
			return nil
		}))
		all.Wait()
		require.Len(t, in.next, 2*workers)
		for _, n := range in.next {
			require.Equal(t, each, n)
		}
		return nil
	})
}

func TestNothingNeedsFlushing(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, in := newInlet(t, ctx, c)
		s, other, sent := objgroup.NewStream(p, (*inlet).Number), 1-c.Rank(), 0
		send := func(ctx context.Context) error {
			sent++
			return s.Send(ctx, other, numbered{0, sent - 1})
		}
		for _, flush := range []func() error{
			func() error { return c.Until(ctx, func() bool { return true }) },
			func() error { _, err := c.Poll(ctx); return err },
		} {
			if c.Rank() == 0 {
				require.NoError(t, errors.Join(send(ctx), flush()))
			} else {
				want := in.next[0] + 1
				require.NoError(t, c.Until(ctx, func() bool { return in.next[0] == want }))
			}
			require.NoError(t, collective.Barrier(ctx, c))
		}
		var kept context.Context
		require.NoError(t, errors.Join(send(ctx), c.Epoch(ctx, func(ctx context.Context) error { kept = ctx; return send(ctx) })))
		require.Equal(t, []int{2, 4}[c.Rank()], in.next[0])
		ranktest.RequireError(t, s.Send(kept, other, numbered{}), runtime.ErrClosed, "epoch has ended")
		ranktest.RequireError(t, s.Send(ctx, 2, numbered{}), runtime.ErrArgument, "out of range")
		ranktest.RequireError(t, objgroup.NewStream[inlet, int](p, nil).Send(ctx, 0, 0), runtime.ErrArgument, "the handler is nil")
		t.Cleanup(func() { assert.Equal(t, []int{3, 5}[1-other], in.next[0], "Run's end sends the last") })
		return send(ctx)
	})
}

func TestAStreamOutlivesAFailedEpoch(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p, in := newInlet(t, ctx, c)
		s := objgroup.NewStream(p, (*inlet).Number)
		err := c.Epoch(ctx, func(ctx context.Context) (err error) {
			for err == nil {
				err = s.Send(ctx, 1-c.Rank(), numbered{0, 1})
			}
			return err
		})
		require.ErrorContains(t, err, "came instead of 0")
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return s.Send(ctx, 1-c.Rank(), numbered{}) }))
		require.Equal(t, 1, in.next[0])
		return nil
	})
}

package collection_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// nomad moves in every handler, and checks that each sender's messages come in order.
type nomad struct {
	Group collection.Proxy[int, nomad]
	// Got and Sent count messages by sender and by receiver, and Spread its broadcasts.
	Got, Sent map[int]int
	Spread    int
}

// hail is a sender's nth message to an element. A broadcast has the count for each element.
type hail struct {
	From, Hops int
	Numbers    map[int]int
}

const nomads = 9

func (n *nomad) Hail(ctx context.Context, h hail) error {
	p, self := collection.Self[int, nomad](ctx)
	if n.Got == nil {
		n.Got, n.Sent, n.Group = map[int]int{}, map[int]int{}, p
	}
	if n.Got[h.From] != h.Numbers[self] {
		return fmt.Errorf("element %d got message %d of sender %d after %d", self, h.Numbers[self], h.From, n.Got[h.From])
	}
	n.Got[h.From]++
	random := rand.New(rand.NewPCG(uint64(self), uint64(h.From+1000*n.Got[h.From])))
	err := n.Group.Migrate(ctx, self, random.IntN(p.Comm().Size()))
	if h.Hops == 0 {
		return err
	}
	return errors.Join(err, sendHail(ctx, n.Group, self, n.Sent, h.Hops-1, random))
}

func sendHail(ctx context.Context, p collection.Proxy[int, nomad], from int, sent map[int]int, hops int, random *rand.Rand) error {
	h := hail{from, hops, maps.Clone(sent)}
	if to := random.IntN(nomads + 1); to < nomads {
		sent[to]++
		return collection.Send(ctx, p, to, (*nomad).Hail, h)
	}
	for to := range nomads {
		sent[to]++
	}
	h.Hops /= 4
	return collection.Broadcast(ctx, p, (*nomad).Hail, h)
}

func TestEachMessageComesOnceAndInOrderWhileEveryHandlerMigrates(t *testing.T) {
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p, sent, random := spread[nomad](t, ctx, c, nomads, inTurn), map[int]int{}, rand.New(rand.NewPCG(1, uint64(c.Rank())))
		for range 3 {
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
				for range 8 {
					err = errors.Join(err, sendHail(ctx, p, 100+c.Rank(), sent, 5, random))
				}
				return err
			}))
		}
		all := everyElement(t, ctx, p, nomads)
		for to, receiver := range all {
			require.Equal(t, sent[to], receiver.Element.Got[100+c.Rank()])
			for from, sender := range all {
				require.Equal(t, sender.Element.Sent[to], receiver.Element.Got[from])
			}
		}
		return p.Destroy(ctx)
	})
}

func TestManyElementsThatHaveMovedTwiceAreFound(t *testing.T) {
	count := ranktest.Size(1_000_000, 100_000, 5_000)
	ranktest.Run(t, 4, func(ctx context.Context, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, count, func(i int) int { return 1 + i%3 })
		for range 2 {
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
				for i := range p.Local() {
					err = errors.Join(err, p.Migrate(ctx, i, 1+c.Rank()%3))
				}
				return err
			}))
		}
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
			for i := 0; i < count && c.Rank() == 0 && err == nil; i++ {
				err = collection.Send(ctx, p, i, (*cell).Note, i)
			}
			return err
		}))
		found := 0
		for i, e := range p.Local() {
			if first, second := 1+i%3, 1+(i+1)%3; len(e.Notes) == 1 && e.Notes[0] == i && e.Hooks == fmt.Sprintf("<%d>%d<%[2]d>%d", first, second, c.Rank()) {
				found++
			}
		}
		total, err := collective.Total(ctx, c, []int{found})
		require.Equal(t, count, total)
		return err
	})
}

func TestElementsAreInsertedAndRemoved(t *testing.T) {
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p, next := spread[cell](t, ctx, c, 0, inTurn), (c.Rank()+1)%c.Size()
		for range 2 {
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				return errors.Join(collection.Send(ctx, p, next, (*cell).Note, 7), p.Insert(ctx, c.Rank(), new(cell)), p.Migrate(ctx, c.Rank(), 0))
			}))
			for _, e := range everyElement(t, ctx, p, c.Size()) {
				require.Equal(t, [2]any{0, []int{7}}, [2]any{e.Rank, e.Element.Notes})
			}
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error { return p.Remove(ctx, next) }))
			everyElement(t, ctx, p, 0)
		}
		return nil
	})
}

// Each mistake fails its epoch on all ranks, and leaves the elements whole and usable.
func TestAFailedEpochNamesTheElementAndLosesNone(t *testing.T) {
	const count = 6
	mistakes := []struct {
		make func(context.Context, cells) error
		kind error
		says string
	}{
		{func(ctx context.Context, p cells) error { return collection.Send(ctx, p, 77, (*cell).Note, 0) }, runtime.ErrArgument, `element 77 of collection "cells", which does not exist`},
		{func(ctx context.Context, p cells) error { return collection.Send(ctx, p, 4, (*cell).Note, -1) }, runtime.ErrPeerFailed, `handler cell.Note of collection "cells" failed for element 4`},
		{func(ctx context.Context, p cells) error { return collection.Broadcast(ctx, p, (*cell).Note, -2) }, runtime.ErrPeerFailed, "planted panic"},
		{func(ctx context.Context, p cells) error { return p.Insert(ctx, 0, new(cell)) }, runtime.ErrArgument, "element 0"},
	}
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, count, inTurn)
		for round, m := range mistakes {
			err := c.Epoch(ctx, func(ctx context.Context) error {
				for i := 1; i < count; i++ {
					_ = p.Migrate(ctx, i, (i+round+c.Rank())%c.Size()) // the epoch may have failed already
				}
				if c.Rank() == c.Size()-1 {
					return m.make(ctx, p)
				}
				return nil
			})
			ranktest.RequireError(t, err, m.kind, m.says)
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				return collection.Send(ctx, p, c.Rank()%count, (*cell).Note, 100+round)
			}))
			noted := 0
			for _, e := range everyElement(t, ctx, p, count) {
				for _, n := range e.Element.Notes {
					if n == 100+round {
						noted++
					}
				}
			}
			require.Equal(t, c.Size(), noted)
		}
		return nil
	})
}

func TestAMissingElementIsNamedInALocalEpochToo(t *testing.T) {
	for index := range 4 { // with homes on both ranks
		synctest.Test(t, func(t *testing.T) {
			err := runtime.Run(t.Context(), func(ctx context.Context, c *runtime.Comm) error {
				if p := spread[cell](t, ctx, c, 0, inTurn); c.Rank() == 0 {
					return c.LocalEpoch(ctx, func(ctx context.Context) error { return collection.Send(ctx, p, index, (*cell).Note, 0) })
				}
				return nil
			}, runtime.Ranks(2))
			require.ErrorContains(t, err, fmt.Sprintf(`element %d of collection "cells", which does not exist`, index))
		})
	}
}

func TestAnElementThatCannotBeEncodedStays(t *testing.T) {
	type unregistered struct{ X int }
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 1, inTurn)
		for _, e := range p.Local() {
			e.Any = unregistered{}
		}
		err := c.Epoch(ctx, func(ctx context.Context) error { return p.Migrate(ctx, 0, 1) })
		ranktest.RequireError(t, err, runtime.ErrArgument, "element 0", "cannot move", "unregistered")
		require.Len(t, maps.Collect(p.Local()), 1-c.Rank())
		return nil
	})
}

func TestWhatWaitsBehindABroadcastHasALimit(t *testing.T) {
	t.Setenv("TUTTI_QUEUE_LIMIT", "1MiB")
	ranktest.Run(t, 1, func(ctx context.Context, c *runtime.Comm) error {
		p, sent := spread[cell](t, ctx, c, 1, inTurn), 2
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			err := errors.Join(collection.Send(ctx, p, 0, (*cell).Note, 0), collection.Broadcast(ctx, p, (*cell).Note, 0))
			for ; err == nil; sent++ {
				err = collection.Send(ctx, p, 0, (*cell).Note, 0)
			}
			ranktest.RequireError(t, err, runtime.ErrArgument, "TUTTI_QUEUE_LIMIT")
			return nil
		}))
		require.Len(t, everyElement(t, ctx, p, 1)[0].Element.Notes, sent-1)
		return nil
	})
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	type rooted struct{ Done chan int }
	type spot struct {
		Level string
		At    [2]float64
	}
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		_, err := collection.New(ctx, c, "x", map[int]*rooted{})
		ranktest.RequireError(t, err, runtime.ErrArgument, "cannot move", "rooted.Done")
		_, err = collection.New(ctx, c, "x", map[spot]*cell{})
		ranktest.RequireError(t, err, runtime.ErrArgument, "spot.At[] has type float64")
		_, err = collection.New(ctx, c, "x", map[string]*cell{fmt.Sprint("k", c.Rank()%2): {}})
		ranktest.RequireError(t, err, runtime.ErrArgument, `ranks 0, 2 both give element k0 of collection "x"`)
		_, err = collection.New(ctx, c, "x", map[int]*cell{c.Rank(): nil})
		ranktest.RequireError(t, err, runtime.ErrArgument, "element 0 is nil")

		p := spread[cell](t, ctx, c, 3, inTurn)
		ranktest.RequireError(t, p.Migrate(ctx, 0, 3), runtime.ErrArgument, "out of range")
		outside, _ := collection.Self[int, cell](ctx)
		ranktest.RequireError(t, outside.Remove(ctx, 0), runtime.ErrArgument, "is zero")
		require.NoError(t, p.Destroy(ctx))
		ranktest.RequireError(t, collection.Send(ctx, p, 0, (*cell).Note, 0), runtime.ErrClosed, "destroyed")
		return nil
	})
}

func TestAnElementTakesAtMost200Bytes(t *testing.T) {
	type word struct{ X int64 }
	count := ranktest.Size(1_000_000, 100_000, 50_000)
	meeting, before, after := ranktest.NewMeeting(2), 0, 0
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		require.NoError(t, meeting.Join(ctx, func() { before = ranktest.LiveBytes() }))
		p := spread[word](t, ctx, c, count, inTurn)
		require.NoError(t, meeting.Join(ctx, func() { after = ranktest.LiveBytes() }))
		return p.Destroy(ctx)
	})
	t.Logf("%d bytes", (after-before)/count-8)
	require.LessOrEqual(t, (after-before)/count-8, 200)
}

package collection_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
	"github.com/tutti/tutti/tuttitest"
)

// courier sends a cell the numbers below Last, each from another rank.
type courier struct {
	Cells      cells
	Next, Last int
}

func (c *courier) AfterMove(ctx context.Context) error { return c.Go(ctx, 0) }

func (c *courier) Go(ctx context.Context, _ int) error {
	p, i := collection.Self[int, courier](ctx)
	if c.Next++; c.Next > c.Last {
		return nil
	}
	return errors.Join(collection.Send(ctx, c.Cells, 0, (*cell).Note, c.Next-1), p.Migrate(ctx, i, (p.Comm().Rank()+1)%p.Comm().Size()))
}

func TestAnElementThatMovesKeepsItsOrderInAnotherCollection(t *testing.T) {
	tuttitest.Run(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		targets, couriers := spread[cell](t, ctx, c, 1, func(int) int { return 2 }), spread[courier](t, ctx, c, 1, inTurn)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
			for i, e := range couriers.Local() {
				e.Cells, e.Last = targets, 8
				err = collection.Send(ctx, couriers, i, (*courier).Go, 0)
			}
			return err
		}))
		require.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, everyElement(t, ctx, targets, 1)[0].Element.Notes)
		return nil
	}, tuttitest.Ranks(4), tuttitest.Delays(12))
}

// Spawn inserts an element.
func (c *cell) Spawn(ctx context.Context, i int) error {
	if p, self := collection.Self[int, cell](ctx); self == 0 {
		return p.Insert(ctx, i, new(cell))
	}
	return nil
}

func TestAMessageThatAwaitsItsElementHoldsUpNoOtherAndKeepsItsPlace(t *testing.T) {
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 1, inTurn)
		for _, steps := range []func(context.Context) error{
			func(ctx context.Context) error {
				return errors.Join(collection.Send(ctx, p, 1, (*cell).Note, 1), collection.Broadcast(ctx, p, (*cell).Spawn, 1))
			},
			func(ctx context.Context) error {
				return errors.Join(collection.Send(ctx, p, 2, (*cell).Note, 1), p.Insert(ctx, 2, new(cell)), collection.Broadcast(ctx, p, (*cell).Note, 2))
			},
		} {
			if c.Rank() != c.Size()-1 {
				steps = func(context.Context) error { return nil }
			}
			require.NoError(t, c.Epoch(ctx, steps))
		}
		all := everyElement(t, ctx, p, 3)
		require.Equal(t, [][]int{{2}, {1, 2}, {1, 2}}, [][]int{all[0].Element.Notes, all[1].Element.Notes, all[2].Element.Notes})
		return nil
	})
}

func TestAFailedEpochSparesWhatItWasToRemoveAndAWholeReductionsKey(t *testing.T) {
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 4, inTurn)
		sum := func(ctx context.Context) (err error) {
			for i := range p.Local() {
				err = errors.Join(err, collection.Allreduce(ctx, p, i, (*cell).Result, []float64{1}, collective.Sum))
			}
			return err
		}
		require.ErrorContains(t, c.Epoch(ctx, func(ctx context.Context) error {
			return errors.Join(sum(ctx), collective.Barrier(ctx, c), collection.Send(ctx, p, 3, (*cell).Note, -1), p.Remove(ctx, 3))
		}), errPlanted.Error()) // another process gets only the text
		for _, e := range p.Local() {
			e.Results = nil
		}
		require.NoError(t, c.Epoch(ctx, sum))
		for _, e := range everyElement(t, ctx, p, 4) {
			require.Equal(t, [][]float64{{4}}, e.Element.Results)
		}
		return nil
	})
}

func TestALocalEpochsReductionWaitsForASlowRank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			p := spread[cell](t, ctx, c, 2, inTurn)
			time.Sleep(time.Duration(c.Rank()) * 10 * time.Second)
			return c.LocalEpoch(ctx, func(ctx context.Context) error {
				return collection.Allreduce(ctx, p, c.Rank(), (*cell).Result, []float64{1}, collective.Sum)
			})
		})
	})
}

func (c *cell) Take(context.Context, []byte) error { return nil }

// Whichever rank is the element's home, what is sent to a rank that computes is bounded.
func TestAFloodToABusyRankWaitsOrFailsByName(t *testing.T) {
	t.Setenv("TUTTI_QUEUE_LIMIT", "4MiB")
	for index := range 6 {
		synctest.Test(t, func(t *testing.T) {
			err := ranktest.Try(t, 3, func(ctx context.Context, c *runtime.Comm) error {
				p, began := spread[cell](t, ctx, c, 6, func(int) int { return 2 }), time.Now()
				return c.Epoch(ctx, func(ctx context.Context) (err error) {
					time.Sleep(time.Duration(c.Rank()/2) * 5 * time.Second)
					for i := 0; i < 3000 && c.Rank() == 0 && err == nil; i++ {
						err = collection.Send(ctx, p, index, (*cell).Take, make([]byte, 8<<10))
					}
					require.True(t, c.Rank() > 0 || err != nil || time.Since(began) >= 5*time.Second)
					return err
				})
			})
			if err != nil {
				require.ErrorContains(t, err, "TUTTI_QUEUE_LIMIT")
			}
		})
	}
}

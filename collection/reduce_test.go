package collection_test

import (
	"context"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// contribution has terms of very different sizes, so that the order of a plain sum would show.
func contribution(i int) []float64 {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	return []float64{random.NormFloat64() * math.Pow(10, float64(random.IntN(17))), []float64{1e16, 1, -1e16, 0.5}[i%4], 1 + random.Float64()}
}

func TestAReductionsBitsDependOnTheContributionsAlone(t *testing.T) {
	const count = 12
	weighted := func(left, right float64) float64 { return left/3 + right }
	folded := func(f func(a, b float64) float64) []float64 {
		want := contribution(0)
		for i := 1; i < count; i++ {
			for k, x := range contribution(i) {
				want[k] = f(want[k], x)
			}
		}
		return want
	}
	sum := make([]float64, 3)
	for k := range sum {
		exact := new(big.Float).SetPrec(256)
		for i := range count {
			exact.Add(exact, big.NewFloat(contribution(i)[k]))
		}
		sum[k], _ = exact.Float64()
	}
	require.InDelta(t, 4.5, sum[1], 0)
	ops := []collective.Op{collective.Sum, collective.Sum, collective.Max, collective.Min, collective.Prod, collective.Func(weighted)}
	algorithms := []collective.Algorithm{collective.Rabenseifner, collective.Ring, collective.RecursiveDoubling, nil, nil, nil}
	want := [][]float64{sum, sum, folded(math.Max), folded(math.Min), folded(func(a, b float64) float64 { return a * b }), folded(weighted)}

	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, count, func(i int) int { return max(i%5, 1) }) // rank 0 has none
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
			for i := range p.Local() {
				for k, op := range ops {
					err = errors.Join(err, collection.Allreduce(ctx, p, i, (*cell).Result, contribution(i), op, collective.Using(algorithms[k])))
				}
				err = errors.Join(err, p.Migrate(ctx, i, i*i%c.Size())) // before the results
			}
			return err
		}))
		for _, e := range everyElement(t, ctx, p, count) {
			require.Equal(t, want, e.Element.Results)
		}
		return nil
	})
}

// walker contributes, moves, and goes on with the result.
type walker struct{ Means []int64 }

const walks = 6

func (w *walker) Step(ctx context.Context, mean []int64) error {
	p, i := collection.Self[int, walker](ctx)
	if w.Means = append(w.Means, mean...); len(w.Means) == walks {
		return nil
	}
	return errors.Join(p.Migrate(ctx, i, (i+len(w.Means)*(1+i%2))%p.Comm().Size()),
		collection.Allreduce(ctx, p, i, (*walker).Step, []int64{int64(2*i + len(w.Means))}, collective.Avg))
}

func TestResultsStartFurtherReductionsWhileElementsMove(t *testing.T) {
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[walker](t, ctx, c, 7, inTurn)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
			if c.Rank() > 0 {
				return nil
			}
			return collection.Broadcast(ctx, p, (*walker).Step, nil)
		}))
		for _, w := range everyElement(t, ctx, p, 7) {
			require.Equal(t, []int64{6, 7, 8, 9, 10, 11}, w.Element.Means)
		}
		return nil
	})
}

func TestReduceReachesOneElementAndCanBeAwaitedInUntil(t *testing.T) {
	ranktest.Run(t, 3, func(ctx context.Context, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 6, inTurn)
		var own *cell
		for i, e := range p.Local() {
			own = e
			require.NoError(t, collection.Reduce(ctx, p, i, 4, (*cell).Result, []float64{float64(i)}, collective.Sum, collective.Key(9)))
			require.NoError(t, collection.Allreduce(ctx, p, i, (*cell).Result, []float64{}, collective.Sum, collective.Using(collective.Rabenseifner)))
		}
		require.NoError(t, c.Until(ctx, func() bool { return len(own.Results) > 0 }))
		_, err := p.Balance(ctx) // which waits for all that is under way
		for i, e := range everyElement(t, ctx, p, 6) {
			if i == 4 {
				require.ElementsMatch(t, [][]float64{{15}, {}}, e.Element.Results)
			} else {
				require.Equal(t, [][]float64{{}}, e.Element.Results)
			}
		}
		return err
	})
}

func TestRemovingAnElementCompletesAReduction(t *testing.T) {
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 5, inTurn)
		require.NoError(t, c.Epoch(ctx, func(ctx context.Context) (err error) {
			for i := range p.Local() {
				if i != 0 {
					err = errors.Join(err, collection.Allreduce(ctx, p, i, (*cell).Result, []float64{float64(i)}, collective.Sum))
				}
				if i < 2 {
					err = errors.Join(err, p.Remove(ctx, i))
				}
			}
			return err
		}))
		for _, e := range everyElement(t, ctx, p, 3) {
			require.Equal(t, [][]float64{{10}}, e.Element.Results)
		}
		return nil
	})
}

func TestAWrongReductionFailsItsEpochAndNeverTheNextKeys(t *testing.T) {
	type give = func(ctx context.Context, p cells, i int, key collective.Option) error
	sum := func(ctx context.Context, p cells, i int, key collective.Option) error {
		return collection.Allreduce(ctx, p, i, (*cell).Result, []float64{1}, collective.Sum, key)
	}
	mistakes := []struct {
		ofLast, ofRest give
		says           string
	}{
		{func(context.Context, cells, int, collective.Option) error { return nil }, sum, "some elements never contributed to the reduction for cell.Result"},
		{func(ctx context.Context, p cells, i int, key collective.Option) error {
			return collection.Allreduce(ctx, p, i, (*cell).Result, []float64{1, 2}, collective.Sum, key)
		}, sum, "Sum of length 2"},
		{nil, func(ctx context.Context, p cells, i int, key collective.Option) error {
			return collection.Reduce(ctx, p, i, 99, (*cell).Result, []float64{1}, collective.Sum, key)
		}, "goes to element 99, which does not exist"},
	}
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 4, inTurn)
		epoch := func(ofLast, ofRest give, key int) error {
			return c.Epoch(ctx, func(ctx context.Context) (err error) {
				for i := range p.Local() {
					f := ofRest
					if i == 3 && ofLast != nil {
						f = ofLast
					}
					err = errors.Join(err, f(ctx, p, i, collective.Key(uint64(key))))
				}
				return err
			})
		}
		for key, m := range mistakes {
			require.ErrorContains(t, epoch(m.ofLast, m.ofRest, key), m.says)
		}
		ranktest.RequireError(t, epoch(sum, sum, 0), runtime.ErrClosed, "use another key")
		require.NoError(t, epoch(sum, sum, 9))
		for _, e := range everyElement(t, ctx, p, 4) {
			require.Equal(t, [][]float64{{4}}, e.Element.Results)
		}
		ranktest.RequireError(t, sum(ctx, p, 50, collective.Key(0)), runtime.ErrArgument, "element 50", "not on this rank")
		return nil
	})
}

package collection_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestBalanceKeepsEveryElementAndItsLoad(t *testing.T) {
	const count = 200
	everywhere(t, func(ctx context.Context, t testing.TB, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, count, func(int) int { return c.Size() - 1 })
		for i, e := range p.Local() {
			e.Weight, e.Fixed = float64(1+i%7), i%50 == 0
		}
		report, err := p.Balance(ctx)
		require.NoError(t, err)
		loads, moved, total := make([]float64, c.Size()), 0, 0.0
		for i, e := range everyElement(t, ctx, p, count) {
			loads[e.Rank], total = loads[e.Rank]+e.Element.Weight, total+e.Element.Weight
			if e.Rank != c.Size()-1 {
				require.NotZero(t, i%50, "a pinned element has moved")
				moved++
			}
		}
		require.InDelta(t, 794, total, 0)
		require.InDelta(t, float64(c.Size()-1), report.Before, 1e-9)
		require.InDelta(t, slices.Max(loads)/total*float64(c.Size())-1, report.After, 1e-9)
		require.Less(t, report.After, 0.05)
		require.Equal(t, moved, report.Moved)
		report, err = p.Balance(ctx)
		require.Zero(t, report.Moved)
		return err
	})
}

type sleeper struct{}

func (*sleeper) Sleep(ctx context.Context, d time.Duration) error {
	time.Sleep(d)
	if p, i := collection.Self[int, sleeper](ctx); d > 0 {
		return collection.Send(ctx, p, (i+1)%4, (*sleeper).Sleep, 0)
	}
	return nil
}

func TestLoadIsTheTimeInHandlersAndIsWrittenAndTraced(t *testing.T) {
	stem, trace := filepath.Join(t.TempDir(), "loads"), filepath.Join(t.TempDir(), "trace.json")
	t.Setenv("TUTTI_TRACE", trace)
	synctest.Test(t, func(t *testing.T) {
		ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
			p := spread[sleeper](t, ctx, c, 4, func(int) int { return 0 }, collection.CountTraffic(), collection.WriteLoads(stem))
			require.NoError(t, c.Epoch(ctx, func(ctx context.Context) error {
				return errors.Join(collection.Send(ctx, p, c.Rank(), (*sleeper).Sleep, time.Second), collection.Send(ctx, p, 2, (*sleeper).Sleep, time.Second))
			}))
			report, err := p.Balance(ctx)
			require.NoError(t, err)
			require.InDeltaSlice(t, []float64{1, 0}, []float64{report.Before, report.After}, 1e-9)
			report, err = p.Balance(ctx)
			require.Zero(t, report, "loads count from the last Balance")
			return err
		})
	})
	require.FileExists(t, stem+".1.json")
	phases, err := os.ReadFile(stem + ".0.json")
	require.NoError(t, err)
	require.Regexp(t, `"bytes": ?16\.0`, string(phases))
	spans, err := os.ReadFile(trace)
	require.NoError(t, err)
	for _, name := range []string{"collection.Balance", "migrate away", "migrate here", "sleeper.Sleep"} {
		require.Contains(t, string(spans), `"name":"`+name+`"`)
	}
}

func TestRanksMustBalanceTheSameCollection(t *testing.T) {
	errs, _ := ranktest.Errors(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		twins := [2]cells{spread[cell](t, ctx, c, 2, inTurn), spread[cell](t, ctx, c, 2, inTurn)}
		_, err := twins[c.Rank()].Balance(ctx)
		return err
	})
	for _, err := range errs {
		ranktest.RequireError(t, err, runtime.ErrMismatch, `collection.Balance("cells"`)
	}
}

func TestBalanceRunsHandlersForARankThatHasYetToCallIt(t *testing.T) {
	ranktest.Run(t, 2, func(ctx context.Context, c *runtime.Comm) error {
		p := spread[cell](t, ctx, c, 2, inTurn)
		for i, e := range p.Local() {
			require.NoError(t, collection.Allreduce(ctx, p, i, (*cell).Result, []float64{1}, collective.Sum))
			if c.Rank() == 0 {
				require.NoError(t, c.Until(ctx, func() bool { return len(e.Results) > 0 }))
			}
		}
		_, err := p.Balance(ctx)
		for _, e := range everyElement(t, ctx, p, 2) {
			require.Equal(t, [][]float64{{2}}, e.Element.Results)
		}
		return err
	})
}

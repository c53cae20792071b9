package race

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted is a loop that reports made-up times, and logs its turns.
type scripted struct {
	name        string
	call, clock float64
	// drift scales the time by the number of turns taken by all loops.
	drift func(turn int) float64
	log   *[]string
}

func (s scripted) Time(_ context.Context, batch int, ns []float64) error {
	for i := range ns {
		ns[i] = s.clock + float64(batch)*s.call*s.drift(len(*s.log))
	}
	*s.log = append(*s.log, s.name)
	return nil
}

func (s scripted) Idle(_ int, ns []float64) {
	for i := range ns {
		ns[i] = s.clock
	}
}

type alone struct{}

func (alone) Combine(context.Context, []float64, Over) error { return nil }

func steady(int) float64 { return 1 }

func TestRunAlternatesAndTakesOffTheClock(t *testing.T) {
	for _, backToBack := range []bool{false, true} {
		var log []string
		runners := []Runner{{Loop: scripted{"a", 100, 30, steady, &log}, Per: 1}, {Loop: scripted{"b", 600, 50, steady, &log}, Per: 2, Foreign: true}}
		outcomes, err := Run(t.Context(), alone{}, Rules{Iterations: 3, Warmups: 2, Batch: 4, BackToBack: backToBack}, runners)
		require.NoError(t, err)
		require.Len(t, log, 8)
		assert.Regexp(t, "^ab(abba|baab)(ab|ba)$", strings.Join(log, ""), "warm-ups, then rounds in both orders")
		assert.Equal(t, []Outcome{{[]float64{100, 100, 100}, 12}, {[]float64{300, 300, 300}, 12}}, outcomes)
	}
}

func TestSpeedupSurvivesAChangeOfPace(t *testing.T) {
	var log []string
	farCores := func(turn int) float64 { return float64(1 + 2*min(turn/15, 1)) }
	runners := []Runner{{Loop: scripted{"a", 100, 0, farCores, &log}, Per: 1}, {Loop: scripted{"b", 200, 0, farCores, &log}, Per: 1}}
	outcomes, err := Run(t.Context(), alone{}, Rules{Iterations: 20, Batch: 1}, runners)
	require.NoError(t, err)
	assert.Equal(t, 20, outcomes[0].Calls)
	assert.InDelta(t, 2, outcomes[0].Speedup(outcomes[1]), 1e-9)
}

func TestBudgetBoundsTheWork(t *testing.T) {
	r := Rules{Budget: 75 * time.Millisecond}
	assert.Equal(t, []int{maxRounds, 7, minRounds}, []int{r.rounds(time.Microsecond), r.rounds(10 * time.Millisecond), r.rounds(time.Second)})
	assert.Equal(t, []int{maxIterations, 50, 1}, []int{r.iterations(0, 15, 1), r.iterations(0, 15, 100*time.Microsecond), r.iterations(0, 5, time.Second)})
}

func TestStatistics(t *testing.T) {
	assert.InDelta(t, 15, midMean([]float64{9000, 10, 20, 1}), 0)
	assert.InDelta(t, 7, midMean([]float64{7}), 0)
	assert.InDelta(t, 8, midMean([]float64{7, 9}), 0)
	low, median, high := Quartiles([]float64{5, 1, 4, 2, 3})
	assert.Equal(t, []float64{2, 3, 4}, []float64{low, median, high})
}

func TestNoRankCallsWhileAnotherRewrites(t *testing.T) {
	const ranks, iterations = 3, 50
	slots := Slots(make([]byte, ranks*SlotBytes))
	var rewrites, calls atomic.Int64
	var wg sync.WaitGroup
	for rank := range ranks {
		done := int64(0)
		loop := GoLoop{
			Meeter:  &Gate{Slots: slots, Rank: rank, Crowded: rank > 0, Goroutines: true},
			Rewrite: func() error { assert.Equal(t, done*ranks, calls.Load()); rewrites.Add(1); return nil },
			Call:    func() error { done++; assert.Equal(t, done*ranks, rewrites.Load()); calls.Add(1); return nil },
		}
		wg.Go(func() { assert.NoError(t, loop.Time(t.Context(), 1, make([]float64, iterations))) })
	}
	wg.Wait()
	assert.EqualValues(t, ranks*iterations, calls.Load())
}

func TestGateGivesUpWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := (&Gate{Slots: Slots(make([]byte, 2*SlotBytes))}).Meet(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

// Package race times contenders against each other, in alternating rounds
// within one launch.
package race

import (
	"context"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"
)

const (
	minRounds, maxRounds = 5, 15
	maxIterations        = 2000 // in one round, under a time budget
	idleIterations       = 256
	// Iterations shorter than this feel the caches and wake-ups that the
	// previous contender left, so each round opens with untimed ones.
	shortIteration = time.Millisecond
)

// Over says whose time an iteration takes. The values are those of nccl-tests' -a.
type Over int

// The choices among ranks.
const (
	RankZero Over = iota
	Mean
	Fastest
	Slowest
)

// Team combines what the ranks measured.
type Team interface {
	// Combine replaces each value by the chosen one among all ranks' values.
	Combine(ctx context.Context, values []float64, over Over) error
}

// Runner is one contender in a race.
type Runner struct {
	Loop Loop
	// Per is the number of operations that one call stands for, such as two
	// hops for a round trip.
	Per int
	// Foreign marks a contender that is not written in Go. The collector is held
	// during its rounds, since any garbage is another contender's.
	Foreign bool
}

// Rules say how long a race runs.
type Rules struct {
	// Iterations is the number of timed iterations of each runner. If it is
	// zero, each runner gets about Budget instead.
	Iterations int
	Budget     time.Duration
	Warmups    int
	// Batch is the number of calls in one iteration.
	Batch int
	// BackToBack runs all of a round's calls without rewriting or meeting.
	BackToBack bool
	Over       Over
}

// Outcome is what a race measured of one runner.
type Outcome struct {
	// Rounds holds the nanoseconds per operation in each round. The same index
	// in two outcomes was measured at nearly the same time.
	Rounds []float64
	// Calls is the number of timed calls.
	Calls int
}

type entry struct {
	Runner
	Outcome
	overhead  float64       // of the clock, in nanoseconds per iteration
	perCall   float64       // of an empty call, in nanoseconds
	iteration time.Duration // with the untimed parts, the same on all ranks
}

// Run races the runners. All ranks call it, and all get the same outcomes.
func Run(ctx context.Context, team Team, rules Rules, runners []Runner) ([]Outcome, error) {
	entries := make([]*entry, len(runners))
	var longest time.Duration
	for i, r := range runners {
		entries[i] = &entry{Runner: r}
		if err := entries[i].warmUp(ctx, team, rules); err != nil {
			return nil, err
		}
		longest = max(longest, entries[i].iteration)
	}
	rounds := rules.rounds(longest)
	for round := range rounds {
		for _, turn := range order(round, len(entries)) {
			e := entries[turn]
			if err := e.round(ctx, team, rules, rules.iterations(round, rounds, e.iteration)); err != nil {
				return nil, err
			}
		}
	}
	outcomes := make([]Outcome, len(entries))
	for i, e := range entries {
		outcomes[i] = e.Outcome
	}
	return outcomes, nil
}

// order returns a round's turns, the same on all ranks. They are shuffled, so that
// no runner always inherits one other's state, and every second round runs
// backwards, so that a steady drift favours none.
func order(round, runners int) []int {
	turns := rand.New(rand.NewPCG(uint64(round/2), 0)).Perm(runners)
	if round%2 == 1 {
		slices.Reverse(turns)
	}
	return turns
}

func (r Rules) rounds(longest time.Duration) int {
	if r.Iterations > 0 {
		return min(r.Iterations, maxRounds)
	}
	return min(max(int(r.Budget/longest), minRounds), maxRounds)
}

func (r Rules) iterations(round, rounds int, each time.Duration) int {
	if r.Iterations > 0 {
		return (r.Iterations + rounds - 1 - round) / rounds
	}
	return min(max(int(r.Budget/time.Duration(rounds)/each), 1), maxIterations)
}

// warmUp also learns the length of an iteration, and the loop's own cost.
func (e *entry) warmUp(ctx context.Context, team Team, rules Rules) error {
	e.iteration = shortIteration
	if rules.Warmups > 0 {
		if err := e.pace(ctx, team, rules.Batch, rules.Warmups); err != nil {
			return err
		}
	}
	// First calls set up connections and fault pages in, so they overstate.
	if pilot := int(rules.Budget / maxRounds / e.iteration); rules.Iterations == 0 && (pilot > 0 || rules.Warmups == 0) {
		if err := e.pace(ctx, team, rules.Batch, min(max(pilot, 1), maxIterations)); err != nil {
			return err
		}
	}
	ns := make([]float64, idleIterations)
	const many = 33
	e.Loop.Idle(1, ns)
	one := midMean(ns)
	e.Loop.Idle(many, ns)
	e.perCall = max((midMean(ns)-one)/(many-1), 0)
	e.overhead = one - e.perCall
	return nil
}

func (e *entry) pace(ctx context.Context, team Team, batch, iterations int) error {
	began := time.Now()
	if err := e.Loop.Time(ctx, batch, make([]float64, iterations)); err != nil {
		return err
	}
	each := []float64{float64(time.Since(began)) / float64(iterations)}
	err := team.Combine(ctx, each, Slowest)
	e.iteration = max(time.Duration(each[0]), 1)
	return err
}

func (e *entry) round(ctx context.Context, team Team, rules Rules, iterations int) error {
	if e.Foreign {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
	}
	batch, untimed := rules.Batch, 0
	if e.iteration < shortIteration && rules.Warmups > 0 {
		untimed = 1 + iterations/8
	}
	if rules.BackToBack {
		batch, iterations, untimed = batch*iterations, 1, min(untimed, 1)
	}
	ns := make([]float64, untimed+iterations)
	if err := e.Loop.Time(ctx, batch, ns); err != nil {
		return err
	}
	ns = ns[untimed:]
	for i := range ns {
		ns[i] = (ns[i]-e.overhead)/float64(batch) - e.perCall
	}
	if err := team.Combine(ctx, ns, rules.Over); err != nil {
		return err
	}
	const resolution = 1 // nanosecond
	e.Rounds = append(e.Rounds, max(midMean(ns)/float64(e.Per), resolution))
	e.Calls += batch * iterations
	return nil
}

// midMean returns the mean of the middle half of values, which it sorts. Like
// the median it ignores interruptions, but it resolves less than a clock tick.
func midMean(values []float64) float64 {
	slices.Sort(values)
	quarter := (len(values) + 1) / 4
	return stat.Mean(values[quarter:len(values)-quarter], nil)
}

// Quartiles returns the lower quartile, the median and the upper quartile.
func Quartiles(values []float64) (low, median, high float64) {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return sorted[n/4], (sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[n-1-n/4]
}

// Speedup returns the median, over the rounds, of other's time divided by o's.
func (o Outcome) Speedup(other Outcome) float64 {
	ratios := make([]float64, len(o.Rounds))
	for i, ns := range o.Rounds {
		ratios[i] = other.Rounds[i] / ns
	}
	_, median, _ := Quartiles(ratios)
	return median
}

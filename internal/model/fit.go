package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/tutti/tutti/collective/schedule"
)

// Point is the measured time of a job.
type Point struct {
	Job
	Seconds float64
	// Others, if the algorithm is not known, may have run instead. The fastest counts.
	Others []schedule.Algorithm
}

const (
	// A fit times each job dozens of times, so it takes to closed forms early.
	fittedRanks = 64
	// maxFittedSteps bounds the memory of a fit, to 1 GiB.
	maxFittedSteps = 64 << 20
)

// Fit finds the times, none negative, with the least sum of squared relative errors.
// Those on which no point depends keep their values from start. It goes through the
// [stages] that the points allow, and keeps each only if it cuts the error by a tenth.
//
// A job's time is linear in the parameters as long as its critical path stays the
// same, so Fit solves the linear problem for the current paths until they settle.
func Fit(points []Point, start Machine) (Machine, error) {
	var s sample
	steps := 0
	for i, p := range points {
		costs, err := start.costs(p, fittedRanks)
		if err != nil {
			return start, fmt.Errorf("measurement %d: %w", i+1, err)
		}
		for _, c := range costs {
			if c.played != nil {
				steps += c.played.length()
			}
		}
		if s = append(s, observation{costs, p.Seconds}); steps > maxFittedSteps {
			return start, fmt.Errorf("the measured schedules have over %d steps in all: fit fewer", maxFittedSteps)
		}
	}
	if len(s) == 0 {
		return start, errNoPoints
	}
	best, least := start, math.Inf(1)
	for _, unknowns := range stages(points) {
		if m, norm := s.settle(best, unknowns); norm < 0.9*least-1e-6 {
			best, least = m, norm
		}
	}
	return best, nil
}

// An unknown is some parameters that are fitted as one, in the proportions of [Typical].
type unknown []parameter

// stages returns ever more unknowns, each list in the order in which Fit prefers them when data
// cannot tell them apart. One curve of time against size shows only one latency and one rate:
// any more would follow its noise, and mislead on other numbers of ranks.
func stages(points []Point) [][]unknown {
	type curve struct {
		algorithm           string
		collective          schedule.Collective
		ranks, ranksPerHost int
	}
	curves := map[curve]bool{}
	var within, between, reduces, guessed bool
	for _, p := range points {
		curves[curve{p.Algorithm.Name(), p.Collective, p.Ranks, p.RanksPerHost}] = true
		within, between = within || p.RanksPerHost != 1, between || 0 < p.RanksPerHost && p.RanksPerHost < p.Ranks
		reduces, guessed = reduces || p.Collective.Reduces(), guessed || len(p.Others) > 0
	}
	latency, rates := unknown{withinLatency}, unknown{}
	if between {
		latency, rates = unknown{betweenLatency}, unknown{betweenPerByte}
	}
	if within {
		rates = append(rates, withinPerByte)
	}
	if reduces {
		rates = append(rates, computePerByte)
	}
	basic := []unknown{{withinLatency}, {withinPerByte}, {betweenLatency}, {betweenPerByte}, {computePerByte}, {callTime}}
	switch {
	case len(curves) == 1:
		return [][]unknown{{latency, rates}}
	case guessed:
		return [][]unknown{{latency, rates}, basic}
	}
	// Most measurements confuse gaps and overheads with latency, so these come last.
	return [][]unknown{basic, slices.Concat(basic, []unknown{{withinGap}, {betweenGap}, {withinOverhead}, {betweenOverhead}})}
}

var errNoPoints = errors.New("there are no measurements to compare the model with")

// Errors returns the median and the largest difference between prediction and
// measurement, as fractions of the measured time.
func (m Machine) Errors(points []Point) (median, worst float64, err error) {
	var sizes []float64
	for i, p := range points {
		costs, err := m.costs(p, maxQuadraticRanks)
		if err != nil {
			return 0, 0, fmt.Errorf("measurement %d: %w", i+1, err)
		}
		_, residual := observation{costs, p.Seconds}.fastest(m)
		sizes = append(sizes, math.Abs(residual))
	}
	if len(sizes) == 0 {
		return 0, 0, errNoPoints
	}
	slices.Sort(sizes)
	return (sizes[(len(sizes)-1)/2] + sizes[len(sizes)/2]) / 2, sizes[len(sizes)-1], nil
}

// costs returns those of the point's algorithms that have a schedule for it: at least one.
func (m Machine) costs(p Point, playedRanks int) (costs []cost, err error) {
	if p.Seconds == 0 || !isTime(p.Seconds) {
		return nil, fmt.Errorf("%v seconds is not a positive time", p.Seconds)
	}
	for _, p.Algorithm = range append([]schedule.Algorithm{p.Algorithm}, p.Others...) {
		var c cost
		if c, err = m.newCost(p.Job, playedRanks); err == nil {
			costs = append(costs, c)
		} else if !SitsOut(err) {
			return nil, err
		}
	}
	if len(costs) > 0 {
		err = nil
	}
	return costs, err
}

type observation struct {
	costs   []cost
	seconds float64
}

// fastest also returns its relative error, with the sign.
func (o observation) fastest(m Machine) (fastest cost, residual float64) {
	residual = math.Inf(1)
	for _, c := range o.costs {
		if r := c.seconds(m)/o.seconds - 1; r < residual {
			fastest, residual = c, r
		}
	}
	return fastest, residual
}

type sample []observation

// at returns the sample with only the algorithms that are fastest on m, and its errors.
func (s sample) at(m Machine) (narrowed sample, residuals []float64) {
	narrowed, residuals = make(sample, len(s)), make([]float64, len(s))
	workers := min(runtime.GOMAXPROCS(0), 8)
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() {
			for i := first; i < len(s); i += workers {
				c, residual := s[i].fastest(m)
				narrowed[i], residuals[i] = observation{[]cost{c}, s[i].seconds}, residual
			}
		})
	}
	wg.Wait()
	return narrowed, residuals
}

// settle also returns the norm of the errors.
func (s sample) settle(m Machine, unknowns []unknown) (best Machine, least float64) {
	const maxIterations, maxSetbacks = 12, 2
	for _, u := range unknowns {
		if len(u) > 1 {
			u.set(&m, *m.parameters()[u[0]])
		}
	}
	narrowed, residuals := s.at(m)
	best, least = m, floats.Norm(residuals, 2)
	for i, setbacks, previous := 0, 0, least; i < maxIterations && setbacks <= maxSetbacks; i++ {
		m = narrowed.refit(m, residuals, unknowns)
		narrowed, residuals = s.at(m)
		norm := floats.Norm(residuals, 2)
		if norm < least {
			best, least = m, norm
		} else {
			setbacks++
		}
		if math.Abs(norm-previous) <= 1e-3*norm+1e-9 {
			break
		}
		previous = norm
	}
	return best, least
}

// refit solves for the critical paths that the jobs have on m.
func (s sample) refit(m Machine, residuals []float64, unknowns []unknown) Machine {
	var columns [][]float64
	var felt []unknown
	target := floats.ScaleTo(make([]float64, len(s)), -1, residuals)
	for _, u := range unknowns {
		// A smaller nudge would magnify the jumps at which two messages swap places in a queue.
		nudged, value := m, *m.parameters()[u[0]]
		nudge := 0.01 * cmp.Or(value, u[0].scale())
		u.set(&nudged, value+nudge)
		_, slope := s.at(nudged)
		if floats.Sub(slope, residuals); floats.Max(slope) > 1e-12 {
			floats.Scale(1/nudge, slope)
			floats.AddScaled(target, value, slope)
			columns, felt = append(columns, slope), append(felt, u)
		}
	}
	for i, value := range nonNegativeWeights(columns, target) {
		felt[i].set(&m, value)
	}
	return m
}

// set gives the first parameter a value, and the others theirs in proportion.
func (u unknown) set(m *Machine, value float64) {
	for _, p := range u {
		*m.parameters()[p] = value * (p.scale() / u[0].scale())
	}
}

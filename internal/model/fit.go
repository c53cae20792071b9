package model

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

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
// Those on which no point depends keep their values from start. So do overheads and gaps,
// which most measurements confuse with latency, unless they cut the error by a tenth.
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
	basic, basicError := s.settle(start, basicParameters)
	if full, fullError := s.settle(basic, len(start.parameters())); fullError < 0.9*basicError-1e-6 {
		return full, nil
	}
	return basic, nil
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
	for _, o := range s {
		c, residual := o.fastest(m)
		narrowed, residuals = append(narrowed, observation{[]cost{c}, o.seconds}), append(residuals, residual)
	}
	return narrowed, residuals
}

// settle fits the first free parameters, and returns the norm of the errors too.
func (s sample) settle(m Machine, free int) (best Machine, least float64) {
	const maxIterations, maxSetbacks = 12, 2
	narrowed, residuals := s.at(m)
	best, least = m, floats.Norm(residuals, 2)
	for i, setbacks, previous := 0, 0, least; i < maxIterations && setbacks <= maxSetbacks; i++ {
		m = narrowed.refit(m, residuals, free)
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
func (s sample) refit(m Machine, residuals []float64, free int) Machine {
	var columns [][]float64
	var unknowns []*float64
	fitted, typical := m, Typical()
	typical.Within.Overhead, typical.Between.Overhead = typical.Within.Gap, typical.Between.Gap
	target := floats.ScaleTo(make([]float64, len(s)), -1, residuals)
	for i, value := range m.parameters()[:free] {
		// A smaller nudge would magnify the jumps at which two messages swap places in a queue.
		nudged, nudge := m, 0.01*max(*value, *typical.parameters()[i])
		*nudged.parameters()[i] += nudge
		_, slope := s.at(nudged)
		if floats.Sub(slope, residuals); floats.Max(slope) > 1e-12 {
			floats.Scale(1/nudge, slope)
			floats.AddScaled(target, *value, slope)
			columns, unknowns = append(columns, slope), append(unknowns, fitted.parameters()[i])
		}
	}
	for i, value := range nonNegativeWeights(columns, target) {
		*unknowns[i] = value
	}
	return fitted
}

// nonNegativeWeights returns the weights for which the sum of the columns is
// nearest to the target. The optimum is the unconstrained one on some subset of the
// columns, and there are few enough to try every subset.
func nonNegativeWeights(columns [][]float64, target []float64) []float64 {
	best, least := make([]float64, len(columns)), math.Inf(1)
	for subset := 1; subset < 1<<len(columns); subset++ {
		weights, residual := leastSquares(columns, target, subset)
		if residual < least-1e-6 && floats.Min(weights) >= 0 {
			best, least = weights, residual
		}
	}
	return best
}

// leastSquares uses the columns whose bits are set. The residual is infinite if
// they are not independent.
func leastSquares(columns [][]float64, target []float64, subset int) (weights []float64, residual float64) {
	rows := len(columns[0])
	var used []int
	var scaled []float64
	for i, column := range columns {
		if subset>>i&1 != 0 {
			// Seconds and seconds per byte lie many orders of magnitude apart.
			used = append(used, i)
			scaled = append(scaled, floats.ScaleTo(make([]float64, rows), 1/floats.Max(column), column)...)
		}
	}
	a, b := mat.NewDense(len(used), rows, scaled).T(), mat.NewVecDense(rows, target)
	var x, miss mat.VecDense
	if len(used) > rows || x.SolveVec(a, b) != nil {
		return nil, math.Inf(1)
	}
	weights = make([]float64, len(columns))
	for k, i := range used {
		weights[i] = x.AtVec(k) / floats.Max(columns[i])
	}
	miss.MulVec(a, &x)
	miss.SubVec(&miss, b)
	return weights, miss.Norm(2)
}

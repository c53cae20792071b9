package model

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// Point is the measured time of a job.
type Point struct {
	Job
	Seconds float64
}

// Fitted is a machine with its errors on the points that it was fitted to, each
// as a fraction of the measured time.
type Fitted struct {
	Machine
	MedianError, WorstError float64
}

// Fit finds the parameters, none negative, with the least sum of squared relative
// errors. Those on which no point depends keep their values from start.
//
// A job's time is linear in the parameters as long as its critical path stays the
// same, so Fit solves the linear problem for the current paths until they settle.
func Fit(points []Point, start Machine) (Fitted, error) {
	s, err := newSample(points, start)
	if err != nil {
		return Fitted{}, err
	}
	const maxIterations = 8
	best, least := start, floats.Norm(s.residuals(start), 2)
	for m, i := start, 0; i < maxIterations; i++ {
		m = s.refit(m)
		if norm := floats.Norm(s.residuals(m), 2); norm < least {
			best, least = m, norm
		}
	}
	median, worst := s.errors(best)
	return Fitted{best, median, worst}, nil
}

// Errors returns the median and the largest difference between prediction and
// measurement, as fractions of the measured time.
func (m Machine) Errors(points []Point) (median, worst float64, err error) {
	s, err := newSample(points, m)
	if err != nil {
		return 0, 0, err
	}
	median, worst = s.errors(m)
	return median, worst, nil
}

type sample struct {
	costs   []cost
	seconds []float64
}

func newSample(points []Point, m Machine) (s sample, err error) {
	if len(points) == 0 {
		return s, errors.New("there are no measurements to compare the model with")
	}
	for i, p := range points {
		if !(p.Seconds > 0) || math.IsInf(p.Seconds, 0) {
			return s, fmt.Errorf("measurement %d: %v seconds is not a positive time", i+1, p.Seconds)
		}
		c, err := newCost(p.Job)
		if err != nil {
			return s, fmt.Errorf("measurement %d: %w", i+1, err)
		}
		s.costs, s.seconds = append(s.costs, c), append(s.seconds, p.Seconds)
	}
	return s, m.validate()
}

// residuals returns the relative errors, with their signs.
func (s sample) residuals(m Machine) []float64 {
	residuals := make([]float64, len(s.costs))
	for i, c := range s.costs {
		residuals[i] = c.seconds(m)/s.seconds[i] - 1
	}
	return residuals
}

func (s sample) errors(m Machine) (median, worst float64) {
	sizes := s.residuals(m)
	for i := range sizes {
		sizes[i] = math.Abs(sizes[i])
	}
	slices.Sort(sizes)
	return stat.Quantile(0.5, stat.Empirical, sizes, nil), sizes[len(sizes)-1]
}

// refit solves for the critical paths that the jobs have on m.
func (s sample) refit(m Machine) Machine {
	var columns [][]float64
	var unknowns []*float64
	fitted, typical, base := m, Typical(), s.residuals(m)
	for i, value := range m.parameters() {
		nudged, nudge := m, 1e-4*max(*value, *typical.parameters()[i])
		*nudged.parameters()[i] += nudge
		slope := s.residuals(nudged)
		floats.Sub(slope, base)
		if floats.Scale(1/nudge, slope); floats.Max(slope) > 0 {
			columns, unknowns = append(columns, slope), append(unknowns, fitted.parameters()[i])
		}
	}
	for i, value := range nonNegativeWeights(columns) {
		*unknowns[i] = value
	}
	return fitted
}

// nonNegativeWeights returns the weights for which the sum of the columns is
// nearest to all ones. The optimum is the unconstrained one on some subset of the
// columns, and there are few enough to try every subset.
func nonNegativeWeights(columns [][]float64) []float64 {
	best, least := make([]float64, len(columns)), math.Inf(1)
	for subset := 1; subset < 1<<len(columns); subset++ {
		weights, residual := leastSquares(columns, subset)
		if residual < least-1e-6 && floats.Min(weights) >= 0 {
			best, least = weights, residual
		}
	}
	return best
}

// leastSquares uses the columns whose bits are set. The residual is infinite if
// they are not independent.
func leastSquares(columns [][]float64, subset int) (weights []float64, residual float64) {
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
	a, ones := mat.NewDense(len(used), rows, scaled).T(), mat.NewVecDense(rows, slices.Repeat([]float64{1}, rows))
	var x, miss mat.VecDense
	if len(used) > rows || x.SolveVec(a, ones) != nil {
		return nil, math.Inf(1)
	}
	weights = make([]float64, len(columns))
	for k, i := range used {
		weights[i] = x.AtVec(k) / floats.Max(columns[i])
	}
	miss.MulVec(a, &x)
	miss.SubVec(&miss, ones)
	return weights, miss.Norm(2)
}

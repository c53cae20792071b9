// Package poisson solves -∇²u = f on the unit square, with u = 0 on its edge, by
// conjugate gradients. Each rank holds a strip of the grid's rows.
package poisson

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// Problem is an N by N grid of unknowns, and the residual to reach on it,
// relative to the right-hand side.
type Problem struct {
	N         int
	Tolerance float64
}

// Default is the problem that the example solves when it is given no flags.
var Default = Problem{N: 128, Tolerance: 1e-8}

// Source is f.
func Source(x, y float64) float64 { return x * math.Exp(3*y) }

// Solution is one rank's part of the answer.
type Solution struct {
	// U holds the rank's rows, one after another.
	U          *mat.VecDense
	Iterations int
	// Residual is |b - Au| / |b| over the whole grid, computed afresh from U.
	Residual float64
}

// Sum replaces x with its sum over the ranks of c.
type Sum func(ctx context.Context, c *runtime.Comm, x []float64) error

// Allreduce is the usual [Sum].
func Allreduce(ctx context.Context, c *runtime.Comm, x []float64) error {
	return collective.Allreduce(ctx, c, x, x, collective.Sum)
}

// Solve returns this rank's part of a solution whose residual it has checked. It
// is collective, and c has at most one rank for each row.
func Solve(ctx context.Context, c *runtime.Comm, problem Problem, sum Sum) (Solution, error) {
	if problem.N < c.Size() {
		return Solution{}, fmt.Errorf("a grid of %d rows cannot give a row to each of %d ranks", problem.N, c.Size())
	}
	if !(problem.Tolerance > 0) {
		return Solution{}, fmt.Errorf("the tolerance is %g: it must be positive", problem.Tolerance)
	}
	s := newStrip(c, problem.N, sum)
	b := s.rightHandSide()
	bb, err := s.dot(ctx, b, b)
	if err != nil {
		return Solution{}, err
	}
	// The iteration's own residual drifts from the true one, so it aims lower.
	goal := problem.Tolerance / 2
	u, iterations, err := conjugateGradients(ctx, s, b, bb, goal*goal*bb)
	if err != nil {
		return Solution{}, err
	}

	r := s.newVector()
	if err := s.multiply(ctx, r, u); err != nil {
		return Solution{}, err
	}
	r.SubVec(b, r)
	rr, err := s.dot(ctx, r, r)
	if err != nil {
		return Solution{}, err
	}
	residual := math.Sqrt(rr / bb)
	if !(residual <= problem.Tolerance) {
		return Solution{}, fmt.Errorf("the residual is %.2e after %d iterations, above the tolerance %g", residual, iterations, problem.Tolerance)
	}
	return Solution{U: u, Iterations: iterations, Residual: residual}, nil
}

// conjugateGradients iterates from u = 0, where the residual's square is rr, until
// that is at most goal. An allreduce gives every rank the same bits, so all ranks
// stop at the same iteration.
func conjugateGradients(ctx context.Context, s *strip, b *mat.VecDense, rr, goal float64) (u *mat.VecDense, iterations int, err error) {
	u, ap := s.newVector(), s.newVector()
	r, p := mat.VecDenseCopyOf(b), mat.VecDenseCopyOf(b)
	for limit := 20 * s.n; rr > goal && iterations < limit; iterations++ {
		if err := s.multiply(ctx, ap, p); err != nil {
			return nil, 0, err
		}
		pap, err := s.dot(ctx, p, ap)
		if err != nil {
			return nil, 0, err
		}
		u.AddScaledVec(u, rr/pap, p)
		r.AddScaledVec(r, -rr/pap, ap)

		previous := rr
		if rr, err = s.dot(ctx, r, r); err != nil {
			return nil, 0, err
		}
		p.AddScaledVec(r, rr/previous, p)
	}
	return u, iterations, nil
}

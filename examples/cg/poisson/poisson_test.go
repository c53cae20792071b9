package poisson_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/examples/cg/poisson"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// direct solves the same equations by factorising their dense matrix.
func direct(t *testing.T, n int) []float64 {
	a, b, h := mat.NewSymDense(n*n, nil), mat.NewVecDense(n*n, nil), 1/float64(n+1)
	for k := range n * n {
		row, column := k/n, k%n
		b.SetVec(k, h*h*poisson.Source(float64(column+1)*h, float64(row+1)*h))
		a.SetSym(k, k, 4)
		if column > 0 {
			a.SetSym(k, k-1, -1)
		}
		if row > 0 {
			a.SetSym(k, k-n, -1)
		}
	}
	var u mat.VecDense
	require.NoError(t, u.SolveVec(a, b))
	return u.RawVector().Data
}

func TestSolveMatchesADirectSolver(t *testing.T) {
	problem := poisson.Problem{N: 9, Tolerance: 1e-12}
	want := direct(t, problem.N)
	for _, ranks := range []int{1, 2, 3, 4, 7, 9} {
		ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
			solution, err := poisson.Solve(ctx, world, problem, poisson.Allreduce)
			if err != nil {
				return err
			}
			got, _, err := collective.AllgatherV(ctx, world, nil, solution.U.RawVector().Data)
			assert.InDeltaSlice(t, want, got, 1e-11, "%d ranks", ranks)
			return err
		})
	}
}

func TestSolveFails(t *testing.T) {
	for says, problem := range map[string]poisson.Problem{
		"above the tolerance 1e-20": {N: 9, Tolerance: 1e-20},
		"it must be positive":       {N: 9},
		"a row to each of 3 ranks":  {N: 2, Tolerance: 1e-8},
	} {
		err := ranktest.Try(t, 3, func(ctx context.Context, world *runtime.Comm) error {
			_, err := poisson.Solve(ctx, world, problem, poisson.Allreduce)
			return err
		})
		assert.ErrorContains(t, err, says)
	}
}

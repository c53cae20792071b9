package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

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

package poisson

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/tutti/tutti/runtime"
)

const haloTag = 0

// strip is one rank's rows of the grid, with the two operations that communicate.
type strip struct {
	comm           *runtime.Comm
	sum            Sum
	n, first, rows int
	// The halos are the neighbours' nearest rows. At the grid's edge they stay zero.
	above, below []float64
	scalar       [1]float64
}

func newStrip(c *runtime.Comm, n int, sum Sum) *strip {
	first, end := c.Rank()*n/c.Size(), (c.Rank()+1)*n/c.Size()
	return &strip{comm: c, sum: sum, n: n, first: first, rows: end - first, above: make([]float64, n), below: make([]float64, n)}
}

func (s *strip) newVector() *mat.VecDense { return mat.NewVecDense(s.rows*s.n, nil) }

// row returns row i of v, or the halo just outside it.
func (s *strip) row(v *mat.VecDense, i int) []float64 {
	switch i {
	case -1:
		return s.above
	case s.rows:
		return s.below
	}
	return v.RawVector().Data[i*s.n:][:s.n]
}

func (s *strip) rightHandSide() *mat.VecDense {
	b, h := s.newVector(), 1/float64(s.n+1)
	for i := range s.rows {
		for j := range s.n {
			b.SetVec(i*s.n+j, h*h*Source(float64(j+1)*h, float64(s.first+i+1)*h))
		}
	}
	return b
}

// dot returns the dot product over the whole grid.
func (s *strip) dot(ctx context.Context, a, b *mat.VecDense) (float64, error) {
	s.scalar[0] = mat.Dot(a, b)
	err := s.sum(ctx, s.comm, s.scalar[:])
	return s.scalar[0], err
}

// multiply sets dst to the five-point Laplacian of v.
func (s *strip) multiply(ctx context.Context, dst, v *mat.VecDense) error {
	if err := s.exchangeHalos(ctx, v); err != nil {
		return err
	}
	for i := range s.rows {
		out, up, row, down := s.row(dst, i), s.row(v, i-1), s.row(v, i), s.row(v, i+1)
		left := 0.0
		for j, centre := range row {
			right := 0.0
			if j+1 < len(row) {
				right = row[j+1]
			}
			out[j] = 4*centre - left - right - up[j] - down[j]
			left = centre
		}
	}
	return nil
}

// exchangeHalos swaps edge rows with both neighbours. Even ranks begin with the one
// below and odd ranks with the one above, so that all pairs swap at once.
func (s *strip) exchangeHalos(ctx context.Context, v *mat.VecDense) error {
	for turn := range 2 {
		peer, edge, halo := s.comm.Rank()+1, s.row(v, s.rows-1), s.below
		if (s.comm.Rank()+turn)%2 == 1 {
			peer, edge, halo = s.comm.Rank()-1, s.row(v, 0), s.above
		}
		if peer < 0 || peer == s.comm.Size() {
			peer = runtime.NoRank
		}
		if _, err := runtime.SendRecv(ctx, s.comm, peer, haloTag, edge, peer, haloTag, halo); err != nil {
			return err
		}
	}
	return nil
}

package main

import (
	"math"
	"math/cmplx"
)

// Particles circle in a uniform magnetic field, and an electric field makes the circles drift
// along x. Vectors are complex numbers. Lengths are in cells, and times in substeps.
const (
	substeps = 200             // in a step, after which particles change cells
	drift    = 0.05 / substeps // a cell in 20 steps
	angle    = 0.3 / substeps  // by which a velocity turns in a substep
	fastest  = 0.5 * angle     // the speed of the widest circle, whose radius is half a cell
	margin   = 1e-6            // how far rounding may take a particle from its closed form
)

var turn = cmplx.Rect(1, angle)

type particle struct {
	ID       int
	Position complex128 // not wrapped round the plane's edges
	Velocity complex128
}

// plasma is the problem: a periodic plane of Side x Side cells, and its particles.
type plasma struct{ Side, Particles int }

// start returns a particle as it is at first. Their density falls along x.
func (p plasma) start(id int) particle {
	spread := func(irrational float64) float64 { return math.Mod(float64(id)*irrational, 1) }
	along := (float64(id) + 0.5) / float64(p.Particles)
	position := complex(float64(p.Side)*(1-math.Pow(1-along, 0.25)), float64(p.Side)*spread(math.Phi))
	return particle{id, position, drift + cmplx.Rect(fastest*spread(math.Sqrt2), 2*math.Pi*spread(math.E))}
}

// advance takes one step.
func (q *particle) advance() {
	position, velocity := q.Position, q.Velocity
	for range substeps {
		position += velocity
		velocity = drift + (velocity-drift)*turn
	}
	q.Position, q.Velocity = position, velocity
}

// after returns the position that so many steps lead to: the sum of a geometric series.
func (q particle) after(steps int) complex128 {
	n := float64(steps * substeps)
	return q.Position + complex(n*drift, 0) + (q.Velocity-drift)*(1-cmplx.Rect(1, n*angle))/(1-turn)
}

// index is a cell's column and row.
type index [2]int

func (p plasma) cellOf(q particle) index {
	wrap := func(x float64) int { return (int(math.Floor(x))%p.Side + p.Side) % p.Side }
	return index{wrap(real(q.Position)), wrap(imag(q.Position))}
}

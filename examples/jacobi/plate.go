package main

import "math"

const (
	// topEdge is the temperature along the top. The other three edges are at 0.
	topEdge = 100

	// Convergence is measured every checkEvery sweeps, and acted on that many
	// sweeps later, which gives the ranks time to agree in the background.
	checkEvery = 16
)

// plate is some of the plate's rows, framed by one more cell on every side.
type plate struct {
	cells, next [][]float64
	sweeps      int
}

func newPlate(rows, columns int, atTop bool) *plate {
	framed := func() [][]float64 {
		cells := make([][]float64, rows+2)
		for i := range cells {
			cells[i] = make([]float64, columns+2)
		}
		if atTop {
			for j := range cells[0] {
				cells[0][j] = topEdge
			}
		}
		return cells
	}
	return &plate{cells: framed(), next: framed()}
}

// sweep sets every cell to the mean of its four neighbours, and returns the
// largest change.
func (p *plate) sweep() (change float64) {
	for i := 1; i < len(p.cells)-1; i++ {
		up, row, down, next := p.cells[i-1], p.cells[i], p.cells[i+1], p.next[i]
		for j := 1; j < len(row)-1; j++ {
			next[j] = (up[j] + down[j] + row[j-1] + row[j+1]) / 4
			if d := math.Abs(next[j] - row[j]); d > change {
				change = d
			}
		}
	}
	p.cells, p.next = p.next, p.cells
	p.sweeps++
	return change
}

// interior returns the cells without their frame, row by row.
func (p *plate) interior() (cells []float64) {
	for _, row := range p.cells[1 : len(p.cells)-1] {
		cells = append(cells, row[1:len(row)-1]...)
	}
	return cells
}

func solveSerially(n int, tolerance float64) *plate {
	p := newPlate(n, n, true)
	for change, steady := math.Inf(1), false; !steady; {
		steady = change < tolerance
		for range checkEvery {
			change = p.sweep()
		}
	}
	return p
}

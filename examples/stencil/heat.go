package main

import (
	"context"

	"github.com/tutti/tutti/grid"
)

type field = grid.Array[float64]

// eachCell visits this rank's block, with global coordinates.
func eachCell(f *field, visit func(cell *float64, i, j, k int)) {
	lo, hi := f.Bounds()
	for i := lo[0]; i < hi[0]; i++ {
		for j := lo[1]; j < hi[1]; j++ {
			for k := lo[2]; k < hi[2]; k++ {
				visit(f.Elem(i, j, k), i, j, k)
			}
		}
	}
}

// heatCorner sets a brick in one corner of the cube to 100 degrees.
func heatCorner(f *field, n int) {
	eachCell(f, func(cell *float64, i, j, k int) {
		if i <= n/2 && j <= n/3 && k <= n/4 {
			*cell = 100
		}
	})
}

// advance makes one step from now to next.
func advance(ctx context.Context, next, now *field) error {
	exchange := now.StartExchange(ctx)

	// These indices count within the view, in which the block is from 1 up to the extent less 1.
	extent := now.View().Shape()
	var lo, hi [3]int
	for axis := range lo {
		lo[axis] = min(2, extent[axis]-1)
		hi[axis] = max(lo[axis], extent[axis]-2)
	}
	smooth(next, now, lo, hi) // the interior, which needs no halo

	if err := exchange.Wait(); err != nil {
		return err
	}
	for axis := range lo { // the rim, in two slabs for each axis, which grow the box to the whole block
		below, above := hi, lo
		below[axis], above[axis] = lo[axis], hi[axis]
		lo[axis], hi[axis] = 1, extent[axis]-1
		smooth(next, now, lo, below)
		smooth(next, now, above, hi)
	}
	return nil
}

// smooth sets each cell from lo up to hi to the mean of the 27 round it.
func smooth(next, now *field, lo, hi [3]int) {
	dst, src, extent := next.View().Run(0), now.View().Run(0), now.View().Shape()
	row, plane := extent[2], extent[1]*extent[2]
	for i := lo[0]; i < hi[0]; i++ {
		for j := lo[1]; j < hi[1]; j++ {
			for k := lo[2]; k < hi[2]; k++ {
				at, sum := i*plane+j*row+k, 0.0
				for p := at - plane; p <= at+plane; p += plane {
					for r := p - row; r <= p+row; r += row {
						sum += src[r-1] + src[r] + src[r+1]
					}
				}
				dst[at] = sum / 27
			}
		}
	}
}

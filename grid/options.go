package grid

import (
	"fmt"
	"math"
	"slices"

	"github.com/tutti/tutti/internal/blocks"
	"github.com/tutti/tutti/internal/element"
)

const (
	maxAxes = 32 // as in NumPy 1
	// These are in bytes. The first keeps sums over all axes within an int.
	maxArray = math.MaxInt >> 7
	maxBlock = min(1<<40, math.MaxInt)
)

// Option is an option of [New].
type Option func(*spec)

// Halo sets how many cells the halo reaches beyond the block, on every side. The default is 0.
// It may be wider than a neighbour's block, or than a periodic axis.
func Halo(width int) Option { return func(s *spec) { s.width = width } }

// Periodic joins the two ends of each of the given axes, which count from 0. Beyond the ends
// of other axes, the halo is the program's to fill: no exchange writes there.
func Periodic(axes ...int) Option {
	return func(s *spec) { s.periodic = append(s.periodic, axes...) }
}

// spec is the arguments of New.
type spec struct {
	shape, periodic []int
	width           int
}

func newSpec(shape []int, opts []Option) *spec {
	s := &spec{shape: slices.Clone(shape)}
	for _, opt := range opts {
		if opt != nil {
			opt(s)
		}
	}
	slices.Sort(s.periodic)
	s.periodic = slices.Compact(s.periodic)
	return s
}

func (s *spec) describe(t *element.Layout) string {
	name := t.String()
	if t.Fields() != name {
		name += " (" + t.Fields() + ")"
	}
	return fmt.Sprintf("shape %v, Halo(%d), Periodic%v, %s", s.shape, s.width, s.periodic, name)
}

func (s *spec) periodicAxes() []bool {
	periodic := make([]bool, len(s.shape))
	for _, axis := range s.periodic {
		periodic[axis] = true
	}
	return periodic
}

// divide checks the arguments, with the same outcome on all ranks.
func (s *spec) divide(t *element.Layout, ranks int) (none blocks.Division, err error) {
	size := max(t.Size(), 1)
	switch {
	case t.Err() != nil:
		return none, t.Err()
	case len(s.shape) == 0 || len(s.shape) > maxAxes:
		return none, fmt.Errorf("the shape has %d axes, but needs 1 to %d", len(s.shape), maxAxes)
	case slices.Min(s.shape) < 1:
		return none, fmt.Errorf("shape %v needs at least one cell on each axis", s.shape)
	case !fits(s.shape, 0, maxArray/size):
		return none, fmt.Errorf("shape %v of %v is too large: the limit is %d bytes", s.shape, t, maxArray)
	case s.width < 0:
		return none, fmt.Errorf("the halo's width %d is negative", s.width)
	}
	for _, axis := range s.periodic {
		if axis < 0 || axis >= len(s.shape) {
			return none, fmt.Errorf("periodic axis %d is out of range for shape %v", axis, s.shape)
		}
	}
	division := blocks.Divide(s.shape, ranks)
	if largest := division.Block(0).Shape(); !fits(largest, s.width, maxBlock/size) {
		return none, fmt.Errorf("a block of %v %v with a halo of %d is too large: the limit is %d bytes", largest, t, s.width, maxBlock)
	}
	return division, nil
}

// fits reports whether a shape with its halo has at most limit cells.
func fits(shape []int, width, limit int) bool {
	for _, extent := range shape {
		if extent > limit || width > (limit-extent)/2 {
			return false
		}
		limit /= extent + 2*width
	}
	return true
}

// Package grid is an N-dimensional array that is divided among ranks, one block each. A halo
// round each block holds copies of its neighbours' cells. Arrays are saved and loaded in
// parallel, as NumPy's .npy files.
package grid

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/agree"
	"github.com/tutti/tutti/internal/blocks"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/runtime"
)

// Array is one rank's block of an array, with its halo. T must not contain pointers.
//
// Exchange, StartExchange, Save and Load are collective: all ranks make them in the same
// order, from one goroutine at a time. Their messages never meet any others.
type Array[T any] struct {
	halos, files *runtime.Comm
	division     blocks.Division
	block        blocks.Box
	cells[T]
	exchange
}

// New returns a zeroed array of the given shape. It is collective, and ranks that differ in
// shape, type or options get [runtime.ErrMismatch].
//
// It picks the blocks with the least surface, among those that leave the fewest ranks
// without cells. The blocks depend only on the shape and the number of ranks.
func New[T any](ctx context.Context, c *runtime.Comm, shape []int, opts ...Option) (*Array[T], error) {
	const call = "grid.New"
	if c == nil {
		return nil, engine.NilComm(call)
	}
	defer core(c).Whole(call).End()
	s, layout := newSpec(shape, opts), element.Of[T]()
	if err := agree.OnCall(ctx, c, call, s.describe(layout)); err != nil {
		return nil, err
	}
	division, err := s.divide(layout, c.Size())
	if err != nil {
		return nil, core(c).BadArgument(call, err)
	}
	a := &Array[T]{division: division, block: division.Block(c.Rank())}
	if a.halos, err = c.Dup(ctx); err == nil {
		a.files, err = c.Dup(ctx)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	framed := a.block.Clone()
	for axis := range shape {
		framed.Lo[axis] -= s.width
		framed.Hi[axis] += s.width
	}
	a.cells = newCells(make([]T, framed.Len()), framed, datahandler.RowMajor)
	a.plan(division.Halo(c.Rank(), s.width, s.periodicAxes()))
	return a, nil
}

func core(c *runtime.Comm) *engine.Comm { return (*engine.Comm)(c) }

// Bounds returns this rank's block in global coordinates: from lo up to, but not including,
// hi. The block is empty if they are equal on any axis.
func (a *Array[T]) Bounds() (lo, hi []int) { return slices.Clone(a.block.Lo), slices.Clone(a.block.Hi) }

// Elem returns the address of the cell at global coordinates, from lo - width up to
// hi + width. Like indexing, it panics on any others.
func (a *Array[T]) Elem(at ...int) *T {
	box, offset := &a.box, 0
	inside := len(at) == len(box.Lo)
	for axis := 0; inside && axis < len(at); axis++ {
		lo, hi := box.Lo[axis], box.Hi[axis]
		inside = lo <= at[axis] && at[axis] < hi
		offset = offset*(hi-lo) + at[axis] - lo
	}
	if !inside {
		panic(fmt.Sprintf("grid: %v is outside this rank's block and halo, from %v up to %v", slices.Clone(at), box.Lo, box.Hi))
	}
	return &a.data[offset]
}

// View returns the block with its halo, in row-major order. Its index 0 on each axis is
// lo - width. Its Run(0) is the one slice that holds it all, for loops to index.
func (a *Array[T]) View() *datahandler.View[T] { return a.view }

// Close ends this rank's exchanges, saves and loads, and never waits. The cells stay usable.
// Closing nil, or closing twice, does nothing.
func (a *Array[T]) Close() error {
	if a == nil {
		return nil
	}
	a.closed.Store(true)
	return errors.Join(a.halos.Close(), a.files.Close())
}

package main

import (
	"context"
	"fmt"
	"math/cmplx"

	"github.com/tutti/tutti/collection"
)

// cell is an element of the collection. The cells are all the state, so a checkpoint of them is enough.
type cell struct {
	Plasma    plasma
	Steps     int // taken so far
	Particles []particle
	Early     []particle // from neighbours that have taken the present step before this cell
}

// crossing is the particles that enter a cell in one step.
type crossing struct {
	Steps     int
	Particles []particle
}

// Push advances the cell's particles, and sends on those that leave it.
func (c *cell) Push(ctx context.Context, _ struct{}) error {
	cells, here := collection.Self[index, cell](ctx)
	staying, leaving := c.Particles[:0], map[index][]particle{}
	for _, q := range c.Particles {
		q.advance()
		if to := c.Plasma.cellOf(q); to == here {
			staying = append(staying, q)
		} else {
			leaving[to] = append(leaving[to], q)
		}
	}
	staying = append(staying, c.Early...)
	c.Steps, c.Particles, c.Early = c.Steps+1, staying, nil
	for to, particles := range leaving {
		if err := collection.Send(ctx, cells, to, (*cell).Enter, crossing{c.Steps, particles}); err != nil {
			return err
		}
	}
	return nil
}

// Enter takes in a neighbour's particles.
func (c *cell) Enter(_ context.Context, in crossing) error {
	if in.Steps > c.Steps {
		c.Early = append(c.Early, in.Particles...)
	} else {
		c.Particles = append(c.Particles, in.Particles...)
	}
	return nil
}

// check compares the cell's particles with their closed form.
func (c *cell) check(here index, steps int) error {
	for _, q := range c.Particles {
		want := c.Plasma.start(q.ID).after(steps)
		if !(cmplx.Abs(q.Position-want) <= margin) || c.Plasma.cellOf(q) != here {
			return fmt.Errorf("particle %d is at %v in cell %v, but belongs at %v", q.ID, q.Position, here, want)
		}
	}
	return nil
}

// Pic pushes particles through a plane of cells, which are the elements of a collection. The
// particles crowd at one side and drift, so the ranks' loads do too, and Balance moves cells.
// In the end every particle must be where its closed form says.
//
//	go run ./examples/pic -ranks 4
//	go build ./examples/pic && tutti run -n 2 ./pic -crowd -balance 0
//	tutti run -n 2 ./pic -steps 50 -checkpoint state && tutti run -n 3 ./pic -checkpoint state
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"time"

	"github.com/tutti/tutti/collection"
	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

type proxy = collection.Proxy[index, cell]

type settings struct {
	plasma
	steps, balanceEvery, saveEvery int
	crowd                          bool
	checkpoint                     string
}

func main() {
	var s settings
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	flag.IntVar(&s.Side, "side", 16, "columns and rows of cells")
	flag.IntVar(&s.Particles, "particles", 50000, "number of particles")
	flag.IntVar(&s.steps, "steps", 100, "the step at which to stop")
	flag.IntVar(&s.balanceEvery, "balance", 5, "steps between calls of Balance, or 0 for none")
	flag.BoolVar(&s.crowd, "crowd", false, "start with every cell on rank 0, instead of in strips")
	flag.StringVar(&s.checkpoint, "checkpoint", "", "folder to save in, and to restart from if it has a checkpoint")
	flag.IntVar(&s.saveEvery, "save", 25, "steps between checkpoints")
	flag.Parse()
	if min(s.Side, s.Particles, s.saveEvery) < 1 || min(s.steps, s.balanceEvery) < 0 {
		log.Fatal("-side, -particles and -save must be positive, and -steps and -balance not negative")
	}
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		if world.Rank() != 0 {
			return run(ctx, world, s, io.Discard)
		}
		return run(ctx, world, s, os.Stdout)
	}, runtime.Ranks(*ranks))
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm, s settings, out io.Writer) error {
	cells, first, err := restart(ctx, world, s)
	if errors.Is(err, fs.ErrNotExist) {
		cells, err = collection.New(ctx, world, "cells", ownCells(world, s))
	}
	if err != nil {
		return err
	}
	began, moved := time.Now(), 0
	for step := first; step < s.steps; step++ {
		err := world.Epoch(ctx, func(ctx context.Context) error {
			if world.Rank() != 0 {
				return nil
			}
			return collection.Broadcast(ctx, cells, (*cell).Push, struct{}{})
		})
		if err != nil {
			return err
		}
		if s.balanceEvery > 0 && (step-first)%s.balanceEvery == 0 {
			report, err := cells.Balance(ctx)
			if err != nil {
				return err
			}
			moved += report.Moved
			fmt.Fprintf(out, "step %d: imbalance %.3f -> %.3f, %d moved\n", step+1, report.Before, report.After, report.Moved)
		}
		if s.checkpoint != "" && ((step+1)%s.saveEvery == 0 || step+1 == s.steps) {
			if err := cells.Save(ctx, s.checkpoint); err != nil {
				return err
			}
		}
	}
	took := time.Since(began).Round(time.Millisecond)
	if err := verify(ctx, world, cells, s); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d particles on %d ranks: steps %d to %d in %v, with %d moves of cells; all match the closed form\n",
		s.Particles, world.Size(), first, s.steps, took, moved)
	return nil
}

// ownCells returns the cells that start on this rank.
func ownCells(world *runtime.Comm, s settings) map[index]*cell {
	own := map[index]*cell{}
	for x := range s.Side {
		owner := x * world.Size() / s.Side
		if s.crowd {
			owner = 0
		}
		for y := 0; y < s.Side && owner == world.Rank(); y++ {
			own[index{x, y}] = &cell{Plasma: s.plasma}
		}
	}
	for id := range s.Particles {
		q := s.start(id)
		if c := own[s.cellOf(q)]; c != nil {
			c.Particles = append(c.Particles, q)
		}
	}
	return own
}

// restart returns the checkpoint's cells and the steps that they have taken, or fs.ErrNotExist.
func restart(ctx context.Context, world *runtime.Comm, s settings) (cells proxy, steps int, err error) {
	if s.checkpoint == "" {
		return cells, 0, fs.ErrNotExist
	}
	if cells, err = collection.Load[index, cell](ctx, world, "cells", s.checkpoint); err != nil {
		return cells, 0, err
	}
	taken := []int{0} // a rank may have no cell to ask
	for _, c := range cells.Local() {
		if c.Plasma != s.plasma || c.Steps > s.steps {
			return cells, 0, fmt.Errorf("%s is of -side %d -particles %d, after %d steps", s.checkpoint, c.Plasma.Side, c.Plasma.Particles, c.Steps)
		}
		taken[0] = c.Steps
	}
	err = collective.Allreduce(ctx, world, taken, taken, collective.Max)
	return cells, taken[0], err
}

// verify checks each particle's place, and by the count and sum of their IDs that none is lost or doubled.
func verify(ctx context.Context, world *runtime.Comm, cells proxy, s settings) error {
	sums := make([]int, 2)
	for at, c := range cells.Local() {
		if err := c.check(at, s.steps); err != nil {
			return err
		}
		for _, q := range c.Particles {
			sums[0], sums[1] = sums[0]+1, sums[1]+q.ID
		}
	}
	if err := collective.Allreduce(ctx, world, sums, sums, collective.Sum); err != nil {
		return err
	}
	if n := s.Particles; sums[0] != n || sums[1] != n*(n-1)/2 {
		return fmt.Errorf("particles were lost or doubled: there are %d of %d, whose IDs add up to %d", sums[0], n, sums[1])
	}
	return nil
}

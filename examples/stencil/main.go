// Stencil diffuses heat through a periodic cube with a 27-point stencil. It computes the
// interior of each block while the halo is under way, and writes checkpoints that NumPy opens.
// Started again, on any number of ranks, it goes on from the latest, to the same bytes.
//
//	go run ./examples/stencil -ranks 8 -steps 40 -dir heat
//	go build ./examples/stencil && mpirun -n 5 ./stencil -steps 100 -dir heat
//	python3 -c 'import numpy; print(numpy.load("heat/step-000100.npy").max())'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/runtime"
)

type config struct {
	n, steps, every int
	dir             string
}

func main() {
	var c config
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	flag.IntVar(&c.n, "n", 48, "cells along each edge of the cube")
	flag.IntVar(&c.steps, "steps", 40, "the step to stop at")
	flag.IntVar(&c.every, "every", 20, "steps between checkpoints")
	flag.StringVar(&c.dir, "dir", "", "folder for checkpoints; by default there are none")
	flag.Parse()
	if c.steps < 1 || c.every < 1 {
		log.Fatal("-steps and -every must be positive")
	}
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		return run(ctx, world, c, os.Stdout)
	}, runtime.Ranks(*ranks))
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm, c config, out io.Writer) error {
	shape, opts := []int{c.n, c.n, c.n}, []grid.Option{grid.Halo(1), grid.Periodic(0, 1, 2)}
	now, err := grid.New[float64](ctx, world, shape, opts...)
	if err != nil {
		return err
	}
	defer now.Close()
	next, err := grid.New[float64](ctx, world, shape, opts...)
	if err != nil {
		return err
	}
	defer next.Close()

	first, err := c.latest(ctx, world)
	if err != nil {
		return err
	}
	if first == 0 {
		heatCorner(now, c.n)
	} else if err := now.Load(ctx, c.checkpoint(first)); err != nil {
		return err
	}
	for step := first + 1; step <= c.steps; step++ {
		if err := advance(ctx, next, now); err != nil {
			return err
		}
		now, next = next, now
		if c.dir != "" && (step%c.every == 0 || step == c.steps) {
			if err := now.Save(ctx, c.checkpoint(step)); err != nil {
				return err
			}
		}
	}

	hottest := []float64{0}
	eachCell(now, func(cell *float64, _, _, _ int) { hottest[0] = max(hottest[0], *cell) })
	if err := collective.Reduce(ctx, world, hottest, hottest, collective.Max, 0); err != nil || world.Rank() != 0 {
		return err
	}
	fmt.Fprintf(out, "%d^3 cells on %d ranks, from step %d to %d: hottest %.6f degrees\n", c.n, world.Size(), first, c.steps, hottest[0])
	return nil
}

func (c config) checkpoint(step int) string {
	return filepath.Join(c.dir, fmt.Sprintf("step-%06d.npy", step))
}

// latest returns the step of the checkpoint to go on from, or 0. A file that is there is whole.
func (c config) latest(ctx context.Context, world *runtime.Comm) (int, error) {
	latest := []int{0}
	if world.Rank() == 0 && c.dir != "" {
		made := os.MkdirAll(c.dir, 0o777)
		files, err := os.ReadDir(c.dir)
		if err != nil {
			return 0, errors.Join(made, err)
		}
		for _, file := range files {
			var step int
			if _, err := fmt.Sscanf(file.Name(), "step-%d.npy", &step); err == nil && step <= c.steps {
				latest[0] = max(latest[0], step)
			}
		}
	}
	err := collective.Broadcast(ctx, world, latest, 0)
	return latest[0], err
}

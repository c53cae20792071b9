package main

import (
	"context"
	"fmt"
	"log"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

type solver struct{ total []float64 }

// Summed runs on every rank once the allreduce is complete.
func (s *solver) Summed(_ context.Context, sum []float64) error {
	s.total = sum
	fmt.Println(s.total)
	return nil
}

func main() {
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		x := []float64{float64(world.Rank()), 1}

		// Blocking, as in MPI.
		if err := collective.Allreduce(ctx, world, x, x, collective.Max); err != nil {
			return err
		}

		// Asynchronous, on an object group, as in vt.
		solvers, err := objgroup.New(ctx, world, "solver", &solver{})
		if err != nil {
			return err
		}
		return world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Allreduce(ctx, solvers, (*solver).Summed, x, x, collective.Sum,
				collective.Using(collective.Rabenseifner))
		})
	}, runtime.Ranks(4))
	if err != nil {
		log.Fatal(err)
	}
}

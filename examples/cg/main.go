// Cg solves Poisson's equation on a square grid by conjugate gradients, with gonum
// vectors, halo exchange and allreduce, and checks the residual of its answer.
// The solver is in package poisson.
//
//	go run ./examples/cg -ranks 4 -n 200
//	go build ./examples/cg && tutti run -n 4 ./cg
//	go build ./examples/cg && mpirun -n 4 ./cg
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/tutti/tutti/examples/cg/poisson"
	"github.com/tutti/tutti/runtime"
)

func main() {
	problem := poisson.Default
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	flag.IntVar(&problem.N, "n", problem.N, "rows and columns of the grid")
	flag.Float64Var(&problem.Tolerance, "tolerance", problem.Tolerance, "residual to reach, relative to the right-hand side")
	flag.Parse()
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		return run(ctx, world, problem, os.Stdout)
	}, runtime.Ranks(*ranks))
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm, problem poisson.Problem, out io.Writer) error {
	// Ranks beyond the number of rows have no work: a negative color leaves them out.
	color := 0
	if world.Rank() >= max(problem.N, 1) {
		color = -1
	}
	workers, err := world.Split(ctx, color, world.Rank())
	if err != nil || workers == nil {
		return err
	}
	defer workers.Close()

	began := time.Now()
	solution, err := poisson.Solve(ctx, workers, problem, poisson.Allreduce)
	if err != nil {
		return err
	}
	if workers.Rank() == 0 {
		fmt.Fprintf(out, "%d x %d grid on %d ranks: residual %.2e after %d iterations, in %v\n", problem.N, problem.N,
			workers.Size(), solution.Residual, solution.Iterations, time.Since(began).Round(time.Microsecond))
	}
	return nil
}

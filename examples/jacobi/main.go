// Jacobi diffuses heat through a square plate until it is steady. An object group
// holds the plate in strips, which messages alone drive: no rank ever waits in a
// collective. The result must equal a serial run's, bit for bit.
//
//	go run ./examples/jacobi -ranks 4 -n 100
//	go build ./examples/jacobi && tutti run -n 4 ./jacobi
//	go build ./examples/jacobi && mpirun -n 4 ./jacobi
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

func main() {
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	n := flag.Int("n", 63, "rows and columns of the plate")
	tolerance := flag.Float64("tolerance", 1e-5, "the plate is steady when no cell changes by this much in a sweep")
	flag.Parse()
	if *n < 1 || !(*tolerance > 0) {
		log.Fatal("-n and -tolerance must be positive")
	}
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		return run(ctx, world, *n, *tolerance, os.Stdout)
	}, runtime.Ranks(*ranks))
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, world *runtime.Comm, n int, tolerance float64, out io.Writer) error {
	// Ranks beyond the number of rows have no work: a negative color leaves them out.
	color := 0
	if world.Rank() >= n {
		color = -1
	}
	workers, err := world.Split(ctx, color, world.Rank())
	if err != nil || workers == nil {
		return err
	}
	defer workers.Close()

	began := time.Now()
	part, err := solve(ctx, workers, n, tolerance)
	if err != nil {
		return err
	}
	took := time.Since(began).Round(time.Microsecond)

	cells, _, err := collective.GatherV(ctx, workers, nil, part.interior(), 0)
	if err != nil || workers.Rank() != 0 {
		return err
	}
	if serial := solveSerially(n, tolerance); part.sweeps != serial.sweeps || !slices.Equal(cells, serial.interior()) {
		return errors.New("the result differs from the serial one")
	}
	fmt.Fprintf(out, "%d x %d plate on %d ranks: steady after %d sweeps, in %v; centre %.2f degrees; equals the serial answer\n",
		n, n, workers.Size(), part.sweeps, took, cells[n/2*n+n/2])
	return nil
}

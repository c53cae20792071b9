// Allreduce has an object group sum int32 vectors, short and long, by recursive
// doubling and by Rabenseifner's algorithm. It verifies every sum and prints the
// time from the call to the handler.
//
//	go run ./examples/allreduce -ranks 4
//	go build ./examples/allreduce && tutti run -n 4 ./allreduce
//	go build ./examples/allreduce && mpirun -n 4 ./allreduce
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

const rounds = 51

func main() {
	ranks := flag.Int("ranks", 2, "number of goroutine ranks, unless a launcher starts the program")
	flag.Parse()
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		return run(ctx, world, os.Stdout)
	}, runtime.Ranks(*ranks))
	if err != nil {
		log.Fatal(err)
	}
}

// adder is the group's object. Each rank has one.
type adder struct {
	sum     []int32
	arrived time.Time
}

// Summed runs on every rank once an allreduce is complete.
func (a *adder) Summed(_ context.Context, sum []int32) error {
	a.sum, a.arrived = sum, time.Now()
	return nil
}

func run(ctx context.Context, world *runtime.Comm, out io.Writer) error {
	adders, err := objgroup.New(ctx, world, "adder", &adder{})
	if err != nil {
		return err
	}
	if world.Rank() != 0 {
		out = io.Discard
	}
	fmt.Fprintf(out, "%d ranks; median of %d calls, on the slowest rank of each\n", world.Size(), rounds)
	for _, length := range []int{2, 65536} {
		for _, algorithm := range []collective.Algorithm{collective.RecursiveDoubling, collective.Rabenseifner} {
			took, err := measure(ctx, adders, algorithm, length)
			if err != nil {
				return fmt.Errorf("%s of %d elements: %w", algorithm.Name(), length, err)
			}
			fmt.Fprintf(out, "%6d int32  %-18s %9.1f µs  correct\n", length, algorithm.Name(), took.Seconds()*1e6)
		}
	}
	return nil
}

// measure returns the median time of one allreduce.
func measure(ctx context.Context, adders objgroup.Proxy[adder], algorithm collective.Algorithm, length int) (time.Duration, error) {
	world, local := adders.Comm(), adders.Local()
	dst, src := make([]int32, length), make([]int32, length)
	times := make([]time.Duration, rounds)
	for round := range rounds {
		for i := range src {
			src[i] = int32((world.Rank() + 1) * (i + round))
		}
		if err := collective.Barrier(ctx, world); err != nil {
			return 0, err
		}
		// Allreduce returns at once. Epoch returns when Summed has run on all ranks.
		began := time.Now()
		err := world.Epoch(ctx, func(ctx context.Context) error {
			return objgroup.Allreduce(ctx, adders, (*adder).Summed, dst, src, collective.Sum, collective.Using(algorithm))
		})
		if err != nil {
			return 0, err
		}
		if err := verify(local.sum, world.Size(), round); err != nil {
			return 0, err
		}
		times[round] = local.arrived.Sub(began)
	}
	// The blocking form needs no object, and takes named types such as a Duration.
	if err := collective.Allreduce(ctx, world, times, times, collective.Max); err != nil {
		return 0, err
	}
	slices.Sort(times)
	return times[rounds/2], nil
}

func verify(sum []int32, ranks, round int) error {
	for i, got := range sum {
		if want := int32(ranks * (ranks + 1) / 2 * (i + round)); got != want {
			return fmt.Errorf("element %d is %d, not %d", i, got, want)
		}
	}
	return nil
}

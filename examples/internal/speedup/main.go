// Speedup times whole runs of the cg and train examples against the same code with
// MPI_Allreduce in place of collective.Allreduce. The two take turns in one launch.
//
//	go build ./examples/internal/speedup && mpirun -n 2 ./speedup
//
// Nothing else differs: cg's halos go through tutti in both. MPI gets one blocking,
// in-place call for each sum. Train's own sums go through Comm.Go, except in the
// rows marked blocking.
//
// The fixed cost of calling C from Go is measured and taken off MPI's times. A long
// call can cost more on a rank that is bound to one core, where Go's scheduler takes
// its only processor away. So run it with GOMAXPROCS=2 too, and quote the lower ratio.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	goruntime "runtime"
	"text/tabwriter"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/examples/cg/poisson"
	"github.com/tutti/tutti/examples/train/network"
	"github.com/tutti/tutti/runtime"
)

func main() {
	rounds := flag.Int("rounds", 9, "timed runs of each program with each library")
	flag.Parse()
	if *rounds < 1 {
		log.Fatal("-rounds must be positive")
	}
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		return report(ctx, world, *rounds, os.Stdout)
	})
	if err != nil {
		log.Fatal(err)
	}
}

// programs returns each example as it runs by default, and with less work between
// its sums, as when more ranks share the problem.
func programs(m *mpiSums) []program {
	smallGrid, smallBatch := poisson.Default, network.Default
	smallGrid.N, smallBatch.Batch = 32, 4
	return []program{
		{"cg", solver(poisson.Default, poisson.Allreduce), solver(poisson.Default, m.float64s)},
		{fmt.Sprint("cg -n ", smallGrid.N), solver(smallGrid, poisson.Allreduce), solver(smallGrid, m.float64s)},
		{"train", trainer(network.Default, network.Float32), trainer(network.Default, m.float32s)},
		{fmt.Sprint("train -batch ", smallBatch.Batch), trainer(smallBatch, network.Float32), trainer(smallBatch, m.float32s)},
		{"train, blocking", trainer(network.Default, blocking), trainer(network.Default, m.float32s)},
		{fmt.Sprint("train -batch ", smallBatch.Batch, ", blocking"), trainer(smallBatch, blocking), trainer(smallBatch, m.float32s)},
	}
}

// blocking is a network.Sum that is complete when it returns, as MPI's is.
func blocking(ctx context.Context, c *runtime.Comm, bucket []float32) (wait func() error) {
	return done(collective.Allreduce(ctx, c, bucket, bucket, collective.Sum))
}

// done allocates only on failure.
func done(err error) (wait func() error) {
	if err != nil {
		return func() error { return err }
	}
	return func() error { return nil }
}

func solver(problem poisson.Problem, sum poisson.Sum) contender {
	return func(ctx context.Context, c *runtime.Comm) (func() float64, error) {
		solution, err := poisson.Solve(ctx, c, problem, sum)
		return func() float64 { return solution.U.Norm(2) }, err
	}
}

func trainer(config network.Config, sum network.Sum) contender {
	return func(ctx context.Context, c *runtime.Comm) (func() float64, error) {
		trained, err := network.Train(ctx, c, config, sum)
		return func() float64 { return float64(trained.Loss()) }, err
	}
}

func report(ctx context.Context, world *runtime.Comm, rounds int, out io.Writer) error {
	m, err := openMPI()
	if err != nil {
		return err
	}
	perCall, err := m.costOfCalling()
	if err != nil {
		return err
	}
	if world.Rank() != 0 {
		out = io.Discard
	}
	fmt.Fprintf(out, "%s, %d ranks, GOMAXPROCS %d: medians of %d alternating runs, on the slowest rank of each\n",
		m.comm.Library.Version, world.Size(), goruntime.GOMAXPROCS(0), rounds)
	fmt.Fprintf(out, "A call of MPI from Go costs %.0f ns, which is taken off MPI's times.\n\n", perCall*1e9)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "program\tallreduces\ttutti\tMPI\ttaken off\tspeed-up\trange")
	for _, p := range programs(m) {
		m.calls = 0
		r, err := p.race(ctx, world, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		calls := m.calls / (warmUps + rounds)
		allowance := float64(calls) * perCall
		ratios := r.ratios(allowance)
		fmt.Fprintf(table, "%s\t%d\t%.3f ms\t%.3f ms\t%.3f ms\t%.2fx\t%.2f to %.2f\n", p.name, calls, median(r.tutti)*1e3,
			(median(r.mpi)-allowance)*1e3, allowance*1e3, median(ratios), ratios[0], ratios[rounds-1])
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return m.comm.Free()
}

// Halo races grid's Exchange against MPI with subarray types, called from C, on the same
// memory in one launch. scripts/halo.sh builds and starts it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"
	"unsafe"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/grid"
	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/runtime"
)

// ways names those of c/halo.c, in its order.
var ways = []string{
	"26 Isend and Irecv", "26 persistent requests", "Neighbor_alltoallw",
	"6 Sendrecv", "Isend and Irecv by axis", "6 Sendrecv, last axis first", "Isend and Irecv by axis, last first",
	"by hand, with no subarray types",
}

// rival holds the entry points of c/halo.c.
type rival struct {
	library           *mpi.Library
	open, time, close dynlib.Function
}

// contender returns the seconds that some exchanges take, after one that is not timed.
type contender func(calls int) (float64, error)

func main() {
	path := flag.String("rival", "", "c/halo.c, compiled as a shared library")
	rounds := flag.Int("rounds", 15, "turns of each contender")
	flag.Parse()
	mpi.RequestSingleThread()
	err := runtime.Run(context.Background(), func(ctx context.Context, world *runtime.Comm) error {
		r := &rival{library: mpi.Active()}
		if r.library == nil || *rounds < 1 {
			return errors.New("this needs mpirun and at least one round: see scripts/halo.sh")
		}
		err := dynlib.Load(*path, map[string]*dynlib.Function{"halo_open": &r.open, "halo_time": &r.time, "halo_close": &r.close})
		if err != nil {
			return err
		}
		if err := race(ctx, world, r, 64, 50, *rounds); err != nil {
			return err
		}
		return race(ctx, world, r, 256, 5, *rounds)
	})
	if err != nil {
		log.Fatal(err)
	}
}

// call needs any memory in args to be on the heap.
func (r *rival) call(f *dynlib.Function, args ...uintptr) error {
	r.library.Lock()
	defer r.library.Unlock()
	return r.library.Check(f.Name, f.Call(args...))
}

func race(ctx context.Context, world *runtime.Comm, r *rival, n, calls, rounds int) error {
	a, err := grid.New[float64](ctx, world, []int{n * world.Size(), n, n}, grid.Halo(1), grid.Periodic(0, 1, 2))
	if err != nil {
		return err
	}
	defer a.Close()
	cells := a.View().Run(0)
	if err := r.call(&r.open, uintptr(unsafe.Pointer(&cells[0])), uintptr(n)); err != nil {
		return err
	}
	names := append([]string{"Exchange", "StartExchange and Wait"}, ways...)
	contenders := []contender{
		timed(func() error { return a.Exchange(ctx) }),
		timed(func() error { return a.StartExchange(ctx).Wait() }),
	}
	ours := len(contenders)
	for way := range ways {
		contenders = append(contenders, func(calls int) (float64, error) {
			err := r.call(&r.time, uintptr(way), uintptr(calls), uintptr(unsafe.Pointer(&elapsed)))
			return elapsed, err
		})
	}

	wrong := make([]int, len(contenders))
	for i, run := range contenders {
		visit(a, world.Size(), func(cell *float64, want float64, own bool) {
			if *cell = -1; own {
				*cell = want
			}
		})
		if _, err := run(0); err != nil {
			return err
		}
		visit(a, world.Size(), func(cell *float64, want float64, _ bool) {
			if *cell != want {
				wrong[i]++
			}
		})
	}
	seconds := make([]float64, len(contenders)*rounds)
	order := rand.New(rand.NewPCG(1, 1)) // the same on all ranks
	for round := range rounds {
		for _, i := range order.Perm(len(contenders)) {
			if err := collective.Barrier(ctx, world); err != nil {
				return err
			}
			if seconds[i*rounds+round], err = contenders[i](calls); err != nil {
				return err
			}
		}
	}
	err = errors.Join(r.call(&r.close), collective.Allreduce(ctx, world, seconds, seconds, collective.Max),
		collective.Allreduce(ctx, world, wrong, wrong, collective.Sum))
	if err != nil || world.Rank() != 0 {
		return err
	}

	fmt.Printf("%s, %d ranks, blocks of %d^3: medians of %d turns of %d calls\n", r.library.Version, world.Size(), n, rounds, calls)
	var medians []float64
	for i, turns := range slices.Collect(slices.Chunk(seconds, rounds)) {
		slices.Sort(turns)
		medians = append(medians, turns[rounds/2]/float64(calls))
		fmt.Printf("  %-36s %9.1f us  %d wrong\n", names[i], medians[i]*1e6, wrong[i])
	}
	byHand := len(medians) - 1
	fmt.Printf("  Exchange is %.2fx as fast as the best with subarray types, and %.2fx as fast as by hand\n",
		slices.Min(medians[ours:byHand])/medians[0], medians[byHand]/medians[0])
	if slices.Max(wrong[:ours]) > 0 {
		return errors.New("the halo is wrong")
	}
	return nil
}

// elapsed is where C stores a time. It is global, since a stack may move.
var elapsed float64

func timed(exchange func() error) contender {
	return func(calls int) (float64, error) {
		err := exchange()
		began := time.Now()
		for ; calls > 0 && err == nil; calls-- {
			err = exchange()
		}
		return time.Since(began).Seconds(), err
	}
}

// visit calls f with each cell of the block and its halo, and a number that only that cell
// of the array has.
func visit(a *grid.Array[float64], ranks int, f func(cell *float64, want float64, own bool)) {
	lo, hi := a.Bounds()
	n, cells := hi[1], a.View().Run(0)
	for i := lo[0] - 1; i <= hi[0]; i++ {
		for j := -1; j <= n; j++ {
			row := ((i+n*ranks)%(n*ranks)*n + (j+n)%n) * n
			own := lo[0] <= i && i < hi[0] && 0 <= j && j < n
			f(&cells[0], float64(row+n-1), false)
			for k := range n {
				f(&cells[1+k], float64(row+k), own)
			}
			f(&cells[n+1], float64(row), false)
			cells = cells[n+2:]
		}
	}
}

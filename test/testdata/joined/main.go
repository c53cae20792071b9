// Command joined initialises MPI itself, through cgo, and calls Run in between
// its own MPI calls. Its argument is the thread level: single or multiple.
package main

/*
#include <mpi.h>
#include <stdint.h>

static int rank_in(MPI_Comm c) { int r; MPI_Comm_rank(c, &r); return r; }
static int size_of(MPI_Comm c) { int n; MPI_Comm_size(c, &n); return n; }
static int sum_over(MPI_Comm c, int x) { int s; MPI_Allreduce(&x, &s, 1, MPI_INT, MPI_SUM, c); return s; }
static MPI_Comm world(void) { return MPI_COMM_WORLD; }
static uintptr_t handle(MPI_Comm c) { return (uintptr_t)c; }
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	goruntime "runtime"
	"slices"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

func init() { goruntime.LockOSThread() }

// agree checks that tutti and MPI see the same ranks and compute the same sum.
func agree(own C.MPI_Comm) func(context.Context, *runtime.Comm) error {
	return func(ctx context.Context, c *runtime.Comm) error {
		if c.Rank() != int(C.rank_in(own)) || c.Size() != int(C.size_of(own)) {
			return fmt.Errorf("tutti has rank %d of %d, unlike MPI", c.Rank(), c.Size())
		}
		value := C.rank_in(C.world()) + 1
		want := int32(C.sum_over(own, value))
		sum := func(ctx context.Context, c *runtime.Comm) error {
			x := slices.Repeat([]int32{int32(value)}, 300_000)
			if err := collective.Allreduce(ctx, c, x, x, collective.Sum); err != nil {
				return err
			}
			if slices.Min(x) != want || slices.Max(x) != want {
				return fmt.Errorf("WRONG: the sum is not %d throughout", want)
			}
			return nil
		}
		return errors.Join(sum(ctx, c), c.Go(ctx, sum).Wait())
	}
}

func main() {
	if os.Args[1] == "multiple" {
		var provided C.int
		C.MPI_Init_thread(nil, nil, C.MPI_THREAD_MULTIPLE, &provided)
	} else {
		C.MPI_Init(nil, nil)
	}
	ctx, rank, size := context.Background(), C.rank_in(C.world()), C.size_of(C.world())
	var half C.MPI_Comm
	C.MPI_Comm_split(C.world(), rank%2, -rank, &half)
	for range 3 {
		if err := runtime.Run(ctx, agree(C.world())); err != nil {
			log.Fatal(err)
		}
		if err := runtime.Run(ctx, agree(half), runtime.MPIComm(uintptr(C.handle(half)))); err != nil {
			log.Fatal(err)
		}
	}
	C.MPI_Comm_free(&half)
	C.MPI_Finalize()
	if err := runtime.Run(ctx, func(context.Context, *runtime.Comm) error { return nil }); err != nil {
		fmt.Println("refused:", err)
	}
	fmt.Printf("ok %d of %d\n", rank, size)
}

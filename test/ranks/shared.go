//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// inMemoryLength is enough float32 for processes to reduce shared slices in memory.
const inMemoryLength = 300_007

// buffer returns n elements, which are shared unless ordinary is set. They do not
// begin where their allocation does.
func buffer(c *runtime.Comm, n int, ordinary bool) []float32 {
	if ordinary {
		return make([]float32, n)
	}
	x, err := runtime.Alloc[float32](c, n+1)
	if err != nil {
		panic(err)
	}
	return x[1:]
}

// sharedSlices runs collectives on shared slices, and then with ordinary ones on
// rank 1, on the world and within each host.
func sharedSlices(ctx context.Context, world *runtime.Comm) error {
	host, err := world.Split(ctx, world.Hosts()[world.Rank()], -world.Rank())
	if err != nil {
		return err
	}
	for _, c := range []*runtime.Comm{world, host} {
		for _, mixed := range []bool{false, true} {
			for _, n := range []int{20_011, inMemoryLength} {
				if err := errors.Join(sharedAllreduce(ctx, c, n, mixed), sharedBlocks(ctx, c, n/4, mixed)); err != nil {
					return fmt.Errorf("%d ranks, length %d, mixed %v: %w", c.Size(), n, mixed, err)
				}
			}
		}
	}
	return nil
}

func sharedAllreduce(ctx context.Context, c *runtime.Comm, n int, mixed bool) error {
	src, other := buffer(c, n, mixed && c.Rank() == 1), buffer(c, n, mixed && c.Rank() == 1)
	for _, a := range []collective.Algorithm{nil, collective.Rabenseifner, collective.RecursiveDoubling} {
		hosts := c.Hosts()
		if a != nil {
			hosts = flat(c.Size())
		}
		want := reduced(hosts, n, float, add)
		for _, dst := range [][]float32{other, src} {
			copy(src, input(float, c.Rank(), n))
			err := collective.Allreduce(ctx, c, dst, src, collective.Sum, collective.Using(a))
			got, path := slices.Clone(dst), collective.LastAlgorithm(c)
			clear(src) // no peer may still be reading
			clear(dst)
			if err := expect("Allreduce by "+path, err, got, want); err != nil {
				return err
			}
			inMemory := a == nil && !mixed && n == inMemoryLength && slices.Max(hosts) == 0
			if c.Size() > 1 && inMemory != (path == "in-memory") {
				return fmt.Errorf("WRONG: Allreduce took the path %s", path)
			}
		}
	}
	return nil
}

func sharedBlocks(ctx context.Context, c *runtime.Comm, n int, mixed bool) error {
	src, dst := buffer(c, n*c.Size(), mixed && c.Rank() == 1), buffer(c, n*c.Size(), mixed && c.Rank() == 1)
	copy(src, input(float, c.Rank(), len(src)))
	err := collective.Alltoall(ctx, c, dst, src)
	clear(src)
	if err := expect("Alltoall", err, dst, vector(len(dst), func(i int) float32 { return float(i/n, c.Rank()*n+i%n) })); err != nil {
		return err
	}
	own := dst[c.Rank()*n:][:n]
	copy(own, input(float, c.Rank(), n))
	err = collective.Allgather(ctx, c, dst, own)
	return expect("Allgather in place", err, dst, vector(len(dst), func(i int) float32 { return float(i/n, i%n) }))
}

// sumUntilError sums ones in shared slices until a call fails, and then checks
// that the slices are this rank's own again.
func sumUntilError(ctx context.Context, c *runtime.Comm, src, dst []float32, a collective.Algorithm) (stopped, wrong error) {
	copy(src, slices.Repeat([]float32{1}, len(src)))
	want := slices.Repeat([]float32{float32(c.Size())}, len(dst))
	for wrong == nil {
		if stopped = collective.Allreduce(ctx, c, dst, src, collective.Sum, collective.Using(a)); stopped != nil {
			clear(src)
			clear(dst)
			time.Sleep(time.Millisecond)
			return stopped, expect("a failed Allreduce", nil, dst, src)
		}
		wrong = expect("Allreduce", nil, dst, want)
	}
	return nil, wrong
}

// impatientSharer has one rank after another give up at some moment of an
// in-memory allreduce, or of one by loans. The world must stay usable.
func impatientSharer(ctx context.Context, world *runtime.Comm) error {
	src, dst := buffer(world, inMemoryLength, false), buffer(world, inMemoryLength, false)
	for trial := range 60 {
		c, err := world.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		patience := time.Hour
		if c.Rank() == trial/2%c.Size() {
			patience = time.Duration(trial) * 100 * time.Microsecond
		}
		limited, cancel := context.WithTimeout(ctx, patience)
		stopped, wrong := sumUntilError(limited, c, src, dst, []collective.Algorithm{nil, collective.Ring}[trial%2])
		cancel()
		if err := errors.Join(wrong, c.Close()); err != nil {
			return err
		}
		if !errors.Is(stopped, runtime.ErrCancelled) {
			return fmt.Errorf("WRONG: trial %d ended with: %w", trial, stopped)
		}
	}
	return sharedAllreduce(ctx, world, inMemoryLength, false)
}

// keepSharing prints its process and reduces in memory until the job fails.
func keepSharing(ctx context.Context, c *runtime.Comm) error {
	src, dst := buffer(c, 8*inMemoryLength, false), buffer(c, 8*inMemoryLength, false)
	if err := collective.Allreduce(ctx, c, dst, src, collective.Sum); err != nil {
		return err
	}
	fmt.Printf("pid %d %d\n", c.Rank(), os.Getpid())
	return errors.Join(sumUntilError(ctx, c, src, dst, nil))
}

//go:build linux

package main

import (
	"context"
	"fmt"
	goruntime "runtime"
	"strconv"
	"unsafe"

	"github.com/tutti/tutti/internal/dynlib"
	"github.com/tutti/tutti/internal/mpi"
	"github.com/tutti/tutti/runtime"
)

const openMPI = "libmpi.so.40"

// threadLevel is a global, so that it stays in place while MPI writes to it.
var threadLevel int32

// printThreadLevel prints the level at which Open MPI runs.
func printThreadLevel(ctx context.Context, c *runtime.Comm) error {
	var query dynlib.Function
	if err := dynlib.Load(mpi.Active().Path, map[string]*dynlib.Function{"MPI_Query_thread": &query}); err != nil {
		return err
	}
	query.Call(uintptr(unsafe.Pointer(&threadLevel)))
	fmt.Println("thread level", threadLevel)
	return sumRanks(ctx, c)
}

// runOnThreads takes a thread level, at which it initialises Open MPI, and then
// "same" or "other" for the thread of each Run.
func runOnThreads(args []string) error {
	goruntime.LockOSThread()
	level, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	if _, err := mpi.Load(openMPI); err != nil {
		return err
	}
	var initialize, finalize dynlib.Function
	if err := dynlib.Load(openMPI, map[string]*dynlib.Function{"MPI_Init_thread": &initialize, "MPI_Finalize": &finalize}); err != nil {
		return err
	}
	initialize.Call(0, 0, uintptr(level), uintptr(unsafe.Pointer(&threadLevel)))
	for _, thread := range args[1:] {
		done := make(chan error, 1)
		if thread == "same" {
			done <- run(sumRanks)
		} else {
			go func() { done <- run(sumRanks) }()
		}
		if err := <-done; err != nil {
			return err
		}
	}
	finalize.Call()
	return nil
}

//go:build linux

// Command ranks is the program that the tests in the parent folder start as
// the ranks of a job:
//
//	ranks [-hosts a,b,a] [-env 1:NAME=VALUE] SCENARIO [ARG...]
//
// Each rank prints "ok RANK of SIZE" if its scenario returns no error.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/runtime"
)

// A scenario is a whole program, given its arguments.
type scenario func(args []string) error

// inRun makes a scenario of one Run.
func inRun(body func(context.Context, *runtime.Comm) error) scenario {
	return func([]string) error { return run(body) }
}

func run(body func(context.Context, *runtime.Comm) error) error {
	return runtime.Run(context.Background(), body)
}

var scenarios = map[string]scenario{
	"sum":        inRun(sumRanks),
	"conform":    inRun(conform),
	"transport":  transportSuite,
	"protocol":   ownProtocol,
	"fail":       fail,
	"poll":       pollInput,
	"save":       save,
	"workload":   workload,
	"again":      runAgain,
	"child":      spawnChild,
	"hosts":      inRun(printHosts),
	"huge":       inRun(hugeVector),
	"recover":    inRun(recoverFromNil),
	"background": inRun(backgroundGoroutine),
	"crowd":      inRun(crowd),
	"unyielding": unyielding,
	"tags":       inRun(manyTags),
	"triangle":   inRun(triangle),
	"confined":   confined,
	"rdma":       overRDMA,
	"level":      inRun(printThreadLevel),
	"threads":    runOnThreads,
	"footprint":  footprint,
	"shared":     inRun(sharedSlices),
	"impatient":  inRun(impatientSharer),
	"alloc":      inRun(sumAllocated),
	"sharing":    inRun(keepSharing),
	"bounded":    bounded,
	"direct":     inRun(directTransfers),
	"overlaps":   overlaps,
	"deadlock":   inRun(deadlock),
	"pulls":      inRun(pulls),
	"no-pulls":   forbiddenPulls,
	"stopped":    inRun(stoppedSender),
	"late":       inRun(lateSender),
	"straggler":  inRun(straggler),
	"checkpoint": keepSaving,
	"full-disk":  fullDisk,
	"delayed":    delayOne,
	"signal":     awaitSignal,
	"cost":       profileCost,
}

// own is this process's rank, known before Run.
var own = launch.Started().Rank

// racing says that the tests built this program with the race detector.
var racing = os.Getenv("GORACE") != ""

func main() {
	log.SetFlags(0)
	flag.Func("hosts", "the TUTTI_HOST of each rank", func(names string) error {
		return os.Setenv("TUTTI_HOST", strings.Split(names, ",")[own])
	})
	flag.Func("env", "RANK:NAME=VALUE sets a variable on one rank", func(setting string) error {
		if setting, ok := strings.CutPrefix(setting, strconv.Itoa(own)+":"); ok {
			name, value, _ := strings.Cut(setting, "=")
			return os.Setenv(name, value)
		}
		return nil
	})
	flag.Parse()
	play, ok := scenarios[flag.Arg(0)]
	if !ok {
		log.Fatalf("unknown scenario %q", flag.Arg(0))
	}
	if err := play(flag.Args()[1:]); err != nil {
		log.Fatalf("error on %d: %v", own, err)
	}
	fmt.Printf("ok %d of %d\n", own, max(launch.Started().Size, 1))
}

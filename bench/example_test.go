package bench_test

import (
	"log"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench"
	"github.com/tutti/tutti/collective/schedule"
)

// renamed stands for an algorithm of your own.
type renamed struct{ schedule.Algorithm }

func (renamed) Name() string { return "mine" }

// Every command knows the program's algorithm by its name.
func ExampleCommands() {
	root := &cobra.Command{Use: "experiment"}
	root.AddCommand(bench.Commands(renamed{schedule.Ring})...)
	root.SetArgs(strings.Fields("model allreduce --algo mine,recursive-doubling --ranks 16 --sizes 64,1M " +
		"--call 0 --latency 1 --bandwidth 10 --compute 10 --core-cache 1M"))
	if err := root.Execute(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// parameters, in µs and GB/s: --call 0 --latency 1 --overhead 0 --gap 0.05 --bandwidth 10 --net-latency 2 --net-overhead 0 --net-gap 0.2 --net-bandwidth 12.5 --compute 10 --core-cache 1024K
	// assumed, neither given nor fitted: overhead, gap, net-latency, net-overhead, net-gap, net-bandwidth
	// error unknown: no measurements were given with --fit or --against
	//
	// allreduce float sum; ranks: 16; hosts: 1; predicted µs
	//    size   mine  recursive-doubling
	//    64 B  30.02               4.051
	//   1 MiB  324.9               870.9
	// fastest: recursive-doubling from 64 B, mine from 1 MiB
}

// This is a whole program: "prog bench allreduce --algo all" races its algorithm
// against the built-in ones.
func ExampleMain() {
	bench.Main(renamed{schedule.Ring})
}

package bench_test

import (
	"log"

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
	root.SetArgs([]string{"model", "allreduce", "--algo", "mine,recursive-doubling", "--ranks", "16", "--sizes", "8,1M"})
	if err := root.Execute(); err != nil {
		log.Fatal(err)
	}
}

// This is a whole program: "prog bench allreduce --algo all" races its algorithm
// against the built-in ones.
func ExampleMain() {
	bench.Main(renamed{schedule.Ring})
}

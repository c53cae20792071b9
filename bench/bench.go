// Package bench gives a program tutti's benchmark commands, with the program's
// own algorithms added to the built-in ones.
//
// The commands are bench, tune, import, plot, compare, model, explain and matrix.
// Each describes itself with --help.
package bench

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/cli"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/release"
)

// Commands returns the commands, for a program to add to its own. They know the
// given algorithms by name, and include them in "--algo all".
func Commands(algorithms ...schedule.Algorithm) []*cobra.Command {
	return cli.Commands(algorithms)
}

// Main runs the command that the program's arguments name. If that fails, it
// prints the error and exits with status 1.
func Main(algorithms ...schedule.Algorithm) {
	root := &cobra.Command{Use: filepath.Base(os.Args[0]), Version: "tutti " + release.Version(), SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(Commands(algorithms...)...)
	if err := root.Execute(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", root.Name(), err)
		os.Exit(1)
	}
}

// Command tutti starts jobs, measures collectives, replays loads and describes the machine.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/balance/replay"
	"github.com/tutti/tutti/bench"
	"github.com/tutti/tutti/internal/release"
)

// exitStatus is an error that has been reported, and only needs to be exited with.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	root := &cobra.Command{
		Use:           "tutti",
		Short:         "Collective communication for Go",
		Version:       release.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), preloadCommand(), infoCommand(), statusCommand(), replay.Command())
	root.AddCommand(bench.Commands()...)

	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tutti:", strings.TrimPrefix(err.Error(), "tutti: "))
		os.Exit(1)
	}
}

package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/internal/launch/spawn"
)

func runCommand() *cobra.Command {
	cfg := spawn.Config{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd := &cobra.Command{
		Use:   "run -n RANKS [flags] PROGRAM [ARG...]",
		Short: "Run a program as several processes on this machine, over shared memory",
		Long: `Run starts RANKS copies of PROGRAM, with TUTTI_RANK and TUTTI_SIZE set. It needs no MPI.

Rank 0 reads standard input, signals go to all ranks, and lines of output stay
whole. When a rank fails, the others have 30 s (TUTTI_GRACE) to save their work.
The job then ends, with that rank's exit status.`,
		RunE: func(_ *cobra.Command, args []string) error {
			if cfg.Command = args; len(args) == 0 {
				return errors.New("no program to run; usage: tutti run -n RANKS PROGRAM [ARG...]")
			}
			status, err := spawn.Run(cfg)
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows PROGRAM is the program's
	flags.IntVarP(&cfg.Ranks, "ranks", "n", 0, "number of processes")
	flags.BoolVar(&cfg.Tag, "tag", false, "start each line of output with [RANK]")
	flags.BoolVar(&cfg.Bind, "bind", true, "give each rank its own cores, if there are enough")
	cobra.CheckErr(cmd.MarkFlagRequired("ranks"))
	return cmd
}

package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/internal/status"
)

func statusCommand() *cobra.Command {
	var pids []int
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the ranks of your live jobs on this host are doing",
		Long: `Status shows, for each rank on this host, what it waits for or where it runs, and for
how long, and then the ranks that hold the others up. A job needs no flag for this.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			processes, errs := status.Ask(pids, patience)
			if len(processes)+len(errs) == 0 {
				return errors.New("no process of yours on this host is in runtime.Run")
			}
			return errors.Join(append(errs, status.Show(cmd.OutOrStdout(), processes))...)
		},
	}
	cmd.Flags().IntSliceVarP(&pids, "pid", "p", nil, "ask only these processes")
	cmd.Flags().DurationVar(&patience, "timeout", 5*time.Second, "how long to wait for a process's answer")
	return cmd
}

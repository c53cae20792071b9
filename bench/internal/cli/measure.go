package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tutti/tutti/bench/internal/race"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/sweep"
	"github.com/tutti/tutti/internal/launch"
)

// measureFlags are the flags of every command that runs a sweep.
type measureFlags struct {
	sizeFlags
	rules                   race.Rules
	checks, over, blocking  int
	ranks, threads, devices int
}

func (f *measureFlags) register(set *pflag.FlagSet) {
	f.sizeFlags.register(set)
	set.IntVarP(&f.rules.Iterations, "iters", "n", 0, "timed iterations at each size (default: as many as fit --time)")
	set.DurationVar(&f.rules.Budget, "time", 80*time.Millisecond, "time for each contender at each size")
	set.IntVarP(&f.rules.Warmups, "warmup_iters", "w", 5, "untimed iterations first")
	set.IntVarP(&f.rules.Batch, "agg_iters", "m", 1, "calls in one iteration")
	set.IntVarP(&f.checks, "check", "c", 1, "checked calls at each size")
	set.IntVarP(&f.over, "average", "a", int(race.Slowest), "whose time counts: 0 rank 0's, 1 the mean, 2 the fastest, 3 the slowest")
	set.IntVarP(&f.blocking, "blocking", "z", 1, "1: ranks rewrite the input and meet before each iteration; 0: back to back")
	set.IntVar(&f.ranks, "ranks", 2, "goroutine ranks, where no launcher started the command")
	set.IntVarP(&f.threads, "nthreads", "t", 1, "as in nccl-tests: -t times -g, if above 1, stands for --ranks")
	set.IntVarP(&f.devices, "ngpus", "g", 1, "see -t")
	registerNeutral(set)
}

// bounded is a flag's value and the range that it must lie in.
type bounded struct {
	flag            string
	value, min, max int
}

func within(flags ...bounded) error {
	for _, b := range flags {
		if b.value < b.min || b.value > b.max {
			return fmt.Errorf("%s is %d: it must be from %d to %d", b.flag, b.value, b.min, b.max)
		}
	}
	return nil
}

// config returns a sweep with all but its subjects and contenders.
func (f *measureFlags) config(cmd *cobra.Command, args []string) (*sweep.Config, error) {
	const many, maxRanks = 10_000_000, 1024
	if !f.set.Changed("ranks") && f.threads*f.devices > 1 {
		f.ranks = f.threads * f.devices
	}
	err := within(
		bounded{"-w", f.rules.Warmups, 0, many}, bounded{"-m", f.rules.Batch, 1, many}, bounded{"-c", f.checks, 0, many},
		bounded{"-a", f.over, 0, int(race.Slowest)}, bounded{"-z", f.blocking, 0, 1},
		bounded{"-t", f.threads, 1, maxRanks}, bounded{"-g", f.devices, 1, maxRanks}, bounded{"--ranks", f.ranks, 1, maxRanks},
	)
	if err == nil && f.set.Changed("iters") {
		err = within(bounded{"-n", f.rules.Iterations, 1, many})
	}
	if err != nil {
		return nil, err
	}
	if err := refuseUnneutral(f.set); err != nil {
		return nil, err
	}
	if f.rules.Budget <= 0 {
		return nil, errors.New("--time must be positive")
	}
	f.rules.Over, f.rules.BackToBack = race.Over(f.over), f.blocking == 0
	sizes, err := f.sizes()
	return &sweep.Config{Command: commandLine(cmd, args), Sizes: sizes, Rules: f.rules, Checks: f.checks, Ranks: f.ranks}, err
}

// commandLine spells out the command, without the files it writes, whose paths
// say nothing of the measurement.
func commandLine(cmd *cobra.Command, args []string) []string {
	words := append([]string{cmd.Root().Name(), cmd.Name()}, args...)
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if _, isFile := f.Annotations[cobra.BashCompFilenameExt]; !isFile {
			words = append(words, "--"+f.Name+"="+flagText(f.Value))
		}
	})
	return words
}

// measure runs the sweep until it ends or is interrupted. A second signal ends the process.
func measure(cmd *cobra.Command, cfg *sweep.Config, observer sweep.Observer) (*result.File, error) {
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(launch.SignalEcho, stop) })
	return sweep.Run(ctx, cfg, observer)
}

// verdict returns the error of a sweep that is wrong or unfinished.
func verdict(f *result.File) error {
	switch {
	case f.Wrong() > 0:
		return fmt.Errorf("%d elements were wrong", f.Wrong())
	case !f.Complete:
		return errors.New("interrupted")
	}
	return nil
}

func flagText(v pflag.Value) string {
	if list, ok := v.(pflag.SliceValue); ok {
		return strings.Join(list.GetSlice(), ",")
	}
	if _, ok := v.(*size); ok {
		return strings.ReplaceAll(v.String(), " ", "")
	}
	return v.String()
}

// Package cli defines the benchmark's commands and their flags.
package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/collective/schedule"
)

// Commands returns every command, knowing the extra algorithms too.
func Commands(extra []schedule.Algorithm) []*cobra.Command {
	known := catalogue(append(slices.Clone(schedule.Builtin()), extra...))
	commands := []*cobra.Command{
		benchCommand(known), tuneCommand(), importCommand(), plotCommand(), compareCommand(),
		modelCommand(known), explainCommand(known), matrixCommand(),
	}
	for _, c := range commands {
		c.SilenceUsage = true
		c.Flags().SortFlags = false
		c.PreRunE = func(*cobra.Command, []string) error { return known.validate() }
	}
	return commands
}

// The words that stand for algorithms, types, ops or roots without naming one.
const (
	all       = "all"
	automatic = "auto"
)

// distinct keeps the first item of each name.
func distinct[T any](items []T, name func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[name(item)]
		seen[name(item)] = true
		return repeated
	})
}

// findEach looks up every name once. "all" stands for the given choices, if there are any.
func findEach[T comparable](names []string, find func(string) (T, error), everything []T) (found []T, err error) {
	for _, name := range names {
		choices := everything
		if !strings.EqualFold(name, all) || everything == nil {
			choice, err := find(name)
			if err != nil {
				return nil, err
			}
			choices = []T{choice}
		}
		for _, choice := range choices {
			if !slices.Contains(found, choice) {
				found = append(found, choice)
			}
		}
	}
	return found, nil
}

// where returns the items that pass the test.
func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

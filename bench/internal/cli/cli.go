// Package cli defines the benchmark's commands and their flags.
package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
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

// catalogue holds the algorithms that commands know by name.
type catalogue []schedule.Algorithm

// validate refuses a name that results could not tell from another's.
func (c catalogue) validate() error {
	taken := []string{"", all, automatic, sweep.Automatic}
	for _, w := range slices.Concat(subject.Vias, subject.Rivals) {
		taken = append(taken, w.Name)
	}
	for _, a := range c {
		if a == nil {
			return errors.New("an algorithm is nil")
		}
		if _, err := subject.Pick("", a.Name(), taken, func(name string) []string { return []string{name} }); err == nil {
			return fmt.Errorf("the algorithm name %q is taken", a.Name())
		}
		taken = append(taken, a.Name())
	}
	return nil
}

func hasSchedule(a schedule.Algorithm, c schedule.Collective) bool {
	p := schedule.Params{Collective: c, Size: 2, Count: 2, ElemSize: 1, SendCounts: []int{2, 2}, RecvCounts: []int{2, 2}}
	_, err := a.Schedule(p)
	return !errors.Is(err, schedule.ErrUnsupported)
}

// able returns the algorithms that have a schedule for the collective.
func (c catalogue) able(which schedule.Collective) []schedule.Algorithm {
	return where(c, func(a schedule.Algorithm) bool { return hasSchedule(a, which) })
}

// find also knows "within+between", the hierarchy of two built-in algorithms.
func (c catalogue) find(name string, which schedule.Collective) (schedule.Algorithm, error) {
	if a, err := schedule.ByName(name); err == nil && hasSchedule(a, which) {
		return a, nil
	}
	return subject.Pick(which.String()+" algorithm", name, c.able(which), func(a schedule.Algorithm) []string { return []string{a.Name()} })
}

// choose returns the named algorithms for a collective, each once. "auto" yields nil.
func (c catalogue) choose(names []string, which schedule.Collective) (chosen []schedule.Algorithm, err error) {
	for _, name := range names {
		switch strings.ToLower(name) {
		case automatic:
			chosen = append(chosen, nil)
		case all:
			chosen = append(append(chosen, nil), c.able(which)...)
		default:
			a, err := c.find(name, which)
			if err != nil {
				return nil, err
			}
			chosen = append(chosen, a)
		}
	}
	return distinct(chosen, func(a schedule.Algorithm) string {
		if a == nil {
			return automatic
		}
		return a.Name()
	}), nil
}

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

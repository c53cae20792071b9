// Package tuttitest runs a test's function on several numbers of ranks, on pretend hosts,
// and under delays that change the order in which messages arrive.
package tuttitest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tutti/tutti/internal/launch"
	"github.com/tutti/tutti/internal/pretend"
	"github.com/tutti/tutti/runtime"
)

// Main is a rank's part of a test. Its t names the rank in every message, and may be used in
// the rank's handlers and background functions too. An error that it returns fails the test.
type Main = func(ctx context.Context, t testing.TB, world *runtime.Comm) error

// Option adjusts a [Run].
type Option func(*config)

// Ranks sets the numbers of ranks, instead of 1, 2, 3, 4 and 7.
func Ranks(counts ...int) Option { return func(c *config) { c.ranks = counts } }

// Hosts spreads the ranks over n pretend hosts, in blocks. With fewer ranks, each has its own.
func Hosts(n int) Option { return func(c *config) { c.hosts = n } }

// Delays repeats the test with the seeds 1 to n, until one fails. A seed decides which messages
// arrive up to a few milliseconds late. They keep the order that the library guarantees.
func Delays(n int) Option { return func(c *config) { c.seeds = n } }

// With passes options to [runtime.Run]. [runtime.Ranks] has no effect there.
func With(opts ...runtime.Option) Option {
	return func(c *config) { c.runtime = append(c.runtime, opts...) }
}

type config struct {
	ranks        []int
	hosts, seeds int
	runtime      []runtime.Option
}

// Run runs main as a subtest for each number of ranks, named as in "ranks=3".
//
// The first rank to call t.Fatal, t.FailNow or t.Skip, to return an error or to panic ends the
// others, whose complaints from then on are dropped. A deadlock fails in about a second.
//
// Under a launcher there is one subtest, on the launcher's ranks and hosts and without delays.
func Run(t *testing.T, main Main, opts ...Option) {
	t.Helper()
	c := config{ranks: []int{1, 2, 3, 4, 7}, hosts: 1}
	for _, opt := range opts {
		opt(&c)
	}
	switch {
	case len(c.ranks) == 0 || slices.Min(c.ranks) < 1:
		t.Fatalf("tuttitest.Ranks needs one or more positive numbers, not %v", c.ranks)
	case c.hosts < 1:
		t.Fatalf("tuttitest.Hosts needs a positive number, not %d", c.hosts)
	case c.seeds < 0:
		t.Fatalf("tuttitest.Delays needs a number of seeds, not %d", c.seeds)
	case launch.Launched():
		t.Run("launched", func(t *testing.T) {
			t.Helper()
			play(t.Context(), t, main, c.runtime)
		})
		return
	}
	for _, ranks := range c.ranks {
		t.Run(fmt.Sprint("ranks=", ranks), func(t *testing.T) {
			t.Helper()
			c.runOn(t, ranks, main)
		})
	}
}

func (c *config) runOn(t *testing.T, ranks int, main Main) {
	t.Helper()
	cluster, opts := pretend.Cluster{Hosts: make([]int, ranks)}, append(slices.Clip(c.runtime), runtime.Ranks(ranks))
	for rank := range ranks {
		cluster.Hosts[rank] = rank * min(c.hosts, ranks) / ranks
	}
	if c.seeds == 0 {
		play(pretend.On(t.Context(), cluster), t, main, opts)
	}
	for seed, passed := 1, true; seed <= c.seeds && passed; seed++ {
		cluster.Seed = uint64(seed)
		passed = t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Helper()
			defer func() {
				if t.Failed() {
					fmt.Fprintf(t.Output(), "failed under the delays of seed %d; for the same again: -run '%s'\n", seed, only(t))
				}
			}()
			play(pretend.On(t.Context(), cluster), t, main, opts)
		})
	}
}

// only returns the pattern that selects one subtest.
func only(t *testing.T) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
}

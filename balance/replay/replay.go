// Package replay gives a program the command "tutti balance", with the program's own
// balancers added to the built-in ones.
package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/internal/loadfile"
	"github.com/tutti/tutti/internal/picture"
)

// The words that stand for balancers without naming one.
const all, automatic = "all", "auto"

type flags struct {
	phase int
	using []string
	plot  string
}

// Command returns the command, for a program to add to its own. It knows the given
// balancers by name, and includes them in "--using all".
func Command(balancers ...balance.Balancer) *cobra.Command {
	known := append(catalogue{balance.Refine, balance.Nearby, balance.Gossip}, balancers...)
	var f flags
	cmd := &cobra.Command{
		Use:   "balance FILE...",
		Short: "Replay load files through balancers",
		Long: "Replay one phase of load files through balancers. Give the file of every rank, as vt or\n" +
			"collection.WriteLoads wrote it, plain or compressed. The last line is that of the best balancer.",
		Example:      "  tutti balance --phase 301 --using all --plot loads.svg data.*.json",
		Args:         cobra.MinimumNArgs(1),
		SilenceUsage: true,
		PreRunE:      func(*cobra.Command, []string) error { return known.validate() },
		RunE:         func(cmd *cobra.Command, paths []string) error { return f.run(cmd, known, paths) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().IntVar(&f.phase, "phase", 0, "the phase to replay (default: the first)")
	cmd.Flags().StringSliceVar(&f.using, "using", []string{automatic}, "the balancers to compare: auto, all, or names such as refine, nearby and gossip")
	cmd.Flags().StringVar(&f.plot, "plot", "", "draw the ranks' loads before and after in this SVG, PNG or PDF `file`")
	return cmd
}

// Main runs the command on the program's arguments. If that fails, it prints the
// error and exits with status 1.
func Main(balancers ...balance.Balancer) {
	cmd := Command(balancers...)
	cmd.Use, cmd.SilenceErrors = filepath.Base(os.Args[0])+" FILE...", true
	if err := cmd.Execute(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.Name(), err)
		os.Exit(1)
	}
}

func (f flags) run(cmd *cobra.Command, known catalogue, paths []string) error {
	if f.phase < 0 {
		return fmt.Errorf("--phase is %d: it cannot be negative", f.phase)
	}
	if !cmd.Flags().Changed("phase") {
		f.phase = loadfile.First
	}
	plot := cmd.Flags().Changed("plot")
	if _, err := picture.Format(f.plot); plot && err != nil {
		return err
	}
	chosen, err := known.choose(f.using)
	if err != nil {
		return err
	}
	recording, err := loadfile.Read(paths, f.phase)
	if err != nil {
		return err
	}
	results, err := solve(recording.Problem, chosen)
	if err != nil {
		return err
	}
	if plot {
		if err := drawLoads(f.plot, recording, results); err != nil {
			return err
		}
	}
	return report(cmd.OutOrStdout(), recording, results)
}

type result struct {
	balance.Plan
	name string
}

// solve runs each balancer once. A nil one is the default.
func solve(p balance.Problem, balancers []balance.Balancer) (results []result, err error) {
	for _, b := range balancers {
		if b == nil {
			b = balance.Choose(p.Ranks, len(p.Tasks), len(p.Edges))
		}
		if slices.ContainsFunc(results, func(r result) bool { return r.name == b.Name() }) {
			continue
		}
		plan, err := balance.Solve(p, b)
		if err != nil {
			return nil, err
		}
		results = append(results, result{plan, b.Name()})
	}
	return results, nil
}

// catalogue holds the balancers that the command knows by name.
type catalogue []balance.Balancer

func (c catalogue) find(name string) int {
	return slices.IndexFunc(c, func(b balance.Balancer) bool { return strings.EqualFold(b.Name(), name) })
}

func (c catalogue) validate() error {
	for i, b := range c {
		if b == nil {
			return errors.New("a balancer is nil")
		}
		if c[:i].find(b.Name()) >= 0 || slices.Contains([]string{"", all, automatic}, strings.ToLower(b.Name())) {
			return fmt.Errorf("the balancer name %q is taken", b.Name())
		}
	}
	return nil
}

// choose returns the named balancers. "auto" yields nil.
func (c catalogue) choose(names []string) (chosen []balance.Balancer, err error) {
	if len(names) == 0 {
		return nil, errors.New("--using names no balancer")
	}
	for _, name := range names {
		name = strings.TrimSpace(name)
		switch i := c.find(name); {
		case i >= 0:
			chosen = append(chosen, c[i])
		case strings.EqualFold(name, all):
			chosen = append(chosen, c...)
		case strings.EqualFold(name, automatic):
			chosen = append(chosen, nil)
		default:
			choices := []string{automatic, all}
			for _, b := range c {
				choices = append(choices, b.Name())
			}
			return nil, fmt.Errorf("there is no balancer %q: choose from %s", name, strings.Join(choices, ", "))
		}
	}
	return chosen, nil
}

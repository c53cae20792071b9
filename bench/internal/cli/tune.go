package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/tuning"
)

type tuneFlags struct {
	measureFlags
	path string
}

func tuneCommand() *cobra.Command {
	f := tuneFlags{path: "tuning.json"}
	cmd := &cobra.Command{
		Use:   "tune [COLLECTIVE...]",
		Short: "Measure this machine and write a table for the automatic choice",
		Long: "Race the algorithms against the automatic choice, and record where one is clearly faster.\n" +
			"Start it as you start your program; TUTTI_TUNING=FILE then applies the table. Reductions race only\n" +
			"algorithms that give the same bits. Entries for other collectives and rank counts in the file are kept.",
		Example: "  tutti run -n 4 tutti tune allreduce broadcast -o tuning.json",
		RunE:    f.run,
	}
	f.register(cmd.Flags())
	fileFlag(cmd, &f.path, "output", "o", "the table to write or update")
	return cmd
}

func (f *tuneFlags) run(cmd *cobra.Command, args []string) error {
	cfg, err := f.config(cmd, args)
	if err != nil {
		return err
	}
	if cfg.Subjects, err = tunable(args); err != nil {
		return err
	}
	if os.Getenv("TUTTI_TUNING") != "" || os.Getenv("TUTTI_ALGO") != "" {
		return errors.New("unset TUTTI_TUNING and TUTTI_ALGO: the table is measured against the built-in choice")
	}
	if cfg.Types, cfg.Ops, err = typesAndOps([]string{"float"}, []string{"sum"}); err != nil {
		return err
	}
	cfg.Places, cfg.Field = []bool{false}, candidates
	watcher := &tuneWatcher{progress: progress{out: cmd.ErrOrStderr()}, path: f.path}
	file, err := measure(cmd, cfg, watcher)
	if watcher.clear(); file == nil || err != nil {
		return err
	}
	if file.Wrong() > 0 {
		return verdict(file)
	}
	return errors.Join(f.update(cmd, file, watcher.earlier), verdict(file))
}

// tunable returns the named subjects, or by default all that a table can choose for.
func tunable(names []string) ([]*subject.Spec, error) {
	choices := where(subject.Specs, func(s *subject.Spec) bool {
		return s.Kind == subject.Collective && !s.Fixed && len(candidates(s, 2, 1)) > 1
	})
	if len(names) == 0 {
		return choices, nil
	}
	return findEach(names, func(name string) (*subject.Spec, error) {
		return subject.Pick("tunable collective", name, choices, func(s *subject.Spec) []string { return []string{s.Name} })
	}, choices)
}

func candidates(s *subject.Spec, ranks, hosts int) []sweep.Contender {
	field := []sweep.Contender{{Way: subject.Vias[0]}}
	for _, a := range schedule.Builtin() {
		if tuning.Admit(s.Collective, a, ranks, hosts) == nil {
			field = append(field, sweep.Contender{Way: subject.Vias[0], Algorithm: a})
		}
	}
	return field
}

func (f *tuneFlags) update(cmd *cobra.Command, file *result.File, entries []tuning.Entry) error {
	for _, points := range result.ByCase(file.Points) {
		name := points[0].Subject
		found := winners(points, file.Ranks, file.Hosts)
		fmt.Fprintf(cmd.OutOrStdout(), "%s on %d ranks: %s\n", name, file.Ranks, describe(found))
		entries = slices.DeleteFunc(entries, func(e tuning.Entry) bool {
			c, _ := schedule.ParseCollective(e.Collective)
			return c.String() == name && e.Ranks == file.Ranks && e.Hosts == file.Hosts
		})
		entries = append(entries, found...)
	}
	table, err := tuning.New(entries)
	if err == nil {
		err = table.Save(f.path)
	}
	if err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "%s has %d entries; set TUTTI_TUNING to its path on every rank\n", f.path, len(entries))
	}
	return err
}

func describe(entries []tuning.Entry) string {
	var ranges []string
	for _, e := range entries {
		ranges = append(ranges, fmt.Sprintf("%s for %d to %d bytes", e.Algorithm, e.MinBytes, e.MaxBytes))
	}
	return cmp.Or(strings.Join(ranges, ", "), "nothing beats the built-in choice")
}

// winners returns an entry for each run of sizes at which one algorithm beat the
// automatic choice by more than the noise. A size speaks for payloads up to the
// midpoints to its neighbours.
func winners(points []result.Point, ranks, hosts int) (entries []tuning.Entry) {
	const margin, elemSize = 1.05, 4
	sizes := result.Group(points, func(p result.Point) int { return p.Count })
	payload := func(i int) int { return sizes[min(max(i, 0), len(sizes)-1)][0].Count * elemSize }
	for i, field := range sizes {
		best := slices.MinFunc(field, func(a, b result.Point) int { return cmp.Compare(a.Micros, b.Micros) })
		if best.Speedup[sweep.Automatic] < margin || best.High >= field[0].Low {
			continue
		}
		low, high := min((payload(i-1)+payload(i))/2+1, payload(i)), (payload(i)+payload(i+1))/2
		if last := len(entries) - 1; last >= 0 && entries[last].Algorithm == best.Contender && entries[last].MaxBytes+1 == low {
			entries[last].MaxBytes = high
			continue
		}
		entries = append(entries, tuning.Entry{
			Collective: best.Subject, Ranks: ranks, Hosts: hosts, MinBytes: low, MaxBytes: high, Algorithm: best.Contender,
		})
	}
	return entries
}

// tuneWatcher reads the earlier table before anything is timed, on the host that has it.
type tuneWatcher struct {
	progress
	path    string
	earlier []tuning.Entry
}

func (w *tuneWatcher) Begin(_ *result.File, rows int) error {
	w.begin(rows)
	if info, err := os.Stat(w.path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return new(tuning.Table).Save(w.path)
	}
	table, err := tuning.Load(w.path)
	if err == nil {
		w.earlier = table.Entries()
	}
	return err
}

func (w *tuneWatcher) Row(*result.File, []result.Point) error {
	w.advance()
	return nil
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/ingest"
	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
)

func factFlags(set *pflag.FlagSet, facts *ingest.Facts) {
	set.IntVar(&facts.Ranks, "ranks", 0, "the number of ranks, where a benchmark's text does not give it")
	set.IntVar(&facts.Hosts, "hosts", 0, "the number of hosts, likewise (default 1)")
	set.StringVar(&facts.Subject, "subject", "", "the collective, likewise")
}

// loadSources reads files of any form that import takes, with a source for each
// launch in them. It tells remarks what it assumed or left out. Facts are nil
// for a command that has no flags for them.
func loadSources(paths []string, facts *ingest.Facts, remarks io.Writer) (sources []chart.Source, err error) {
	given := *cmp.Or(facts, new(ingest.Facts))
	const most = 1 << 30
	if err := within(bounded{"--ranks", given.Ranks, 0, most}, bounded{"--hosts", given.Hosts, 0, most}); err != nil {
		return nil, err
	}
	if 0 < given.Ranks && given.Ranks < given.Hosts {
		return nil, fmt.Errorf("--hosts is %d, above the %d of --ranks", given.Hosts, given.Ranks)
	}
	if name := given.Name; name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, fmt.Errorf("--name %q must be one line, with no spaces around it", name)
	}
	if _, err := subject.Find(given.Subject); given.Subject != "" && err != nil {
		return nil, err
	}
	for _, path := range paths {
		reading, err := ingest.Read(path, given)
		if _, missing := errors.AsType[*ingest.MissingError](err); missing && facts == nil {
			return nil, fmt.Errorf("%w to tutti import, and use its result", err)
		} else if err != nil {
			return nil, err
		}
		for _, remark := range reading.Remarks {
			fmt.Fprintf(remarks, "%s: %s\n", path, remark)
		}
		for _, f := range reading.Launches {
			sources = append(sources, chart.Source{Path: path, Label: label(path, paths), File: f})
		}
	}
	return sources, nil
}

// label is the file's bare name, unless another has the same.
func label(path string, all []string) string {
	bare := func(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
	if slices.ContainsFunc(all, func(other string) bool { return other != path && bare(other) == bare(path) }) {
		return path
	}
	return bare(path)
}

func launches(sources []chart.Source) (files []*result.File) {
	for _, s := range sources {
		files = append(files, s.File)
	}
	return files
}

func importCommand() *cobra.Command {
	var (
		facts ingest.Facts
		out   string
	)
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Read the output of nccl-tests, rccl-tests, OSU or IMB into a result file",
		Long: "Read the output of nccl-tests, rccl-tests, OSU, IMB or tutti bench, alone or within a job's log, or\n" +
			"tutti's CSV. It lists what it found, and says on standard error what it assumed or left out.\n" +
			"The commands plot, compare and model take such files too.",
		Example: `  tutti import slurm-1234.out -o nccl.json
  tutti import osu_allreduce.txt --ranks 256 --hosts 4 --name "Open MPI" -o osu.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if sameFile(paths[0], out) {
				return fmt.Errorf("-o would replace %s, which is being read", out)
			}
			sources, err := loadSources(paths, &facts, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if err := unusedNames(facts, sources); err != nil {
				return err
			}
			report.Contents(cmd.OutOrStdout(), launches(sources))
			switch {
			case out == "":
				return nil
			case strings.EqualFold(filepath.Ext(out), ".csv"):
				return result.SaveCSV(out, launches(sources)...)
			}
			return result.SaveJSON(out, launches(sources)...)
		},
	}
	fileFlag(cmd, &out, "output", "o", "the result file to write: JSON, or CSV if its name says so")
	factFlags(cmd.Flags(), &facts)
	cmd.Flags().StringVar(&facts.Name, "name", "", "the contender's name (default: nccl, rccl or mpi)")
	cmd.Flags().StringVar(&facts.Algorithm, "algo", "", "the algorithm that the library was made to run, for model --fit")
	return cmd
}

// unusedNames refuses a --name or an --algo that no point took.
func unusedNames(facts ingest.Facts, sources []chart.Source) error {
	took := func(p result.Point) bool {
		return strings.HasPrefix(p.Contender, facts.Name) && cmp.Or(facts.Algorithm, p.Algorithm) == p.Algorithm
	}
	if facts.Name+facts.Algorithm == "" || slices.ContainsFunc(sources, func(s chart.Source) bool { return slices.ContainsFunc(s.File.Points, took) }) {
		return nil
	}
	return fmt.Errorf("--name and --algo apply to other benchmarks' text, and %s is tutti's own", sources[0].Path)
}

// sameFile reports whether two paths name one regular file, or will once it is written.
func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	if err != nil || otherErr != nil {
		return a != "" && b != "" && filepath.Clean(a) == filepath.Clean(b)
	}
	return first.Mode().IsRegular() && os.SameFile(first, second)
}

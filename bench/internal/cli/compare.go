package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/ingest"
	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
)

func compareCommand() *cobra.Command {
	var (
		percent float64
		facts   ingest.Facts
	)
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Compare two results, and fail on a regression",
		Long: "Compare two result files, or anything that import reads. It fails on a regression, a wrong result or an\n" +
			"unfinished run. Where both raced the same rival, points are judged by their ratios to it, which vary far\n" +
			"less between launches than times do.",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if !(percent >= 0) {
				return fmt.Errorf("--tolerance is %g: it cannot be negative", percent)
			}
			var (
				sides      [2][]*result.File
				unfinished error
			)
			for i, path := range paths {
				sources, err := loadSources([]string{path}, &facts, cmd.ErrOrStderr())
				if err != nil {
					return err
				}
				if sides[i] = launches(sources); slices.ContainsFunc(sides[i], func(f *result.File) bool { return !f.Complete }) {
					unfinished = errors.Join(unfinished, fmt.Errorf("%s is of an unfinished run, so points may be missing", path))
				}
			}
			var wrong error
			if slices.ContainsFunc(sides[1], func(f *result.File) bool { return f.Wrong() > 0 }) {
				wrong = fmt.Errorf("%s holds wrong results", paths[1])
			}
			result.MatchTypes(slices.Concat(sides[0], sides[1])...)
			return errors.Join(compare(cmd.OutOrStdout(), paths, sides[0], sides[1], percent/100), wrong, unfinished)
		},
	}
	cmd.Flags().Float64Var(&percent, "tolerance", 10, "the slowdown, in percent, that is not yet a regression")
	factFlags(cmd.Flags(), &facts)
	return cmd
}

func compare(out io.Writer, paths []string, olds, news []*result.File, tolerance float64) error {
	var paired, compared, worse int
	for _, after := range news {
		before := counterpart(after, olds)
		if before == nil {
			continue
		}
		renamed := before.Renamed(after)
		changes, _ := result.Compare(renamed, after)
		if paired, compared = paired+1, compared+len(changes); len(changes) == 0 {
			continue
		}
		if len(olds)+len(news) > 2 {
			fmt.Fprintf(out, "%d ranks:\n", after.Ranks)
		}
		if renamed != before {
			fmt.Fprintf(out, "The contenders differ: %s, then %s.\n", before.Points[0].Contender, changes[0].New.Contender)
		}
		if before.Hosts != after.Hosts {
			fmt.Fprintf(out, "The numbers of hosts differ: %d, then %d.\n", before.Hosts, after.Hosts)
		}
		if unknown := (result.Machine{}); before.Machine != after.Machine && before.Machine != unknown && after.Machine != unknown {
			fmt.Fprintf(out, "The machines differ: %v, then %v.\n", before.Machine, after.Machine)
		}
		worse += report.Changes(out, changes, tolerance)
	}
	switch unpaired := ownPoints(olds) + ownPoints(news) - 2*compared; {
	case paired == 0:
		return fmt.Errorf("%s has %s ranks and %s has %s", paths[0], rankCounts(olds), paths[1], rankCounts(news))
	case compared == 0:
		return fmt.Errorf("%s and %s have no case, contender and size in common: tutti import lists what each holds", paths[0], paths[1])
	case unpaired > 0:
		fmt.Fprintf(out, "%d points are in only one of the files.\n", unpaired)
	}
	if worse > 0 {
		return fmt.Errorf("%d of %d points regressed", worse, compared)
	}
	return nil
}

// counterpart returns the launch on as many ranks as f, and if possible as many hosts, or nil.
func counterpart(f *result.File, among []*result.File) (found *result.File) {
	for _, other := range among {
		if other.Ranks == f.Ranks && (found == nil || other.Hosts == f.Hosts) {
			found = other
		}
	}
	return found
}

func ownPoints(files []*result.File) (n int) {
	for _, f := range files {
		n += len(where(f.Points, func(p result.Point) bool { return !p.Rival }))
	}
	return n
}

func rankCounts(files []*result.File) string {
	var counts []string
	for _, f := range files {
		counts = append(counts, fmt.Sprint(f.Ranks))
	}
	return strings.Join(counts, ", ")
}

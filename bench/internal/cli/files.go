package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
)

func loadSources(paths []string) ([]chart.Source, error) {
	sources := make([]chart.Source, len(paths))
	for i, path := range paths {
		f, err := result.Load(path)
		if err != nil {
			return nil, err
		}
		sources[i] = chart.Source{Label: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), File: f}
	}
	return sources, nil
}

func plotCommand() *cobra.Command {
	var (
		out     = "plot.svg"
		metric  string
		options chart.Options
	)
	cmd := &cobra.Command{
		Use:     "plot RESULT.json...",
		Short:   "Draw latency, bandwidth or speed-up from result files",
		Example: "  tutti plot result.json --metric speedup -o speedup.png",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			m, err := subject.Pick("metric", metric, chart.Metrics, func(m *chart.Metric) []string { return []string{m.Name} })
			if err != nil {
				return err
			}
			sources, err := loadSources(paths)
			if err != nil {
				return err
			}
			return chart.Save(out, m, sources, options)
		},
	}
	fileFlag(cmd, &out, "output", "o", "the SVG or PNG file to write")
	cmd.Flags().StringVar(&metric, "metric", chart.Latency.Name, "latency, bandwidth or speedup")
	cmd.Flags().StringVar(&options.Over, "over", "", "the contender that speed-ups are taken over (default: the first rival)")
	cmd.Flags().StringVar(&options.Only, "only", "", `draw only the panels whose title contains this, such as "in place"`)
	cmd.Flags().BoolVar(&options.ByFile, "by-file", false, "give each file its own panels")
	return cmd
}

func compareCommand() *cobra.Command {
	var percent float64
	cmd := &cobra.Command{
		Use:   "compare OLD.json NEW.json",
		Short: "Compare two result files, and fail on a regression",
		Long: "Compare two result files, and fail on a regression. Where both raced the same rival, points are\n" +
			"judged by their ratios to it, which vary far less between launches than times do.",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if !(percent >= 0) {
				return fmt.Errorf("--tolerance is %g: it cannot be negative", percent)
			}
			return compare(cmd, paths, percent/100)
		},
	}
	cmd.Flags().Float64Var(&percent, "tolerance", 10, "the slowdown, in percent, that is not yet a regression")
	return cmd
}

func compare(cmd *cobra.Command, paths []string, tolerance float64) error {
	sources, err := loadSources(paths)
	if err != nil {
		return err
	}
	out, before, after := cmd.OutOrStdout(), sources[0].File, sources[1].File
	if before.Ranks != after.Ranks {
		return fmt.Errorf("%s has %d ranks and %s has %d", paths[0], before.Ranks, paths[1], after.Ranks)
	}
	changes, unpaired := result.Compare(before, after)
	if len(changes) == 0 {
		return fmt.Errorf("%s and %s have no case, contender and size in common", paths[0], paths[1])
	}
	if before.Machine != after.Machine {
		fmt.Fprintf(out, "The machines differ: %v, then %v.\n", before.Machine, after.Machine)
	}
	worse := report.Changes(out, changes, tolerance)
	if unpaired > 0 {
		fmt.Fprintf(out, "%d points are in only one of the files.\n", unpaired)
	}
	if worse > 0 {
		return fmt.Errorf("%d of %d points regressed", worse, len(changes))
	}
	return nil
}

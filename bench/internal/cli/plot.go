package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"gonum.org/v1/plot/vg"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/ingest"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/internal/picture"
)

// length is a flag that holds a side of a picture.
type length vg.Length

func (l *length) Set(text string) error {
	value, err := vg.ParseLength(text)
	if unit := strings.TrimLeft(text, "0123456789."); err != nil || unit == "" {
		return errors.New("a length is a number and its unit: cm, mm, in or pt")
	}
	*l = length(value)
	return nil
}

func (l *length) String() string {
	if *l == 0 {
		return ""
	}
	return fmt.Sprintf("%.4gcm", vg.Length(*l)/vg.Centimeter)
}

func (*length) Type() string { return "length" }

func pageFlags(set *pflag.FlagSet, page *picture.Page) {
	set.StringVar(&page.Title, "title", "", "the plot's title")
	set.Var((*length)(&page.Width), "width", "the plot's width, such as 16cm or 6.5in")
	set.Var((*length)(&page.Height), "height", "the plot's height")
}

// axis is a flag that says whether ranks, not sizes, run along a plot.
type axis bool

func (a *axis) Set(text string) error {
	name, err := subject.Pick("axis", text, []string{"size", "ranks"}, func(name string) []string { return []string{name} })
	*a = name == "ranks"
	return err
}

func (a *axis) String() string { return map[axis]string{false: "size", true: "ranks"}[*a] }
func (*axis) Type() string     { return "axis" }

func axisFlag(set *pflag.FlagSet, o *chart.Options) {
	set.VarP((*axis)(&o.ByRanks), "x", "x", "the plot's horizontal axis: size or ranks")
}

type plotFlags struct {
	out, metric string
	sizes       []string
	options     chart.Options
	facts       ingest.Facts
}

func plotCommand() *cobra.Command {
	f := plotFlags{out: "plot.svg"}
	cmd := &cobra.Command{
		Use:   "plot FILE...",
		Short: "Draw latency, bandwidth or speed-up, against size or ranks",
		Long: "Draw result files, or anything that import reads. The panels share their axes and one legend.\n" +
			"A model is dashed, in the colour of its algorithm's measurement.",
		Example: `  tutti plot result.json --metric speedup -o speedup.png
  tutti plot imb.txt model.json --x ranks --sizes 8,1M --title Allreduce --width 16cm -o scaling.pdf`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	set := cmd.Flags()
	fileFlag(cmd, &f.out, "output", "o", "the SVG, PNG or PDF file to write")
	set.StringVar(&f.metric, "metric", chart.Latency.Name, "latency, bandwidth or speedup")
	axisFlag(set, &f.options)
	set.StringSliceVar(&f.sizes, "sizes", nil, "with --x ranks, a panel for each of these sizes (default: the smallest, middle and largest)")
	set.StringVar(&f.options.Over, "over", "", "the contender that speed-ups are taken over (default: the first rival)")
	set.StringVar(&f.options.Only, "only", "", `draw only the panels whose title contains this, such as "in place"`)
	set.BoolVar(&f.options.ByFile, "by-file", false, "give each file its own panels")
	set.BoolVar(&f.options.OwnAxes, "own-axes", false, "scale each panel to its own curves")
	pageFlags(set, &f.options.Page)
	factFlags(set, &f.facts)
	return cmd
}

func (f *plotFlags) run(cmd *cobra.Command, paths []string) error {
	m, err := subject.Pick("metric", f.metric, chart.Metrics, func(m *chart.Metric) []string { return []string{m.Name} })
	if err != nil {
		return err
	}
	if len(f.sizes) > 0 && !f.options.ByRanks {
		return errors.New("--sizes picks the panels of --x ranks")
	}
	if f.options.Sizes, err = parseSizes(f.sizes); err != nil {
		return err
	}
	sources, err := loadSources(paths, &f.facts, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	result.MatchTypes(launches(sources)...)
	return chart.Save(f.out, m, sources, f.options)
}

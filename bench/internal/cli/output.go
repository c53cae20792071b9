package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
	"github.com/tutti/tutti/internal/picture"
)

// outputs are the files that a command writes its result to.
type outputs struct {
	json, csv, plot string
	chart           chart.Options
}

func (o *outputs) register(cmd *cobra.Command) {
	fileFlag(cmd, &o.json, "json", "J", "write the result to this JSON file")
	fileFlag(cmd, &o.csv, "csv", "", "write the result to this CSV file")
	fileFlag(cmd, &o.plot, "plot", "", "plot the times to this SVG, PNG or PDF file")
	pageFlags(cmd.Flags(), &o.chart.Page)
}

func fileFlag(cmd *cobra.Command, path *string, name, letter, usage string) {
	cmd.Flags().StringVarP(path, name, letter, *path, usage)
	cobra.CheckErr(cmd.MarkFlagFilename(name))
}

// validate also refuses to write over an input, or one output over another.
func (o *outputs) validate(inputs ...string) error {
	written := []string{o.json, o.csv, o.plot}
	for i, path := range written {
		same := func(other string) bool { return sameFile(path, other) }
		if slices.ContainsFunc(inputs, same) {
			return fmt.Errorf("an output would replace %s, which is being read", path)
		} else if slices.ContainsFunc(written[:i], same) {
			return fmt.Errorf("two outputs would be written to %s", path)
		}
	}
	if o.plot == "" {
		if o.chart.Title != "" || o.chart.Width+o.chart.Height != 0 || o.chart.ByRanks {
			return errors.New("--title, --width, --height and --x shape a plot: give --plot too")
		}
		return nil
	}
	_, err := picture.Format(o.plot)
	return cmp.Or(err, o.chart.Validate())
}

func (o *outputs) save(launches ...*result.File) (err error) {
	if o.json != "" {
		err = result.SaveJSON(o.json, launches...)
	}
	if o.csv != "" {
		err = errors.Join(err, result.SaveCSV(o.csv, launches...))
	}
	return err
}

func (o *outputs) finish(f *result.File) error {
	if err := o.save(f); err != nil || o.plot == "" || len(f.Points) == 0 {
		return err
	}
	return chart.Save(o.plot, chart.Latency, []chart.Source{{File: f}}, o.chart)
}

// finishModel writes the predictions, and plots them over the measurements of the same case and ranks.
func (o *outputs) finishModel(predicted []*result.File, measured []chart.Source) error {
	if err := o.save(predicted...); err != nil || o.plot == "" {
		return err
	}
	result.MatchTypes(append(launches(measured), predicted...)...)
	var sources []chart.Source
	for _, s := range measured {
		f := *s.File
		f.Points = where(f.Points, func(p result.Point) bool { return p.Case == predicted[0].Points[0].Case })
		if o.chart.ByRanks || slices.ContainsFunc(predicted, func(model *result.File) bool { return model.Ranks == f.Ranks }) {
			sources = append(sources, chart.Source{Label: s.Label, File: &f})
		}
	}
	for _, f := range predicted {
		sources = append(sources, chart.Source{Label: "model", File: f})
	}
	return chart.Save(o.plot, chart.Latency, sources, o.chart)
}

// printer follows a sweep: it prints each row, and keeps the files up to date,
// since a launcher may answer an interrupt by killing the ranks.
type printer struct {
	out      io.Writer
	progress progress
	spec     *subject.Spec
	outputs  *outputs
	hint     string
	nextSave time.Time
	// contender is whose rows are being printed.
	contender string
}

func (p *printer) Begin(f *result.File, rows int) error {
	opening := *f
	opening.Notes = slices.Clone(f.Notes)
	if p.spec.Placing != subject.EitherPlace {
		opening.Notes = append(opening.Notes, p.spec.Name+" has one form, whose figures fill both halves")
	}
	if p.hint != "" {
		opening.Notes = append(opening.Notes, p.hint)
	}
	report.Opening(p.out, &opening)
	p.progress.begin(rows)
	// A file that cannot be written should fail now, not after the sweep.
	if p.outputs.plot != "" {
		if _, err := os.Stat(filepath.Dir(p.outputs.plot)); err != nil {
			return fmt.Errorf("cannot write %s: %w", p.outputs.plot, err)
		}
	}
	return p.outputs.save(f)
}

func (p *printer) Row(f *result.File, points []result.Point) error {
	p.progress.clear()
	defer p.progress.advance()
	if len(points) == 0 {
		return nil
	}
	var halves [2]*result.Point
	for i, point := range points {
		for half, inPlace := range []bool{false, true} {
			if point.Contender == points[0].Contender && (point.InPlace == inPlace || p.spec.Placing != subject.EitherPlace) {
				halves[half] = &points[i]
			}
		}
	}
	if name := points[0].Contender; name != cmp.Or(p.contender, sweep.Automatic) {
		p.contender = name
		report.Contender(p.out, name)
	}
	report.Row(p.out, halves[0], halves[1])
	if began := time.Now(); began.After(p.nextSave) {
		// However long the files grow, they take a twentieth of the time at most.
		defer func() { p.nextSave = time.Now().Add(20 * time.Since(began)) }()
		return p.outputs.save(f)
	}
	return nil
}

// progress shows how far a long sweep has come: as a bar on a terminal, and
// otherwise as a comment line now and then.
type progress struct {
	out         io.Writer
	bar         *progressbar.ProgressBar
	done, total int
	shown       time.Time
}

const progressEvery = 5 * time.Second

func (p *progress) begin(total int) {
	p.total, p.shown = total, time.Now()
	if f, ok := p.out.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(f), progressbar.OptionShowCount(),
				progressbar.OptionSetPredictTime(false), progressbar.OptionClearOnFinish())
		}
	}
}

func (p *progress) advance() {
	p.done++
	switch {
	case p.bar != nil:
		_ = p.bar.Set(p.done)
	case time.Since(p.shown) >= progressEvery:
		p.shown = time.Now()
		fmt.Fprintf(p.out, "# progress: %d of %d\n", p.done, p.total)
	}
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

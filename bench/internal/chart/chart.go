// Package chart draws result files.
package chart

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
)

// Source is a result file, and the label that tells it from the others.
type Source struct {
	Label string
	File  *result.File
}

// Metric is what the vertical axis shows.
type Metric struct {
	Name, axis  string
	logarithmic bool
	// value returns a point's height, and false if it has none.
	value func(p result.Point, over string) (float64, bool)
}

// The metrics.
var (
	Latency   = &Metric{"latency", "time (µs)", true, func(p result.Point, _ string) (float64, bool) { return p.Micros, true }}
	Bandwidth = &Metric{"bandwidth", "bus bandwidth (GB/s)", false, func(p result.Point, _ string) (float64, bool) { return p.BusBW, true }}
	Speedup   = &Metric{"speedup", "speed-up", true, func(p result.Point, over string) (float64, bool) {
		ratio, ok := p.Speedup[over]
		return ratio, ok
	}}
	Metrics = []*Metric{Latency, Bandwidth, Speedup}
)

// Options adjust a chart.
type Options struct {
	// Over names the contender that speed-ups are taken over. By default it is
	// each file's first rival, or else its first contender.
	Over string
	// Only keeps the panels whose title contains it.
	Only string
	// ByFile gives each source its own panels, rather than its own curves.
	ByFile bool
}

type curve struct {
	label  string
	rival  bool
	points []sample
}

// sample is a point of a curve, between its quartiles.
type sample struct{ bytes, y, low, high float64 }

type panel struct {
	title, axis string
	curves      []curve
}

const maxPanels = 24

// panels sorts the sources' series into one panel for each case.
func panels(m *Metric, sources []Source, o Options) ([]*panel, error) {
	var all []*panel
	for _, source := range sources {
		over := reference(source.File, o.Over)
		for _, s := range result.AllSeries(source.File.Points) {
			title, c := titleAndCurve(m, source, s, over)
			switch {
			case o.ByFile:
				title = source.Label + ": " + title
			case len(sources) > 1:
				c.label = source.Label + ": " + c.label
			}
			if len(c.points) == 0 || !strings.Contains(title, o.Only) {
				continue
			}
			i := slices.IndexFunc(all, func(p *panel) bool { return p.title == title })
			if i < 0 {
				i, all = len(all), append(all, &panel{title: title, axis: m.axis})
			}
			if all[i].curves = append(all[i].curves, c); len(all) > maxPanels {
				return nil, fmt.Errorf("there are over %d panels to draw: pick some with tutti plot --only", maxPanels)
			}
		}
	}
	if len(all) == 0 {
		return nil, nothingToDraw(m, o)
	}
	return all, nil
}

func nothingToDraw(m *Metric, o Options) error {
	switch {
	case o.Only != "":
		return fmt.Errorf("no panel of %s has %q in its title", m.Name, o.Only)
	case m == Speedup && o.Over != "":
		return fmt.Errorf("the results hold no speed-ups over %q", o.Over)
	case m == Speedup:
		return errors.New("the results hold no speed-ups: measure with --vs, or with several algorithms")
	}
	return errors.New("the results hold no points")
}

func reference(f *result.File, chosen string) string {
	if chosen != "" || len(f.Points) == 0 {
		return chosen
	}
	return f.Points[max(slices.IndexFunc(f.Points, func(p result.Point) bool { return p.Rival }), 0)].Contender
}

func titleAndCurve(m *Metric, source Source, s result.Series, over string) (string, curve) {
	c := curve{label: s[0].Contender, rival: s[0].Rival}
	if m == Speedup {
		c.label += " over " + over
	}
	for _, p := range s {
		if y, ok := m.value(p, over); ok {
			// An empty call is drawn at one byte, as the axis is logarithmic.
			at := sample{float64(max(p.Bytes, 1)), y, y, y}
			if m == Latency {
				at.low, at.high = p.Low, p.High
			}
			c.points = append(c.points, at)
		}
	}
	return fmt.Sprintf("%v, %d ranks", s[0].Case, source.File.Ranks), c
}

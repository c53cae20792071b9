// Package chart draws result files.
package chart

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/picture"
)

// Source is a launch, with its file and the label that tells that from the others.
type Source struct {
	Path, Label string
	File        *result.File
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
	picture.Page
	// Over names the contender that speed-ups are taken over. By default it is
	// each file's first rival, or else its first contender.
	Over string
	// Only keeps the panels whose title contains it.
	Only string
	// ByFile gives each source its own panels, rather than its own curves.
	ByFile bool
	// ByRanks puts ranks on the horizontal axis, with a panel for each case and size.
	ByRanks bool
	// Sizes are those of the panels by ranks. By default there are up to three.
	Sizes []int
	// OwnAxes scales each panel to its own curves.
	OwnAxes bool
}

// identity is what a legend tells apart.
type identity struct {
	// source is the file's label, where a panel has several.
	source, name    string
	rival, modelled bool
}

func (id identity) String() string {
	label := id.name
	if id.source != "" {
		label = id.source + ": " + label
	}
	if id.modelled {
		label += " (model)"
	}
	return label
}

type curve struct {
	identity
	// algorithm is what ran at every point, if that is known.
	algorithm string
	points    []sample
}

// sample is a point of a curve, between its quartiles.
type sample struct{ x, y, low, high float64 }

type panel struct {
	title  string
	curves []*curve
}

// series is one contender's points in one launch.
type series struct {
	result.Series
	Source
	identity
	over string
}

const maxPanels, maxCurves = 24, 200

// panels sorts the sources' points into curves, and those into panels.
func panels(m *Metric, sources []Source, o Options) ([]*panel, error) {
	all := identify(m, sources, o)
	var sizes map[result.Case][]int
	if o.ByRanks {
		if !slices.ContainsFunc(sources, func(s Source) bool { return s.File.Ranks != sources[0].File.Ranks }) {
			return nil, fmt.Errorf("all results are of %d ranks: a plot against ranks needs several numbers", sources[0].File.Ranks)
		}
		for _, size := range o.Sizes {
			if !slices.ContainsFunc(all, func(s series) bool { _, ok := atSize(s.Series, size); return ok }) {
				return nil, fmt.Errorf("the results hold no point of %s", result.Size(size))
			}
		}
		sizes = panelSizes(all, o.Sizes)
	}
	b := builder{Options: o, metric: m}
	for _, s := range all {
		if !o.ByRanks {
			for _, p := range s.Series {
				// An empty call is drawn at one byte, as the axis is logarithmic.
				b.add(fmt.Sprintf("%v, %d ranks", p.Case, s.File.Ranks), s, p, max(p.Bytes, 1))
			}
		}
		for _, size := range sizes[s.Series[0].Case] {
			if p, ok := atSize(s.Series, size); ok {
				b.add(fmt.Sprintf("%v, %s", p.Case, result.Size(size)), s, p, s.File.Ranks)
			}
		}
		if len(b.panels) > maxPanels {
			return nil, fmt.Errorf("there are over %d panels to draw: pick some with tutti plot --only", maxPanels)
		}
		if slices.ContainsFunc(b.panels, func(p *panel) bool { return len(p.curves) > maxCurves }) {
			return nil, fmt.Errorf("a panel has over %d curves", maxCurves)
		}
	}
	if len(b.panels) == 0 {
		return nil, nothingToDraw(m, o)
	}
	return b.panels, nil
}

type builder struct {
	Options
	metric *Metric
	panels []*panel
}

func (b *builder) add(title string, s series, p result.Point, x int) {
	if b.ByFile {
		title = s.Label + ": " + title
	}
	y, ok := b.metric.value(p, s.over)
	if !ok || !strings.Contains(title, b.Only) {
		return
	}
	i := slices.IndexFunc(b.panels, func(p *panel) bool { return p.title == title })
	if i < 0 {
		i, b.panels = len(b.panels), append(b.panels, &panel{title: title})
	}
	into := b.panels[i]
	j := slices.IndexFunc(into.curves, func(c *curve) bool { return c.identity == s.identity })
	algorithm := p.Algorithm
	if algorithm == "" {
		algorithm = p.Named()
	}
	if j < 0 {
		j, into.curves = len(into.curves), append(into.curves, &curve{identity: s.identity, algorithm: algorithm})
	}
	c, at := into.curves[j], sample{float64(x), y, y, y}
	if c.algorithm != algorithm {
		c.algorithm = ""
	}
	if b.metric == Latency {
		at.low, at.high = p.Low, p.High
	}
	c.points = append(c.points, at)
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

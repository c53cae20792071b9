package chart

import (
	"cmp"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/picture"
)

// Save draws the metric against size or ranks, in panels with one legend.
func Save(path string, m *Metric, sources []Source, o Options) error {
	all, err := panels(m, sources, o)
	if err != nil {
		return err
	}
	order, ink := inks(all)
	for _, id := range order {
		line, marks := pens(id, ink[id])
		o.Legend = append(o.Legend, picture.Key{Label: id.String(), Samples: []plot.Thumbnailer{line, marks}})
	}
	shared := extentOf(all...)
	return o.Save(path, len(all), func(i int, canvas draw.Canvas) error {
		figure, span := picture.NewPlot(), shared
		if o.OwnAxes {
			span = extentOf(all[i])
		}
		figure.Title.Text, figure.Title.Padding = all[i].title, picture.Margin/2
		figure.Title.TextStyle = picture.Shrink(figure.Title.TextStyle, all[i].title, canvas.Size().X)
		grid := plotter.NewGrid()
		grid.Horizontal.Color, grid.Vertical.Color = color.Gray{225}, color.Gray{225}
		figure.Add(grid)
		for _, c := range all[i].curves {
			if err := c.add(figure, ink[c.identity]); err != nil {
				return err
			}
		}
		span.horizontal(figure, o.ByRanks, canvas.Size().X)
		span.vertical(figure, m)
		figure.Draw(canvas)
		return nil
	})
}

// pens returns a curve's line and marks, without points. A model is dashed and
// has small marks, and a rival is dotted.
func pens(id identity, ink int) (*plotter.Line, *plotter.Scatter) {
	colour := picture.Ink(ink)
	// Colours that are a whole palette apart, and so most alike, differ in shape too.
	shape := plotutil.Shape(ink + ink/len(plotutil.DefaultGlyphShapes))
	line := &plotter.Line{LineStyle: draw.LineStyle{Color: colour, Width: 1.3}}
	marks := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: colour, Radius: 2.5, Shape: shape}}
	switch {
	case id.modelled:
		line.Dashes, marks.Radius = []vg.Length{6, 3}, 1.3
	case id.rival:
		line.Dashes = []vg.Length{1.3, 2}
	}
	return line, marks
}

func (c *curve) add(figure *plot.Plot, ink int) error {
	slices.SortStableFunc(c.points, func(a, b sample) int { return cmp.Compare(a.x, b.x) })
	n := len(c.points)
	middle, band := make(plotter.XYs, n), make(plotter.XYs, 2*n)
	for i, s := range c.points {
		middle[i], band[i], band[2*n-1-i] = plotter.XY{X: s.x, Y: s.y}, plotter.XY{X: s.x, Y: s.low}, plotter.XY{X: s.x, Y: s.high}
	}
	if slices.ContainsFunc(c.points, func(s sample) bool { return s.low < s.high }) {
		quartiles, err := plotter.NewPolygon(band)
		if err != nil {
			return err
		}
		shade := picture.Ink(ink)
		shade.A = 50
		quartiles.Color, quartiles.Width = shade, 0
		figure.Add(quartiles)
	}
	line, marks := pens(c.identity, ink)
	line.XYs, marks.XYs = middle, middle
	figure.Add(line, marks)
	return nil
}

// extent is what the axes must span.
type extent struct{ left, right, low, high float64 }

// room is the factor by which a logarithmic axis goes beyond its points.
const room = 1.25

func extentOf(all ...*panel) extent {
	e := extent{math.Inf(1), 0, math.Inf(1), 0}
	for _, p := range all {
		for _, c := range p.curves {
			for _, s := range c.points {
				e = extent{min(e.left, s.x), max(e.right, s.x), min(e.low, s.low), max(e.high, s.high)}
			}
		}
	}
	return e
}

func (e extent) horizontal(figure *plot.Plot, byRanks bool, width vg.Length) {
	const perLabel = 60
	x, name := &figure.X, result.Size
	if x.Label.Text = "size"; byRanks {
		x.Label.Text, name = "ranks", strconv.Itoa
	}
	x.Scale, x.Min, x.Max = plot.LogScale{}, e.left/room, e.right*room
	x.Tick.Marker = plot.ConstantTicks(e.binaryTicks(name, min(max(int(width/perLabel), 2), 8)))
}

func (e extent) vertical(figure *plot.Plot, m *Metric) {
	y := &figure.Y
	if y.Label.Text = m.axis; m == Speedup {
		figure.Add(plotter.NewFunction(func(float64) float64 { return 1 }))
		e.low, e.high = min(e.low, 1), max(e.high, 1)
	}
	if y.Min, y.Max = 0, cmp.Or(e.high, 1); m.logarithmic {
		y.Scale, y.Tick.Marker, y.Min, y.Max = plot.LogScale{}, plot.TickerFunc(decimalTicks), e.low/room, e.high*room
	}
}

// binaryTicks marks the powers of two, and names so many of them. With fewer than two, it names the ends.
func (e extent) binaryTicks(name func(int) string, labels int) (ticks []plot.Tick) {
	first, last := max(int(math.Ceil(math.Log2(e.left/room))), 0), min(int(math.Log2(e.right*room)), 62)
	if last <= first {
		return slices.Compact([]plot.Tick{{Value: e.left, Label: name(int(e.left))}, {Value: e.right, Label: name(int(e.right))}})
	}
	for power := first; power <= last; power++ {
		tick := plot.Tick{Value: math.Exp2(float64(power))}
		if (power-first)%((last-first)/labels+1) == 0 {
			tick.Label = name(1 << power)
		}
		ticks = append(ticks, tick)
	}
	return ticks
}

// decimalTicks names the powers of ten, and more values the narrower the range.
func decimalTicks(low, high float64) (ticks []plot.Tick) {
	named := []float64{1}
	switch {
	case high/low < 2.5:
		return plot.DefaultTicks{}.Ticks(low, high)
	case high/low < 20:
		named = []float64{1, 1.5, 2, 3, 4, 5, 7}
	case high/low < 1000:
		named = []float64{1, 2, 5}
	}
	for power := math.Floor(math.Log10(low)); power <= math.Log10(high); power++ {
		for _, digit := range named {
			if value := result.Round(digit * math.Pow(10, power)); low <= value && value <= high {
				ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 64)})
			}
		}
	}
	return ticks
}

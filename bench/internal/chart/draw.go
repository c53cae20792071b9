package chart

import (
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/picture"
)

const margin = picture.Margin

// Save draws the metric against size, in one panel for each case.
func Save(path string, m *Metric, sources []Source, o Options) error {
	all, err := panels(m, sources, o)
	if err != nil {
		return err
	}
	var labels []string
	return picture.Save(path, len(all), func(i int, canvas draw.Canvas) error { return all[i].draw(canvas, m, &labels) })
}

// draw puts the legend beside the curves. A label keeps its place in labels, and
// so its colour, from panel to panel.
func (p *panel) draw(canvas draw.Canvas, m *Metric, labels *[]string) error {
	figure, legend := plot.New(), plot.NewLegend()
	figure.Title.Text, figure.X.Label.Text, figure.Y.Label.Text = p.title, "size", p.axis
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{225}, color.Gray{225}
	figure.Add(grid)
	legend.Top, legend.Left, legend.YOffs, legend.XOffs = true, true, -2*margin, margin
	legend.TextStyle.Font.Size, legend.Padding, figure.Title.Padding = 10, margin/2, margin/2
	for _, c := range p.curves {
		if !slices.Contains(*labels, c.label) {
			*labels = append(*labels, c.label)
		}
		if err := c.add(figure, &legend, slices.Index(*labels, c.label)); err != nil {
			return err
		}
	}
	if m == Speedup {
		parity := plotter.NewFunction(func(float64) float64 { return 1 })
		figure.Add(parity)
		figure.Y.Min, figure.Y.Max = min(figure.Y.Min, 1), max(figure.Y.Max, 1)
	}
	scale(figure, m)
	width := canvas.Size().X
	aside := min(legend.Rectangle(canvas).Size().X+margin, width/2)
	figure.Draw(draw.Crop(canvas, 0, -aside, 0, 0))
	legend.Draw(draw.Crop(canvas, width-aside, 0, 0, 0))
	return nil
}

func (c curve) add(figure *plot.Plot, legend *plot.Legend, style int) error {
	n := len(c.points)
	middle, band := make(plotter.XYs, n), make(plotter.XYs, 2*n)
	for i, s := range c.points {
		middle[i], band[i], band[2*n-1-i] = plotter.XY{X: s.bytes, Y: s.y}, plotter.XY{X: s.bytes, Y: s.low}, plotter.XY{X: s.bytes, Y: s.high}
	}
	line, marks, err := plotter.NewLinePoints(middle)
	if err != nil {
		return err
	}
	quartiles, err := plotter.NewPolygon(band)
	if err != nil {
		return err
	}
	ink := picture.Ink(style)
	line.Color, line.Width = ink, 1.3
	marks.Color, marks.Shape = ink, plotutil.Shape(style)
	if c.rival {
		line.Dashes = plotutil.Dashes(1)
	}
	ink.A = 50
	quartiles.Color, quartiles.LineStyle.Color = ink, color.Transparent
	figure.Add(quartiles, line, marks)
	legend.Add(c.label, line, marks)
	return nil
}

func scale(figure *plot.Plot, m *Metric) {
	const room = 1.25
	figure.X.Scale, figure.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(sizeTicks)
	figure.X.Min, figure.X.Max = figure.X.Min/room, figure.X.Max*room
	if !m.logarithmic {
		figure.Y.Min = 0
		return
	}
	figure.Y.Scale, figure.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decimalTicks)
	figure.Y.Min, figure.Y.Max = figure.Y.Min/room, figure.Y.Max*room
}

// sizeTicks marks the powers of two, and names up to seven of them.
func sizeTicks(low, high float64) (ticks []plot.Tick) {
	first, last := max(int(math.Ceil(math.Log2(low))), 0), min(int(math.Log2(high)), 62)
	if last < first {
		middle := math.Round(math.Sqrt(low * high))
		return []plot.Tick{{Value: middle, Label: result.Size(int(middle))}}
	}
	for power := first; power <= last; power++ {
		tick := plot.Tick{Value: math.Exp2(float64(power))}
		if (power-first)%((last-first)/6+1) == 0 {
			tick.Label = result.Size(1 << power)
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

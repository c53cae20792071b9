package replay

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tutti/tutti/internal/loadfile"
	"github.com/tutti/tutti/internal/picture"
)

// drawLoads draws a panel for each balancer, with the ranks' loads after it over those before.
func drawLoads(path string, r loadfile.Recording, results []result) error {
	before := r.Problem.Loads(nil)
	return picture.Save(path, len(results), func(i int, canvas draw.Canvas) error {
		figure, res := picture.NewPlot(), results[i]
		figure.Title.Text = fmt.Sprintf("phase %d, %s: imbalance %.4f to %.4f, %d moved", r.Phase, res.name, res.Before, res.After, res.Moved)
		figure.X.Label.Text, figure.Y.Label.Text = "rank", "load"
		was, err := staircase(before)
		if err != nil {
			return err
		}
		is, err := staircase(r.Problem.Loads(res.To))
		if err != nil {
			return err
		}
		was.FillColor, was.Width = color.Gray{200}, 0
		is.Color, is.Width = picture.Ink(i), 1.5
		figure.Add(was, is)
		figure.Legend.Add("before", was)
		figure.Legend.Add("after", is)
		// The legend gets a strip above the highest load.
		figure.Legend.Top, figure.Y.Min, figure.Y.Max = true, 0, min(1.2*slices.Max(before), math.MaxFloat64)
		figure.X.Tick.Marker = plot.TickerFunc(rankTicks)
		figure.Draw(canvas)
		return nil
	})
}

// staircase has a step for each rank, centred on its number.
func staircase(loads []float64) (*plotter.Line, error) {
	corners := make(plotter.XYs, 0, 2*len(loads))
	for rank, load := range loads {
		corners = append(corners, plotter.XY{X: float64(rank) - 0.5, Y: load}, plotter.XY{X: float64(rank) + 0.5, Y: load})
	}
	return plotter.NewLine(corners)
}

// rankTicks names up to 16 ranks, a power of two apart.
func rankTicks(_, high float64) (ticks []plot.Tick) {
	step := max(math.Exp2(math.Ceil(math.Log2(high/16))), 1)
	for rank := 0.0; rank < high; rank += step {
		ticks = append(ticks, plot.Tick{Value: rank, Label: fmt.Sprintf("%.0f", rank)})
	}
	return ticks
}

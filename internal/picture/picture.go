// Package picture lays out the commands' charts, gives them their colours, and writes them to files.
package picture

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tutti/tutti/internal/stored"
)

// Margin is the space around a panel.
const Margin = 3 * vg.Millimeter

const (
	// A picture of one panel is as wide as a page. Several stand two to a row.
	loneWidth, loneHeight     = 19 * vg.Centimeter, 10 * vg.Centimeter
	panelWidth, panelHeight   = 14 * vg.Centimeter, 8 * vg.Centimeter
	minWidth, minHeight       = 4 * vg.Centimeter, 3 * vg.Centimeter
	maxLength                 = 150 * vg.Centimeter
	titleSize, headingSize    = 13, 11
	labelSize, figureSize     = 10, 9
	keyWidth, keyGap, keyLine = 28, 5, 14
	// slack is the room that text gets, for a viewer that draws an SVG in a wider font.
	slack = 1.2
)

// Page is what surrounds the panels.
type Page struct {
	Title string
	// Width and Height, if zero, follow from the panels.
	Width, Height vg.Length
	Legend        []Key
}

// Key is one entry of a legend.
type Key struct {
	Label   string
	Samples []plot.Thumbnailer
}

// Text returns the style of all text. Its font has the widths of Arial and Helvetica.
func Text(size vg.Length) text.Style {
	face := font.Font{Typeface: plot.DefaultFont.Typeface, Variant: "Sans", Size: size}
	return text.Style{Color: color.Black, Font: face, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
}

// NewPlot returns an empty plot in the pictures' font.
func NewPlot() *plot.Plot {
	p := plot.New()
	p.Title.TextStyle.Font, p.Legend.TextStyle.Font = Text(headingSize).Font, Text(labelSize).Font
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = Text(labelSize).Font, Text(figureSize).Font
	}
	return p
}

// Shrink returns the style at a size in which the label fits the width.
func Shrink(style text.Style, label string, width vg.Length) text.Style {
	if need := slack * style.Width(label); need > width {
		style.Font.Size *= width / need
	}
	return style
}

// Save writes a picture of panels, which paint draws in order.
func Save(path string, panels int, paint func(panel int, canvas draw.Canvas) error) error {
	return Page{}.Save(path, panels, paint)
}

// Validate refuses a size that could not be drawn.
func (p Page) Validate() error {
	for _, length := range []vg.Length{p.Width, p.Height} {
		if length != 0 && !(minHeight <= length && length <= maxLength) {
			return fmt.Errorf("a picture's side must be from %.0f to %.0f cm, not %.3g cm", minHeight/vg.Centimeter, maxLength/vg.Centimeter, length/vg.Centimeter)
		}
	}
	return nil
}

// Save writes the page, with panels that paint draws in order.
func (p Page) Save(path string, panels int, paint func(panel int, canvas draw.Canvas) error) error {
	format, err := Format(path)
	if err != nil {
		return err
	}
	tiles, err := p.layOut(panels)
	if err != nil {
		return err
	}
	data, err := Render(format, p.Width, p.Height, func(canvas draw.Canvas) error {
		p.drawTitle(canvas)
		p.drawLegend(canvas)
		for i := range panels {
			if err := paint(i, tiles.At(canvas, i%tiles.Cols, i/tiles.Cols)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return stored.Replace(path, data)
}

// layOut settles the page's size, and the places of the panels.
func (p *Page) layOut(panels int) (draw.Tiles, error) {
	if err := p.Validate(); err != nil {
		return draw.Tiles{}, err
	}
	width, height, columns := loneWidth, loneHeight, 1
	if panels > 1 {
		width, height, columns = 2*panelWidth, panelHeight, 2
	}
	if panels == 3 {
		height, columns = loneHeight, 3
	}
	if p.Width == 0 {
		p.Width = width
	}
	columns = max(min(columns, int(p.Width/(1.5*minWidth))), 1)
	tiles := draw.Tiles{
		Cols: columns, Rows: (panels + columns - 1) / columns,
		PadX: 2 * Margin, PadY: 2 * Margin, PadTop: Margin, PadBottom: Margin, PadLeft: Margin, PadRight: Margin,
	}
	if p.Title != "" {
		tiles.PadTop += Text(titleSize).Height(p.Title) + Margin
	}
	if _, rows, _ := p.legendGrid(); rows > 0 {
		tiles.PadBottom += vg.Length(rows)*keyLine + Margin
	}
	around := tiles.PadTop + tiles.PadBottom + vg.Length(tiles.Rows-1)*tiles.PadY
	if p.Height == 0 {
		p.Height = around + vg.Length(tiles.Rows)*min(height, p.Width*0.7)
	} else if need := around + vg.Length(tiles.Rows)*minHeight; p.Height < need {
		return tiles, fmt.Errorf("the panels and their legend need a height of %.0f cm at this width", need/vg.Centimeter+0.5)
	}
	return tiles, nil
}

func (p Page) drawTitle(canvas draw.Canvas) {
	style := Shrink(Text(titleSize), p.Title, p.Width-2*Margin)
	style.XAlign, style.YAlign = text.XCenter, text.YTop
	canvas.FillText(style, vg.Point{X: p.Width / 2, Y: p.Height - Margin}, p.Title)
}

// legendGrid returns the legend's shape, and the width of a column.
func (p Page) legendGrid() (columns, rows int, width vg.Length) {
	if len(p.Legend) == 0 {
		return 0, 0, 0
	}
	for _, key := range p.Legend {
		width = max(width, keyWidth+keyGap+slack*Text(labelSize).Width(key.Label)+Margin)
	}
	room := p.Width - 2*Margin
	width = min(width, room)
	columns = max(int(room/width), 1)
	rows = (len(p.Legend) + columns - 1) / columns
	return (len(p.Legend) + rows - 1) / rows, rows, width
}

// drawLegend fills columns under the panels.
func (p Page) drawLegend(canvas draw.Canvas) {
	columns, rows, width := p.legendGrid()
	left := (p.Width - vg.Length(columns)*width) / 2
	for i, key := range p.Legend {
		corner := vg.Point{X: left + vg.Length(i/rows)*width, Y: Margin + vg.Length(rows-1-i%rows)*keyLine}
		sample := draw.Canvas{Canvas: canvas.Canvas, Rectangle: vg.Rectangle{Min: corner, Max: corner.Add(vg.Point{X: keyWidth, Y: keyLine})}}
		for _, s := range key.Samples {
			s.Thumbnail(&sample)
		}
		style := Shrink(Text(labelSize), key.Label, width-keyWidth-keyGap)
		canvas.FillText(style, corner.Add(vg.Point{X: keyWidth + keyGap, Y: keyLine/2 + 1}), key.Label)
	}
}

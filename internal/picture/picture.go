// Package picture gives the commands' charts their colours, and writes them to files.
package picture

import (
	"bytes"
	"fmt"
	"image/color"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	_ "gonum.org/v1/plot/vg/vgimg" // registers PNG
	_ "gonum.org/v1/plot/vg/vgsvg" // registers SVG

	"github.com/tutti/tutti/internal/stored"
)

// Margin is the space around a panel.
const Margin = 3 * vg.Millimeter

const panelWidth, panelHeight = 19 * vg.Centimeter, 10 * vg.Centimeter

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255}, {128, 128, 128, 255},
}

// Ink returns the colour of the i-th curve.
func Ink(i int) color.NRGBA { return palette[i%len(palette)] }

// Format returns "svg" or "png", as the file's name says.
func Format(path string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if format != "svg" && format != "png" {
		return "", fmt.Errorf("%s: a picture's name must end in .svg or .png", path)
	}
	return format, nil
}

// Save writes a picture of panels, two to a row, which paint draws in order.
func Save(path string, panels int, paint func(panel int, canvas draw.Canvas) error) error {
	format, err := Format(path)
	if err != nil {
		return err
	}
	columns := min(panels, 2)
	tiles := draw.Tiles{
		Cols: columns, Rows: (panels + columns - 1) / columns,
		PadX: 2 * Margin, PadY: 2 * Margin, PadTop: Margin, PadBottom: Margin, PadLeft: Margin, PadRight: Margin,
	}
	picture, err := draw.NewFormattedCanvas(vg.Length(tiles.Cols)*panelWidth, vg.Length(tiles.Rows)*panelHeight, format)
	if err != nil {
		return err
	}
	canvas := draw.New(picture)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	for i := range panels {
		if err := paint(i, tiles.At(canvas, i%columns, i/columns)); err != nil {
			return err
		}
	}
	var out bytes.Buffer
	if _, err := picture.WriteTo(&out); err != nil {
		return err
	}
	return stored.Replace(path, out.Bytes())
}

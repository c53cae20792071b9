package picture

import (
	"bytes"
	"cmp"
	"fmt"
	"image/color"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/encoding/charmap"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	_ "gonum.org/v1/plot/vg/vgimg" // registers PNG
	_ "gonum.org/v1/plot/vg/vgpdf" // registers PDF
	_ "gonum.org/v1/plot/vg/vgsvg" // registers SVG
)

// Format returns "svg", "png" or "pdf", as the file's name says.
func Format(path string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if !slices.Contains([]string{"svg", "png", "pdf"}, format) {
		return "", fmt.Errorf("%s: a picture's name must end in .svg, .png or .pdf", path)
	}
	return format, nil
}

// Render returns the file of a white page on which paint has drawn.
func Render(format string, width, height vg.Length, paint func(draw.Canvas) error) ([]byte, error) {
	page, err := draw.NewFormattedCanvas(width, height, format)
	if err != nil {
		return nil, err
	}
	letters := &lettering{Canvas: page, pdf: format == "pdf"}
	canvas := draw.NewCanvas(letters, width, height)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	if err := paint(canvas); err != nil || letters.err != nil {
		return nil, cmp.Or(err, letters.err)
	}
	var out bytes.Buffer
	if _, err := page.WriteTo(&out); err != nil || format != "svg" {
		return out.Bytes(), err
	}
	// An SVG does not embed its font, so it names others of the same widths.
	const family = `style="font-family:Liberation Sans`
	return bytes.ReplaceAll(out.Bytes(), []byte(family), []byte(family+",Arial,Helvetica,sans-serif")), nil
}

// lettering is a canvas that gives each format text that it can hold.
type lettering struct {
	vg.Canvas
	pdf bool
	err error
}

func (l *lettering) FillString(face font.Face, at vg.Point, label string) {
	// XML allows neither control characters nor broken UTF-8, which Map replaces.
	label = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == '\ufffe' || r == '\uffff' {
			return ' '
		}
		return r
	}, label)
	if l.pdf {
		// vgpdf passes bytes on to a font in this encoding.
		encoded, err := charmap.Windows1252.NewEncoder().String(strings.ReplaceAll(label, "μ", "µ"))
		if err != nil {
			l.err = fmt.Errorf("a PDF takes only Western European letters, unlike SVG: %q has others", label)
		}
		label = encoded
	}
	l.Canvas.FillString(face, at, label)
}

package picture

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

func save(t *testing.T, p Page, name string) (string, error) {
	path := filepath.Join(t.TempDir(), name)
	err := p.Save(path, 2, func(int, draw.Canvas) error { return nil })
	data, _ := os.ReadFile(path)
	return string(data), err
}

func TestALegendIsWholeInAWiderFont(t *testing.T) {
	for _, length := range []int{1, 5, 40} {
		page := Page{Width: 300}
		for i := range 12 {
			page.Legend = append(page.Legend, Key{Label: fmt.Sprint(i, strings.Repeat(" word", length))})
		}
		file, err := save(t, page, "a.svg")
		require.NoError(t, err)
		var svg struct {
			Texts []struct {
				X     vg.Length `xml:"x,attr"`
				Style string    `xml:"style,attr"`
				Label string    `xml:",chardata"`
			} `xml:"g>text"`
		}
		require.NoError(t, xml.Unmarshal([]byte(file), &svg))
		require.Len(t, svg.Texts, 12)
		for _, text := range svg.Texts {
			var size vg.Length
			_, after, _ := strings.Cut(text.Style, "font-size:")
			_, err := fmt.Sscanf(strings.Replace(after, "px", " ", 1), "%f", &size)
			require.NoError(t, err)
			assert.Contains(t, text.Style, "Arial,Helvetica,sans-serif")
			assert.Less(t, text.X+1.15*Text(size).Width(text.Label), page.Width) // DejaVu Sans is so much wider
		}
	}
}

func TestPDF(t *testing.T) {
	file, err := save(t, Page{Title: "Größe in µs", Width: 6 * vg.Inch, Height: 4 * vg.Inch}, "a.PDF")
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(file, "%PDF-"))
	assert.Contains(t, file, "/MediaBox [0 0 432.00 288.00]")
	_, err = save(t, Page{Title: "集合通信"}, "a.pdf")
	assert.ErrorContains(t, err, "only Western European letters")
}

func TestSizesThatCannotBeDrawn(t *testing.T) {
	_, err := save(t, Page{Width: 1000 * vg.Inch}, "a.png")
	assert.ErrorContains(t, err, "from 3 to 150 cm")
	_, err = save(t, Page{Width: 8 * vg.Centimeter, Height: 4 * vg.Centimeter}, "a.png")
	assert.ErrorContains(t, err, "need a height of")
}

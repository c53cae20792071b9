package explain

import (
	"fmt"
	"image/color"
	"io"
	"math"
	"strings"

	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/picture"
)

// maxPictureRounds is what a ring takes on the most ranks, with room to spare.
const maxPictureRounds = 4 * MaxPictureRanks

// Sizes on the page.
const (
	margin       vg.Length = 12
	labelWidth   vg.Length = 84
	headerHeight vg.Length = 80
	footerHeight vg.Length = 34
	rowHeight    vg.Length = 30
	roundWidth   vg.Length = 84
	minChart     vg.Length = 360
	dotRadius    vg.Length = 2.5
)

// The two colours of messages are told apart under colour blindness too.
var (
	partialColor = color.RGBA{R: 213, G: 94, A: 255}
	finalColor   = color.RGBA{G: 114, B: 178, A: 255}
	faintColor   = color.Gray{Y: 215}
)

// An arrow is a message, from the start of one round to the end of the same or a
// later one.
type arrow struct {
	from, to, sent, received, count int
	partial                         bool
}

func arrows(report schedule.Report, reduces bool) (all []arrow) {
	type route struct{ from, to int }
	sendRounds := map[route][]int{}
	for rank, r := range report.Ranks {
		for i, s := range r.Steps {
			if s.Action == schedule.Send {
				sendRounds[route{rank, s.Peer}] = append(sendRounds[route{rank, s.Peer}], r.Round[i])
			}
		}
	}
	for rank, r := range report.Ranks {
		for i, s := range r.Steps {
			if s.Action == schedule.Recv || s.Action == schedule.RecvLeft || s.Action == schedule.RecvRight {
				key := route{s.Peer, rank}
				partial := reduces && (s.Action != schedule.Recv || s.To.Buffer != schedule.Dst)
				all = append(all, arrow{s.Peer, rank, sendRounds[key][0], r.Round[i], s.Count, partial})
				sendRounds[key] = sendRounds[key][1:]
			}
		}
	}
	return all
}

// Picture draws ranks as rows, rounds as columns and messages as arrows, in the
// format "svg", "png" or "pdf". It shows only schedules that pass [schedule.Check].
func Picture(w io.Writer, format string, a schedule.Algorithm, p schedule.Params) error {
	if format = strings.ToLower(format); format != "svg" && format != "png" && format != "pdf" {
		return fmt.Errorf("unknown picture format %q: valid ones are svg, png, pdf", format)
	}
	report, err := proved(a, p, MaxPictureRanks)
	if err != nil {
		return err
	}
	if report.Rounds > maxPictureRounds {
		return fmt.Errorf("%d rounds are too many to draw: the limit is %d", report.Rounds, maxPictureRounds)
	}
	chartWidth := max(minChart, roundWidth*vg.Length(report.Rounds))
	height := headerHeight + rowHeight*vg.Length(p.Size-1) + footerHeight + margin
	file, err := picture.Render(format, labelWidth+chartWidth+2*margin, height, func(canvas draw.Canvas) error {
		c := chart{canvas, p, report.Rounds, chartWidth / vg.Length(max(1, report.Rounds))}
		c.label(title(a, p), 12, vg.Point{X: margin, Y: c.Max.Y - 16}, text.XLeft)
		c.label(totals(report.Cost), 10, vg.Point{X: margin, Y: c.Max.Y - 32}, text.XLeft)
		c.grid()
		c.messages(arrows(report, p.Collective.Reduces()))
		c.legend()
		return nil
	})
	if err == nil {
		_, err = w.Write(file)
	}
	return err
}

type chart struct {
	draw.Canvas
	params      schedule.Params
	rounds      int
	columnWidth vg.Length
}

// at returns the point of a rank at the end of a round.
func (c chart) at(round, rank int) vg.Point {
	return vg.Point{X: margin + labelWidth + c.columnWidth*vg.Length(round), Y: c.Max.Y - headerHeight - rowHeight*vg.Length(rank)}
}

func (c chart) label(s string, size vg.Length, at vg.Point, align text.XAlignment) {
	style := picture.Text(size)
	style.XAlign = align
	c.FillText(style, at, s)
}

func (c chart) grid() {
	for rank := range c.params.Size {
		name, start := fmt.Sprintf("rank %d", rank), c.at(0, rank)
		if c.params.Hosts != nil {
			name += fmt.Sprintf(", host %d", c.params.Hosts[rank])
		}
		c.label(name, 10, vg.Point{X: start.X - 8, Y: start.Y}, text.XRight)
		c.StrokeLines(draw.LineStyle{Color: faintColor, Width: 1}, []vg.Point{start, c.at(c.rounds, rank)})
		for round := range c.rounds + 1 {
			c.DrawGlyphNoClip(draw.GlyphStyle{Color: color.Gray{Y: 110}, Radius: dotRadius, Shape: draw.CircleGlyph{}}, c.at(round, rank))
		}
	}
}

// messages draws the arrows, and heads each round with the lengths sent in it.
func (c chart) messages(all []arrow) {
	longest, lengths := 1, map[int][2]int{}
	for _, a := range all {
		span, seen := lengths[a.sent]
		if !seen {
			span[0] = a.count
		}
		lengths[a.sent], longest = [2]int{min(span[0], a.count), max(span[1], a.count)}, max(longest, a.count)
	}
	drawn := map[[2]vg.Point]vg.Length{}
	for _, a := range all {
		style := lineStyle(a.partial, c.params.Hosts != nil && c.params.Hosts[a.from] != c.params.Hosts[a.to])
		style.Width = 0.5 + 1.3*vg.Length(a.count)/vg.Length(longest)
		way := [2]vg.Point{c.at(a.sent-1, a.from), c.at(a.received, a.to)}
		aside := vg.Point{Y: drawn[way]} // Messages that take the same way stay apart.
		drawn[way] -= 5
		c.arrow(style, way[0].Add(aside), way[1].Add(aside))
	}
	for round := 1; round <= c.rounds; round++ {
		length := plural(lengths[round][1], "element")
		if shortest := lengths[round][0]; shortest < lengths[round][1] {
			length = fmt.Sprintf("%d to %s", shortest, length)
		}
		top := c.at(round, 0).Sub(vg.Point{X: c.columnWidth / 2})
		c.label(fmt.Sprintf("round %d", round), 10, top.Add(vg.Point{Y: 26}), text.XCenter)
		c.label(length, 8, top.Add(vg.Point{Y: 14}), text.XCenter)
	}
}

func lineStyle(partial, betweenHosts bool) draw.LineStyle {
	style := draw.LineStyle{Color: finalColor, Width: 1.4}
	if partial {
		style.Color = partialColor
	}
	if betweenHosts {
		style.Dashes = []vg.Length{4, 2}
	}
	return style
}

func (c chart) arrow(style draw.LineStyle, from, to vg.Point) {
	way := to.Sub(from)
	along := way.Scale(1 / vg.Length(math.Hypot(way.X.Points(), way.Y.Points())))
	across := vg.Point{X: -along.Y, Y: along.X}.Scale(2.4)
	tip := to.Sub(along.Scale(dotRadius))
	neck := tip.Sub(along.Scale(7))
	c.StrokeLines(style, []vg.Point{from, neck})
	c.FillPolygon(style.Color, []vg.Point{tip, neck.Add(across), neck.Sub(across)})
}

func (c chart) legend() {
	at := vg.Point{X: margin + labelWidth, Y: margin + 4}
	entry := func(name string, style draw.LineStyle) {
		c.arrow(style, at, at.Add(vg.Point{X: 30}))
		c.label(name, 9, at.Add(vg.Point{X: 33}), text.XLeft)
		at.X += minChart / 3
	}
	if c.params.Collective.Reduces() {
		entry("operand", lineStyle(true, false))
		entry("result", lineStyle(false, false))
	}
	if c.params.Hosts != nil {
		style := lineStyle(false, true)
		style.Color = color.Black
		entry("between hosts", style)
	}
}

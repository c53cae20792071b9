package result

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti/tutti/internal/stored"
)

// SpeedupColumn and a contender's name head the speed-ups over that contender.
const SpeedupColumn = "speedup_over_"

// SaveCSV writes one row for each point, with a speed-up column for each
// contender that others were compared with.
func SaveCSV(path string, launches ...*File) error {
	var points []Point
	for _, f := range launches {
		points = append(points, f.Points...)
	}
	references := References(points)
	head := []string{
		"subject", "type", "op", "root", "in_place", "ranks", "hosts", "bytes", "count", "contender", "algorithm",
		"us", "us_low", "us_high", "calls", "algbw", "busbw", "wrong", "max_messages", "max_sent",
	}
	for _, other := range references {
		head = append(head, SpeedupColumn+other)
	}
	rows := [][]string{append(head, "start", "complete")}
	for _, f := range launches {
		for _, p := range f.Points {
			rows = append(rows, f.row(p, references))
		}
	}
	var out bytes.Buffer
	if err := csv.NewWriter(&out).WriteAll(rows); err != nil {
		return err
	}
	return stored.Replace(path, out.Bytes())
}

func (f *File) row(p Point, references []string) []string {
	row := []string{
		text(p.Subject), text(p.Type), text(p.Op), strconv.Itoa(p.Root), strconv.FormatBool(p.InPlace), strconv.Itoa(f.Ranks),
		strconv.Itoa(f.Hosts), strconv.Itoa(p.Bytes), strconv.Itoa(p.Count), text(p.Contender), text(p.Algorithm),
		decimal(p.Micros), decimal(p.Low), decimal(p.High), strconv.Itoa(p.Calls), decimal(p.AlgBW), decimal(p.BusBW),
		blankUnless(p.Wrong != Unchecked, strconv.Itoa(p.Wrong)), Largest(p.Messages), Largest(p.Sent),
	}
	for _, other := range references {
		ratio, ok := p.Speedup[other]
		row = append(row, blankUnless(ok, decimal(ratio)))
	}
	return append(row, text(f.Start), strconv.FormatBool(f.Complete))
}

// Largest prints the largest of the ranks' counts, or nothing if none is known.
func Largest(byRank []int64) string {
	if len(byRank) == 0 {
		return ""
	}
	return fmt.Sprint(slices.Max(byRank))
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func blankUnless(known bool, cell string) string {
	if !known {
		return ""
	}
	return cell
}

// text keeps a spreadsheet from reading a user's name for an algorithm as a formula.
// A name that already looks so guarded gets another apostrophe, or CellText would take its own.
func text(name string) string {
	if strings.IndexAny(strings.TrimLeft(name, "'"), "=+-@\t\r") == 0 {
		return "'" + name
	}
	return name
}

// CellText returns the name that a cell of SaveCSV's stands for.
func CellText(cell string) string {
	if name, quoted := strings.CutPrefix(cell, "'"); quoted && text(name) == cell {
		return name
	}
	return cell
}

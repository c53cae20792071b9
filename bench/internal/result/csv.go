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

// SaveCSV writes one row for each point, with a speed-up column for each
// contender that others were compared with.
func (f *File) SaveCSV(path string) error {
	references := References(f.Points)
	head := []string{
		"subject", "type", "op", "root", "in_place", "ranks", "hosts", "bytes", "count", "contender", "algorithm",
		"us", "us_low", "us_high", "calls", "algbw", "busbw", "wrong", "max_messages", "max_sent",
	}
	for _, other := range references {
		head = append(head, "speedup_over_"+other)
	}
	rows := [][]string{head}
	for _, p := range f.Points {
		row := []string{
			p.Subject, p.Type, p.Op, strconv.Itoa(p.Root), strconv.FormatBool(p.InPlace), strconv.Itoa(f.Ranks),
			strconv.Itoa(f.Hosts), strconv.Itoa(p.Bytes), strconv.Itoa(p.Count), text(p.Contender), text(p.Algorithm),
			decimal(p.Micros), decimal(p.Low), decimal(p.High), strconv.Itoa(p.Calls), decimal(p.AlgBW), decimal(p.BusBW),
			blankUnless(p.Wrong != Unchecked, strconv.Itoa(p.Wrong)), Largest(p.Messages), Largest(p.Sent),
		}
		for _, other := range references {
			ratio, ok := p.Speedup[other]
			row = append(row, blankUnless(ok, decimal(ratio)))
		}
		rows = append(rows, row)
	}
	var out bytes.Buffer
	if err := csv.NewWriter(&out).WriteAll(rows); err != nil {
		return err
	}
	return stored.Replace(path, out.Bytes())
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
func text(name string) string {
	if strings.IndexAny(name, "=+-@\t\r") == 0 {
		return "'" + name
	}
	return name
}

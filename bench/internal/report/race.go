package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tutti/tutti/bench/internal/result"
)

// table prints rows in right-aligned columns.
func table(w io.Writer, rows [][]string) {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range rows {
		fmt.Fprintln(aligned, strings.Join(row, "\t")+"\t")
	}
	aligned.Flush()
}

// race prints the points of one case side by side: times, spread, what ran and
// what it sent, then speed-ups and crossovers.
func race(w io.Writer, points []result.Point) {
	fmt.Fprintf(w, "%v (messages and bytes: the most that any rank sent in one call)\n", points[0].Case)
	references := result.References(points)
	head := []string{"size", "contender", "ran", "messages", "bytes", "time (us)", "spread"}
	for _, other := range references {
		head = append(head, other+" (us)", "speed-up")
	}
	rows := [][]string{head}
	for _, field := range result.Group(points, func(p result.Point) int { return p.Bytes }) {
		for _, p := range field {
			if !p.Rival {
				rows = append(rows, raceRow(p, field, references))
			}
		}
	}
	table(w, rows)
	for _, s := range result.AllSeries(points) {
		summarise(w, s, references)
	}
	if len(references) > 0 {
		leads(w, points)
	}
}

func raceRow(p result.Point, field []result.Point, references []string) []string {
	row := []string{
		result.Size(p.Bytes), p.Contender, cmp.Or(p.Algorithm, "-"), cmp.Or(result.Largest(p.Messages), "-"),
		cmp.Or(result.Largest(p.Sent), "-"), Micros(p.Micros), fmt.Sprintf("%.0f%%", 100*p.Spread()),
	}
	for _, other := range references {
		i := slices.IndexFunc(field, func(q result.Point) bool { return q.Contender == other })
		if ratio, ok := p.Speedup[other]; ok && i >= 0 {
			row = append(row, Micros(field[i].Micros), Ratio(ratio))
		} else {
			row = append(row, "-", "-")
		}
	}
	return row
}

// Ratio prints a speed-up.
func Ratio(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0fx", x)
	case x < 0.1:
		return fmt.Sprintf("%.2gx", x)
	}
	return fmt.Sprintf("%.2fx", x)
}

func summarise(w io.Writer, s result.Series, references []string) {
	for _, other := range references {
		if sum, ok := s.Over(other); ok {
			fmt.Fprintf(w, "%s over %s: geometric mean %s, worst %s at %s\n",
				s[0].Contender, other, Ratio(sum.GeoMean), Ratio(sum.Worst), result.Size(sum.WorstBytes))
		}
	}
	for _, p := range s {
		if p.Wrong > 0 {
			fmt.Fprintf(w, "%s is WRONG at %s, in %d elements\n", p.Contender, result.Size(p.Bytes), p.Wrong)
		}
	}
}

// leads prints which contender is the fastest from which size on.
func leads(w io.Writer, points []result.Point) {
	standing := result.Stand(points)
	var spans, doubts []string
	for _, lead := range standing.Leads {
		spans = append(spans, fmt.Sprintf("%s from %s", lead.Contender, result.Size(lead.Bytes)))
	}
	for _, bytes := range standing.Doubtful {
		doubts = append(doubts, result.Size(bytes))
	}
	switch {
	case len(standing.Tied) > 0:
		fmt.Fprintf(w, "fastest: too close or too noisy to tell %s from %s\n", standing.Leads[0].Contender, strings.Join(standing.Tied, ", "))
	case len(doubts) > 0:
		fmt.Fprintf(w, "fastest: %s; too noisy to tell at %s\n", strings.Join(spans, ", "), strings.Join(doubts, ", "))
	default:
		fmt.Fprintf(w, "fastest: %s\n", strings.Join(spans, ", "))
	}
}

// Prediction prints a modelled file, with a column for each algorithm.
func Prediction(w io.Writer, f *result.File) {
	fmt.Fprintf(w, "%v; ranks: %d; hosts: %d; predicted µs\n", f.Points[0].Case, f.Ranks, f.Hosts)
	head := append([]string{"size"}, result.Contenders(f.Points)...)
	rows := [][]string{head}
	for _, field := range result.Group(f.Points, func(p result.Point) int { return p.Bytes }) {
		row := append([]string{result.Size(field[0].Bytes)}, slices.Repeat([]string{"-"}, len(head)-1)...)
		for _, p := range field {
			row[1+slices.Index(head[1:], p.Contender)] = Micros(p.Micros)
		}
		rows = append(rows, row)
	}
	table(w, rows)
	leads(w, f.Points)
	for _, note := range f.Notes {
		fmt.Fprintln(w, note)
	}
}

// Changes prints a comparison of two launches, and counts the regressions and
// wrong results in it.
func Changes(w io.Writer, changes []result.Change, tolerance float64) (worse int) {
	rows := [][]string{{"case", "contender", "size", "old (us)", "new (us)", "change", "judged by", ""}}
	for _, c := range changes {
		verdict, by := c.Verdict(tolerance), "time"
		if verdict == result.Regression || verdict == result.Incorrect {
			worse++
		}
		if c.Anchor != "" {
			by = "ratio to " + c.Anchor
		}
		rows = append(rows, []string{
			c.New.String(), c.New.Contender, result.Size(c.New.Bytes), Micros(c.Old.Micros), Micros(c.New.Micros),
			fmt.Sprintf("%+.0f%%", 100*(c.Slowdown-1)), by, string(verdict),
		})
	}
	table(w, rows)
	return worse
}

// Contents lists the series that launches hold.
func Contents(w io.Writer, launches []*result.File) {
	rows := [][]string{{"case", "contender", "ranks", "hosts", "sizes", "from", "to", ""}}
	for _, f := range launches {
		for _, s := range result.AllSeries(f.Points) {
			verdict := result.Same
			if slices.ContainsFunc(s, func(p result.Point) bool { return p.Wrong > 0 }) {
				verdict = result.Incorrect
			}
			rows = append(rows, []string{
				s[0].String(), s[0].Contender, fmt.Sprint(f.Ranks), fmt.Sprint(f.Hosts), fmt.Sprint(len(s)),
				result.Size(s[0].Bytes), result.Size(s[len(s)-1].Bytes), string(verdict),
			})
		}
	}
	table(w, rows)
}

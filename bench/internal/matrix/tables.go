package matrix

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
)

// table is a Markdown table whose lines and columns appear as they are first set.
type table struct {
	corner         string
	lines, columns []string
	cells          map[[2]string]string
}

func newTable(corner string) *table { return &table{corner: corner, cells: map[[2]string]string{}} }

func (t *table) set(line, column, cell string) {
	if !slices.Contains(t.lines, line) {
		t.lines = append(t.lines, line)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	t.cells[[2]string{line, column}] = cell
}

func (t *table) String() string {
	if len(t.lines) == 0 {
		return ""
	}
	var text strings.Builder
	write := func(first string, cell func(column string) string) {
		cells := []string{first}
		for _, column := range t.columns {
			cells = append(cells, strings.ReplaceAll(cell(column), "|", `\|`))
		}
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	write(t.corner, func(column string) string { return column })
	write("---", func(string) string { return "---" })
	for _, line := range t.lines {
		write(line, func(column string) string { return t.cells[[2]string{line, column}] })
	}
	return text.String()
}

// comparison is one series of a row against one other contender.
type comparison struct {
	measured
	series     result.Series
	over, line string
}

func (c comparison) theirs() result.Series { return seriesOf(c.File, c.series[0].Case, c.over) }

// comparisons returns those with MPI, or else all others.
func comparisons(results []measured, withMPI bool) (all []comparison) {
	for _, r := range results {
		for _, s := range result.AllSeries(r.Points) {
			for _, over := range result.References(s) {
				if strings.HasPrefix(over, "mpi") == withMPI {
					all = append(all, comparison{r, s, over, fmt.Sprintf("`%s`: %sover %s", r.row.name, distinction(r.File, s[0]), over)})
				}
			}
		}
	}
	return all
}

func rivals(results []measured) string {
	t := newTable("row")
	for _, c := range comparisons(results, true) {
		t.set(c.line, c.Name, c.summary())
	}
	return t.String()
}

// yardsticks has the comparisons with bare copies and with tutti's own calls. The library plays
// no part in them, so a line pools the launches under all.
func yardsticks(results []measured) string {
	t, lines := newTable("yardstick"), map[string][]measured{}
	all := comparisons(results, false)
	for _, c := range all {
		lines[c.line] = append(lines[c.line], c.measured)
	}
	for _, c := range all {
		var files []*result.File
		for _, r := range lines[c.line] {
			files = append(files, r.files...)
		}
		pooled := c
		pooled.measured = measured{c.launch, files, medians(files)}
		pooled.series = seriesOf(pooled.File, c.series[0].Case, c.series[0].Contender)
		t.set(c.line, "tutti", pooled.summary())
		// What the yardstick gains over MPI bounds what any library can.
		if theirs, ours := c.means(c.series, "mpi"), c.means(c.series, c.over); len(theirs) == len(ours) && slices.ContainsFunc(c.theirs(), func(p result.Point) bool { return p.Rival }) {
			for i := range theirs {
				theirs[i] /= ours[i]
			}
			t.set(c.line, "it, over "+c.Name, report.Ratio(median(theirs)))
		}
	}
	if len(all) == 0 {
		return ""
	}
	return "\n" + t.String()
}

// distinction says what sets a point's series apart from the others of its file.
func distinction(f *result.File, p result.Point) string {
	var words strings.Builder
	ours := slices.DeleteFunc(slices.Clone(f.Points), func(q result.Point) bool { return q.Rival })
	for _, trait := range []func(result.Point) string{
		func(q result.Point) string { return q.Contender },
		func(q result.Point) string { return q.Type + " " + q.Op },
		func(q result.Point) string {
			return map[bool]string{false: "out of place", true: "in place"}[q.InPlace]
		},
	} {
		if len(result.Group(ours, trait)) > 1 {
			words.WriteString(trait(p) + ", ")
		}
	}
	return words.String()
}

func (c comparison) summary() string {
	s, theirs, means := c.series, c.theirs(), c.means(c.series, c.over)
	sum, _ := s.Over(c.over)
	mean := fmt.Sprintf("**%s** (%s)", report.Ratio(median(means)), report.Ratio(slices.Min(means)))
	wrong := func(p result.Point) bool { return p.Wrong > 0 }
	cell := fmt.Sprintf("%s, %s at %s", mean, report.Ratio(sum.Worst), result.Size(sum.WorstBytes))
	if len(theirs) == 1 {
		cell = fmt.Sprintf("%s, %s against %s µs", mean, report.Micros(s[0].Micros), report.Micros(theirs[0].Micros))
	}
	switch {
	case slices.ContainsFunc(s, wrong):
		return "wrong result"
	case slices.ContainsFunc(theirs, wrong):
		return cell + " (its result is wrong)"
	}
	return cell
}

var timedSizes = []int{8, 4 << 10, 32 << 10, 256 << 10, 1 << 20, 8 << 20, 64 << 20}

func times(results []measured, prefix string) string {
	t := newTable("µs, out of place")
	for _, r := range results {
		for _, p := range r.Points {
			if strings.HasPrefix(r.name(), prefix) && !p.InPlace && slices.Contains(timedSizes, p.Bytes) {
				t.set(r.Name+": "+p.Contender, result.Size(p.Bytes), report.Micros(p.Micros))
			}
		}
	}
	if len(t.lines) == 0 {
		return ""
	}
	return "\n" + t.String()
}

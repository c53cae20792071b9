package matrix

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/chart"
	"github.com/tutti/tutti/bench/internal/report"
	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/internal/stored"
)

// The page's text between these two lines is rewritten.
const (
	beginMarker = "<!-- matrix:begin -->"
	endMarker   = "<!-- matrix:end -->"
)

// Page is a Markdown file, less what lies between its markers.
type Page struct{ path, before, after string }

// OpenPage reads the page.
func OpenPage(path string) (*Page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	before, rest, _ := strings.Cut(string(text), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return nil, fmt.Errorf("%s needs a line %s and, after it, a line %s", path, beginMarker, endMarker)
	}
	return &Page{path, before, after}, nil
}

// measured is a launch with its result.
type measured struct {
	launch
	*result.File
}

// Write fills the page from all stored results, and draws its pictures in the
// folder img beside it.
func (m *Matrix) Write(page *Page) error {
	var body strings.Builder
	var all []measured
	for _, s := range sections {
		results, err := m.results(s)
		if err != nil {
			return err
		}
		if len(results) == 0 {
			continue
		}
		all = append(all, results...)
		fmt.Fprintf(&body, "\n### %s\n\n%s", s.title, speedups(results))
		if s.timed != "" {
			body.WriteString(times(results, s.timed))
		}
		link, err := s.draw(filepath.Dir(page.path), results)
		if err != nil {
			return err
		}
		body.WriteString(link)
	}
	if len(all) == 0 {
		return fmt.Errorf("%s holds no complete result", m.Results)
	}
	text := "\n" + legend + body.String() + "\n### Commands and hardware\n\n" + commands(all) + "\n" + setting(all)
	if strings.Contains(page.before+page.after, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return stored.Replace(page.path, []byte(page.before+beginMarker+text+endMarker+page.after))
}

const legend = `A cell is the geometric mean of the speed-ups over all sizes, then the worst one and its size.
Above 1x, tutti is faster. A row of one size gives both times instead.
`

func (m *Matrix) results(s section) (results []measured, err error) {
	for _, r := range s.rows {
		for _, l := range m.launches(r) {
			f, err := m.load(l)
			if err != nil {
				return nil, err
			}
			if f != nil {
				results = append(results, measured{l, f})
			}
		}
	}
	return results, nil
}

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

// speedups has one table for the rows under MPI, and one for the others.
func speedups(results []measured) string {
	raced, own := newTable("row"), newTable("row")
	for _, r := range results {
		for _, s := range result.AllSeries(r.Points) {
			for _, over := range result.References(s) {
				line := fmt.Sprintf("`%s`: %s%s", r.row.name, distinction(r.File, s[0]), "over "+over)
				if r.start < underTuttiRun {
					raced.set(line, r.Name, summary(r.File, s, over))
				} else {
					own.set(line, "speed-up", summary(r.File, s, over))
				}
			}
		}
	}
	return strings.TrimSpace(raced.String()+"\n"+own.String()) + "\n"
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

func summary(f *result.File, s result.Series, over string) string {
	sum, _ := s.Over(over)
	theirs := slices.DeleteFunc(slices.Clone(f.Points), func(p result.Point) bool { return p.Case != s[0].Case || p.Contender != over })
	wrong := func(p result.Point) bool { return p.Wrong > 0 }
	cell := fmt.Sprintf("**%s**, %s at %s", report.Ratio(sum.GeoMean), report.Ratio(sum.Worst), result.Size(sum.WorstBytes))
	if len(theirs) == 1 {
		cell = fmt.Sprintf("**%s**, %s against %s µs", report.Ratio(sum.GeoMean), report.Micros(s[0].Micros), report.Micros(theirs[0].Micros))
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

// draw saves the section's picture, and returns the Markdown that shows it.
func (s section) draw(dir string, results []measured) (link string, err error) {
	var sources []chart.Source
	for _, r := range results {
		if s.picture != nil && slices.Contains(s.rows[:s.picture.rows], r.row) {
			sources = append(sources, chart.Source{Label: r.Name, File: r.File})
		}
	}
	if len(sources) == 0 {
		return "", nil
	}
	if err := os.MkdirAll(filepath.Join(dir, "img"), 0o777); err != nil {
		return "", err
	}
	path := "img/speedup-" + s.picture.name + ".svg"
	return fmt.Sprintf("\n![Speed-up over each library](%s)\n", path),
		chart.Save(filepath.Join(dir, path), chart.Speedup, sources, chart.Options{Over: "mpi"})
}

func commands(all []measured) string {
	t := newTable("row")
	for _, r := range all {
		launcher := map[start]string{underEachMPI: "mpirun -n %d tutti bench %s", underTuttiRun: "tutti run -n %d tutti bench %s",
			throughEachMPI: "mpirun -n %d env " + onlyMPI + " tutti bench %s", onTwoHosts: "mpirun -n %d --host A,B tutti bench %s",
			asGoroutines: "tutti bench %[2]s --ranks %[1]d"}[r.start]
		t.set("`"+r.row.name+"`", "command", "`"+fmt.Sprintf(launcher, r.ranks, r.args)+"`")
	}
	return t.String()
}

// setting lists each machine, version and method that any result names.
func setting(all []measured) string {
	facts := map[string]bool{}
	for _, r := range all {
		facts[fmt.Sprintf("- Hardware: %v; %s.\n", r.Machine, r.Versions["go"])] = true
		if version := r.Versions["mpi"]; version != "" {
			facts[fmt.Sprintf("- `%s` is %s.\n", r.Name, version)] = true
		}
		for _, note := range r.Notes {
			facts["- Method: "+note+".\n"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(facts)), "")
}

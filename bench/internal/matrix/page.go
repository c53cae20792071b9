package matrix

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/chart"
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
		fmt.Fprintf(&body, "\n### %s\n\n%s", s.title, strings.TrimPrefix(rivals(results)+yardsticks(results), "\n"))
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

const legend = `A launch's figure is the geometric mean of its speed-ups over all sizes. A cell gives the median of those figures over the
launches, the lowest in brackets, and then the size whose median speed-up is the worst. A row of one size gives both
times instead. Above 1x, tutti is faster.
`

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
		facts[fmt.Sprintf("- Launches of a row under one library: %d.\n", len(r.files))] = true
		for _, note := range r.Notes {
			facts["- Method: "+note+".\n"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(facts)), "")
}

package ingest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
)

var (
	osuTitle    = regexp.MustCompile(`\bOSU (\S+) (.*?) ?Test(?: v?[\d.]\S*|$)`)
	osuDatatype = regexp.MustCompile(`Datatype: (MPI_\w+)`)
	osuHeads    = regexp.MustCompile(`(?:#\s*)?\bSize\s+(?:(?:Avg )?Latency ?\(us\)|(?:Bi-)?Bandwidth ?\(MB/s\))|#\s*Avg Latency ?\(us\)`)
	osuColumn   = regexp.MustCompile(`Size|Iterations|Validation|Errors|[A-Za-z][^()]*\([^)]*\)`)
	osuCommand  = regexp.MustCompile(`\b(?:mpirun|mpiexec|srun|aprun)\S*(\s.*?)\S*\bosu_\w+`)
	processes   = regexp.MustCompile(`\s(?:--?np?|--ntasks)[ =]?(\d{1,9})\b`)
	killed      = regexp.MustCompile(`CANCELLED AT|job killed|BAD TERMINATION|exited on signal|Segmentation fault`)
	osuSubjects = strings.NewReplacer(" personalized exchange", "", "all-to-all", "alltoall", "reduce_scatter_block", "reduce-scatter", " ", "-")
)

// osu reads the OSU micro-benchmarks.
type osu struct {
	*assembly
	title    []string
	titled   int // the line of a title whose table has not come yet
	datatype string
	// launched holds the numbers of ranks in the command lines since the last title, and ranks those before it.
	launched, ranks []int
	columns         []string
	// open is the table that rows still belong to.
	open *table
}

func (o *osu) scan(l line) *table {
	if m := match(osuCommand, "osu_", l.text); m != nil {
		count := 0
		if given := processes.FindAllStringSubmatch(m[1], -1); len(given) == 1 {
			count = integer(given[0][1])
		}
		o.launched = append(o.launched, count)
	}
	if m := match(osuTitle, "OSU ", l.text); m != nil {
		o.title, o.titled, o.datatype, o.ranks, o.launched, o.open = m, l.number, "", slices.Compact(o.launched), nil, nil
	}
	if m := match(osuDatatype, "Datatype", l.text); m != nil {
		// Some releases name the datatype under the heads.
		if o.datatype = mpiType(m[1]); o.open != nil && len(o.open.points) == 0 {
			o.giveType(o.open)
		}
	}
	if strings.Contains(l.text, "(us)") || strings.Contains(l.text, "MB/s") {
		if at := osuHeads.FindStringIndex(l.text); at != nil {
			return o.begin(l, at[0])
		}
		if o.titled > 0 {
			o.remark("left out %s at line %d: its columns are not a latency or a bandwidth", o.title[0], o.titled)
			o.titled = 0
		}
	}
	return nil
}

func (o *osu) begin(l line, offset int) *table {
	t := newTable(l, offset, "OSU", "mpi")
	t.finished, o.open, o.columns = true, t, osuColumn.FindAllString(l.text[offset:], -1)
	// Only another datatype has heads of its own under the same title.
	if o.titled > 0 || o.datatype != "" && o.title != nil {
		o.name(t)
	}
	o.titled = 0
	o.giveType(t)
	t.settle = func(a *assembly) error {
		t.subject = cmp.Or(t.subject, a.facts.Subject)
		t.perRank = !strings.HasPrefix(t.subject, "reduce")
		return nil
	}
	return t
}

// giveType uses up the datatype that was last named, if any.
func (o *osu) giveType(t *table) {
	datatype := o.datatype
	o.datatype, t.typeOf = "", func(reduces bool) string {
		return cmp.Or(datatype, map[bool]string{true: "float", false: "int8"}[reduces])
	}
}

func (o *osu) name(t *table) {
	library, test := strings.ToLower(o.title[1]), strings.TrimSpace(strings.TrimSuffix(strings.ToLower(o.title[2]), "latency"))
	if oneSided := strings.HasPrefix(library, "mpi_"); oneSided {
		test, t.ranks = strings.TrimSpace(library+" "+test), 2
	} else if !strings.HasPrefix(library, "mpi") {
		t.contender = library
	}
	t.subject = cmp.Or(osuSubjects.Replace(test), "pingpong")
	if t.subject == "pingpong" || strings.HasSuffix(t.subject, "bandwidth") {
		t.ranks = 2
	} else if t.ranks == 0 && len(o.ranks) == 1 && o.ranks[0] > 0 {
		t.ranks = o.ranks[0]
		t.remark("the table at line %d has %d ranks, by the command line before it", t.line, t.ranks)
	}
	if t.subject != "pingpong" && slices.Contains(o.columns, "Avg Latency(us)") {
		t.remark("OSU's times are the ranks' mean, as with bench -a 1")
	}
}

func osuValid(column, cell string) bool {
	switch column {
	case "Size", "Iterations", "Errors":
		return whole.MatchString(cell)
	case "Validation":
		return strings.EqualFold(cell, "Pass") || strings.EqualFold(cell, "Fail")
	}
	return uncut.MatchString(cell)
}

func (o *osu) row(t *table, l line) {
	if o.open != t {
		return
	}
	if killed.MatchString(l.text) {
		t.finished = false
	}
	row := t.cells(l, o.columns, osuValid)
	if row == nil {
		return
	}
	figure := o.columns[0]
	if figure == "Size" {
		figure = o.columns[1]
	}
	bytes, micros := integer(row["Size"]), number(row[figure])
	if strings.Contains(figure, "MB/s") {
		micros = result.Round(float64(bytes) / micros)
	}
	p := timed(bytes, micros)
	p.Calls = integer(row["Iterations"])
	// A size that falls belongs to a table whose heads were lost.
	if n := len(t.points); n > 0 && bytes <= t.points[n-1].Bytes {
		t.damaged = append(t.damaged, l.number)
		return
	}
	if verdict := strings.ToLower(cmp.Or(row["Validation"], row["Errors"])); verdict != "" {
		p.Wrong = map[string]int{"fail": 1}[verdict] + integer(verdict)
	}
	t.points = append(t.points, p)
}

package ingest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	imbBanner   = regexp.MustCompile(`MPI Benchmarks?(?: Suite)? V?(\d+)`)
	imbSetting  = regexp.MustCompile(`MPI_(Datatype|Datatype for reductions|Op)\s+:\s+(MPI_\w+)`)
	imbTitle    = regexp.MustCompile(`#\s*Benchmarking (\S+)`)
	imbRanks    = regexp.MustCompile(`#processes = (\d{1,9})|\(\s*(\d{1,9}) groups? of (\d{1,9}) processes|\(\s*(\d{1,9}) additional process`)
	imbHeads    = regexp.MustCompile(`(?:\bGroup\s+)?(?:#bytes\s+)?#repetitions\s`)
	imbSubjects = map[string]string{"bcast": "broadcast", "reduce_scatter_block": "reduce-scatter"}
)

// imb reads the Intel MPI Benchmarks.
type imb struct {
	*assembly
	version  int
	settings map[string]string
	// title, ranks and idle describe the table that comes next.
	title       string
	ranks, idle int
	columns     []string
	// run holds the tables since the banner, and open is the one that rows still belong to.
	run  []*table
	open *table
}

func (b *imb) scan(l line) *table {
	if !strings.Contains(l.text, "#") {
		return nil
	}
	if m := match(imbBanner, "MPI Benchmark", l.text); m != nil {
		*b = imb{assembly: b.assembly, version: integer(m[1]), settings: map[string]string{}}
	}
	if m := match(imbSetting, "MPI_", l.text); m != nil && b.settings != nil {
		b.settings[m[1]] = mpiType(m[2])
	}
	if m := match(imbTitle, "Benchmarking", l.text); m != nil {
		b.passOver()
		b.title, b.ranks, b.idle, b.open = strings.ToLower(m[1]), 0, 0, nil
	}
	if m := match(imbRanks, "process", l.text); m != nil {
		b.ranks = cmp.Or(integer(m[1]), integer(m[3]), b.ranks)
		b.idle += integer(m[4]) + (integer(m[2])-1)*integer(m[3])
	}
	if strings.Contains(l.text, "All processes entering MPI_Finalize") {
		b.passOver()
		for _, t := range b.run {
			t.finished = true
		}
		b.run, b.open = nil, nil
	}
	if strings.Contains(l.text, "#repetitions") {
		if at := imbHeads.FindStringIndex(l.text); at != nil {
			return b.begin(l, at[0])
		}
	}
	return nil
}

// passOver gives up on a title whose table has not come.
func (b *imb) passOver() {
	if b.title != "" {
		b.remark("left out IMB's %s: its column heads are missing or garbled", b.title)
	}
	b.title = ""
}

func (b *imb) begin(l line, offset int) *table {
	title, columns := b.title, strings.Fields(l.text[offset:])
	b.title, b.open = "", nil
	if !slices.Contains(columns, "t[usec]") && !slices.Contains(columns, "t_max[usec]") {
		b.remark("left out IMB's %s at line %d: it has no column t[usec] or t_max[usec]", cmp.Or(title, "table"), l.number)
		return nil
	}
	t, settings := newTable(l, offset, "IMB", "mpi"), b.settings
	if alone, several := strings.CutPrefix(title, "multi-"); several {
		title, t.contender = alone, "mpi (several groups)"
	}
	t.subject, t.ranks, t.jobRanks = cmp.Or(imbSubjects[title], title), b.ranks, b.ranks+b.idle
	t.typeOf = func(reduces bool) string {
		if reduces {
			return cmp.Or(settings["Datatype for reductions"], "float")
		}
		return cmp.Or(settings["Datatype"], "int8")
	}
	// Until its release of 2019, IMB divided Reduce_scatter's size among the ranks.
	t.perRank = title != "reduce_scatter" || b.version == 0 || b.version >= 2019
	if slices.Contains(columns, "t_max[usec]") {
		t.remark("IMB's times are the slowest rank's, t_max")
	}
	b.columns, b.run, b.open, b.ranks, b.idle = columns, append(b.run, t), t, 0, 0
	return t
}

func imbValid(column, cell string) bool {
	switch column {
	case "Group", "#bytes", "#repetitions", "Msg/sec":
		return whole.MatchString(cell)
	}
	return uncut.MatchString(cell)
}

func (b *imb) row(t *table, l line) {
	if b.open != t {
		return
	}
	if strings.Contains(l.text, "time-out") || strings.Contains(l.text, "out-of-mem") || strings.Contains(l.text, "int-overflow") {
		t.remark("IMB gave up on the size at line %d", l.number)
		return
	}
	row := t.cells(l, b.columns, imbValid)
	if row == nil {
		return
	}
	p := timed(integer(row["#bytes"]), number(cmp.Or(row["t_max[usec]"], row["t[usec]"])))
	p.Calls, p.Op = integer(row["#repetitions"]), b.settings["Op"]
	if defects, checked := row["defects"]; checked {
		p.Wrong = map[bool]int{true: 1}[number(defects) > 0]
	}
	t.points = append(t.points, p)
}

package ingest

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
)

const ncclTypes = `u?int\d*|u?char|half|float\d*|double|bfloat\d+|bf16|fp?8\w*`

var (
	ncclHeads   = regexp.MustCompile(`(?:#\s*)?\b(?:size\s+count|bytes\s+N)\s+type\s.*\balgbw\b`)
	ncclStart   = regexp.MustCompile(`Collective test starting: (\S+)`)
	ncclProgram = regexp.MustCompile(`\b([a-z_]+)_perf(?:_mpi)?\b`)
	ncclDevice  = regexp.MustCompile(`#\s+Rank\s+(\d{1,9})\s+(?:Group\s+(\d+)\s+)?(?:Pid\s+\d+\s+)?on\s+(\S+)\s+device\s+\d+\s+(?:\[\S*\])?\s*(.*)`)
	ncclVersion = regexp.MustCompile(`([NR]CCL) version\s*:? (\d[\w.+-]*)`)
	ncclForced  = regexp.MustCompile(`NCCL_ALGO set by environment to (\S+)`)
	ncclClosing = regexp.MustCompile(`Out of bounds values +: \d+ (?:OK|(FAILED))|Avg bus bandwidth`)
	// ncclDebug matches a debug line. Its first group ends with the host's name.
	ncclDebug = regexp.MustCompile(`(?:\[\d{4}-[\d :.-]+\] ?)?(\S*):\d+:\d+ \[-?\d+\] |[NR]CCL version`)
	// ncclCell matches what a debug line may follow without a space, where the host's name is unknown.
	ncclCell = regexp.MustCompile(`^(?:-1|N/A|\de[-+]\d\d|sum|prod|max|min|avg|none|float|double|half)|^0(?:$|[^.])`)
	ncclRow  = regexp.MustCompile(`(?:^|\s)(\d{1,15}\s+\d{1,15}\s+(?:` + ncclTypes + `))`)
	// anyRow matches a row of a type that is yet to be invented.
	anyRow = regexp.MustCompile(`^\s*(\d{1,15}\s+\d{1,15}\s+[a-z]\w*)(?:\s+\S+){5}`)
	// ncclAlgorithms gives tutti's names for those of NCCL's that it has.
	ncclAlgorithms = map[string]string{"ring": "ring", "tree": "double-tree"}
)

// ncclRun is what a log says before a table's heads.
type ncclRun struct {
	// started is the program by its own word, and mentioned are those that the log names.
	started   string
	mentioned []string
	// devices maps the ranks of rank 0's group to their hosts.
	devices map[int]string
	// listed counts the devices of all groups.
	listed, lastRank int
	library, version string
	algorithm        string
	own              ownTable
}

// nccl reads nccl-tests and rccl-tests, and tutti bench, which prints their columns.
type nccl struct {
	next, current *ncclRun
	hosts         map[string]bool
	// What the heads say: whether rows have a root, the columns after it, and the microseconds in a unit of time.
	rooted  bool
	columns []string
	halves  []bool
	unit    float64
	// above is the last line that named the halves.
	above string
	// pending holds the cells of a row that a debug line has interrupted.
	pending []string
}

func newNCCL() *nccl { return &nccl{next: new(ncclRun), hosts: map[string]bool{}} }

func (n *nccl) scan(l line) *table {
	run := n.next
	if m := match(ncclVersion, "CCL version", l.text); m != nil {
		run.library, run.version = cmp.Or(run.library, strings.ToLower(m[1])), m[2]
	}
	if m := match(ncclForced, "NCCL_ALGO", l.text); m != nil {
		run.algorithm = ncclAlgorithms[strings.ToLower(m[1])]
	}
	if strings.Contains(l.text, "rccl-tests") {
		run.library = "rccl"
	}
	if m := match(ncclProgram, "_perf", l.text); m != nil && !strings.Contains(l.text, "concluded") && !slices.Contains(run.mentioned, m[1]) {
		const most = 32
		run.mentioned = append(run.mentioned[:min(len(run.mentioned), most)], m[1])
	}
	if strings.Contains(l.text, "-place") {
		n.above = l.text
	}
	if strings.Contains(l.text, "#") {
		n.comment(l.text)
	}
	if strings.Contains(l.text, "algbw") {
		if at := ncclHeads.FindStringIndex(l.text); at != nil {
			return n.begin(l, at[0])
		}
	}
	return nil
}

func (n *nccl) comment(text string) {
	run := n.next
	if m := match(ncclStart, "starting", text); m != nil {
		*run = ncclRun{started: strings.TrimSuffix(m[1], "_mpi"), library: run.library}
	}
	if strings.Contains(text, "Using devices") {
		run.devices, run.listed, run.lastRank = nil, 0, 0
	}
	if m := match(ncclDevice, "Rank", text); m != nil {
		if n.hosts[m[3]] = true; run.devices == nil {
			run.devices = map[int]string{}
		}
		if run.listed, run.lastRank = run.listed+1, max(run.lastRank, integer(m[1])); integer(m[2]) == 0 {
			run.devices[integer(m[1])] = m[3]
		}
		if strings.HasPrefix(m[4], "AMD") {
			run.library = "rccl"
		}
	}
	run.own.describe(text)
}

func (n *nccl) begin(l line, offset int) *table {
	run, heads := n.next, strings.Fields(n.withoutDebug(l.text[offset:]))
	n.current, n.next, n.pending = run, new(ncclRun), nil
	t := newTable(l, offset, "nccl-tests", cmp.Or(run.library, "nccl"))
	t.settle = func(a *assembly) error { return run.settle(t, a) }
	first := slices.IndexFunc(heads, isTime)
	if n.columns = nil; first >= 0 {
		n.rooted, n.columns = slices.Contains(heads, "root"), heads[first:]
	}
	if n.unit = 1; slices.Contains(heads, "res") {
		n.unit = 1000 // the oldest releases print milliseconds
	}
	if n.halves = []bool{false, true}; strings.Contains(n.above, "in-place") && !strings.Contains(n.above, "out-of-place") {
		n.halves = []bool{true, true}
	}
	if n.above = ""; slices.Contains(heads, "cputime") {
		t.remark("nccl-tests ran with -C 1, so its times are the CPU's, not the collective's")
	}
	if run.own.about != nil {
		run.own.begin(t)
	} else if run.version != "" {
		t.about = &result.File{Versions: map[string]string{t.contender: run.version}}
	}
	return t
}

func isTime(column string) bool { return column == "time" || column == "cputime" }

// withoutDebug cuts off a debug line, which NCCL prints wherever the row has got to.
func (n *nccl) withoutDebug(text string) string {
	at := ncclDebug.FindStringSubmatchIndex(text)
	switch {
	case at == nil:
		return text
	case at[2] != at[0]:
		return text[:at[0]]
	}
	const longestHost = 255
	word := text[at[2]:at[3]]
	for i := max(len(word)-longestHost, 0); i < len(word); i++ {
		if n.hosts[word[i:]] {
			return text[:at[2]+i]
		}
	}
	if before, _, stamped := strings.Cut(word, "["); stamped {
		return text[:at[2]] + before
	}
	cell := ncclCell.FindString(word)
	if strings.HasPrefix(cell, "0") && !strings.Contains(cell, "e+") {
		cell = "0"
	}
	return text[:at[2]] + cell
}

func (n *nccl) row(t *table, l line) {
	text, labelled := t.unlabelled(l.text)
	if t.finished || len(n.pending) == 0 && isDebug(text) {
		return
	}
	if t.label != nil && strings.Contains(t.label.String(), "<stdout>") {
		text = t.label.ReplaceAllString(text, " ") // Open MPI tags each write, not each line
	}
	// The oldest releases print the closing lines without a '#'.
	if m := match(ncclClosing, " : ", text); m != nil {
		t.finished, t.failed, n.pending = true, m[1] != "", nil
		return
	}
	if comment, ok := strings.CutPrefix(strings.TrimSpace(text), "#"); ok {
		if !anyRow.MatchString(comment) {
			n.between(comment)
			return
		}
		text = comment
	}
	start := ncclRow.FindStringSubmatchIndex(text)
	if start == nil && labelled {
		start = anyRow.FindStringSubmatchIndex(text)
	}
	if start != nil {
		// The row counts as damaged until its last cell has come.
		n.pending, t.damaged = strings.Fields(n.withoutDebug(text[start[2]:])), append(t.damaged, l.number)
	} else if more := strings.Fields(n.withoutDebug(text)); len(n.pending) > 0 && labelled && continues(more) {
		n.pending = append(n.pending, more...)
	} else {
		if labelled && continues(more) || l.unended && len(more) > 0 && whole.MatchString(more[0]) {
			t.damaged = append(t.damaged, l.number)
		}
		return
	}
	if points, ok := n.parse(n.pending); ok {
		t.points, t.damaged, n.pending = append(t.points, points...), t.damaged[:len(t.damaged)-1], nil
	} else if len(n.pending) > 5+len(n.columns) {
		n.pending = nil
	}
}

// isDebug reports, without a pattern, that a line is NCCL's alone: a row has runs of spaces, and a type.
func isDebug(text string) bool {
	return strings.Contains(text, "NCCL INFO") && !strings.Contains(text, "  ") && !strings.Contains(text, "\t")
}

// continues reports whether words begin as a half of a row does.
func continues(words []string) bool {
	return len(words) >= 3 && decimal.MatchString(words[0]) && decimal.MatchString(words[1]) && decimal.MatchString(words[2]) &&
		strings.Contains(words[1]+words[2], ".")
}

// between reads a comment that stands between or after the rows.
func (n *nccl) between(comment string) {
	switch {
	case strings.Contains(comment, "(B)") && strings.Contains(comment, "(ms)"):
		n.unit = 1000
	case n.current.own.about != nil:
		n.current.own.comment(comment)
	}
}

var (
	rootCell = regexp.MustCompile(`^(-1|\d{1,9})$`)
	opCell   = regexp.MustCompile(`^[a-z]+$`)
)

// parse returns the points of a row, if its cells are all there and fit the heads.
func (n *nccl) parse(cells []string) (points []result.Point, ok bool) {
	if len(cells) < 4 || len(n.columns) == 0 {
		return nil, false
	}
	common := result.Point{Bytes: integer(cells[0]), Count: integer(cells[1]), Algorithm: n.current.algorithm, Contender: n.current.own.contender}
	common.Type, common.Op, common.Root = mpiType(cells[2]), result.NoOp, -1
	if cells = cells[3:]; opCell.MatchString(cells[0]) {
		common.Op, cells = cells[0], cells[1:]
	}
	if n.rooted {
		if len(cells) == 0 || !rootCell.MatchString(cells[0]) {
			return nil, false
		}
		common.Root, cells = integer(cells[0]), cells[1:]
	}
	for i, column := range n.columns {
		if isTime(column) && len(points) < len(n.halves) {
			common.InPlace, common.Wrong = n.halves[len(points)], result.Unchecked
			points = append(points, common)
		}
		if !slices.Contains([]string{"time", "cputime", "algbw", "busbw", "#wrong", "error", "res"}, column) {
			if column == "algo" && i < len(cells) {
				points[0].Algorithm = ncclAlgorithms[strings.ToLower(cells[i])]
			}
			continue
		}
		if i >= len(cells) || !n.fill(&points[len(points)-1], column, cells[i]) {
			return nil, false
		}
	}
	if known := slices.Contains(n.columns, "timestamp") || slices.Contains(n.columns, "algo"); len(cells) > len(n.columns) && !known {
		return nil, false
	}
	return slices.DeleteFunc(points, func(p result.Point) bool { return math.IsNaN(p.Micros) }), true
}

func (n *nccl) fill(p *result.Point, column, cell string) bool {
	// rccl-tests marks a deviation that is too large.
	cell, exceeds := strings.CutSuffix(cell, "*")
	x := math.NaN()
	if cell != "N/A" {
		if x = number(cell); !decimal.MatchString(cell) {
			return false
		}
	}
	switch column {
	case "time", "cputime":
		if n.unit != 1 {
			x = result.Round(x * n.unit)
		}
		p.Micros, p.Low, p.High = x, x, x
	case "algbw":
		p.AlgBW = x
	case "busbw":
		p.BusBW = x
	case "#wrong":
		if !math.IsNaN(x) {
			p.Wrong = int(min(x, 1e15))
		}
	default:
		// The largest deviation is no count. Anything that rounding explains is right.
		const rounding = 0.5
		if exceeds || x >= rounding {
			p.Wrong = 1
		} else if !math.IsNaN(x) {
			p.Wrong = 0
		}
	}
	return true
}

package ingest

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/tutti/tutti/bench/internal/result"
)

// line is one line of a log.
type line struct {
	number int
	text   string
	// unended marks a last line without a line break, which may have been cut anywhere.
	unended bool
}

// table is one benchmark's figures, with what the log says about them.
type table struct {
	line int // of the column heads
	// program printed it, and contender is what that measured.
	program, contender string
	subject            string
	// alias, if set, is the name under which the subject is stored.
	alias        string
	ranks, hosts int // zero if not said
	// jobRanks also counts the ranks that stood by.
	jobRanks int
	// perRank says that the sizes are those of one rank's block.
	perRank bool
	// typeOf gives the type where the rows do not, by whether the subject reduces.
	typeOf func(reduces bool) string
	// settle, if set, learns from the finished rows what the heads did not say.
	settle func(a *assembly) error
	// check, if set, remarks on figures that do not fit the settled layout.
	check func()
	// about, if set, holds the command, the machine and the versions.
	about    *result.File
	points   []result.Point
	finished bool
	// failed says that the closing lines report wrong results.
	failed bool
	// damaged lists the lines that hold a row that cannot be read.
	damaged []int
	remarks []string
	// label matches what a launcher puts before each of the table's lines.
	label *regexp.Regexp
}

// dialect reads one family of benchmarks.
type dialect interface {
	// scan sees every line. It returns a new table on the line of its heads.
	scan(l line) *table
	// row sees the lines after its table's heads, until another table begins.
	row(t *table, l line)
}

func readLog(text string, facts Facts) (Reading, error) {
	var (
		a        = newAssembly(facts)
		dialects = []dialect{newNCCL(), &osu{assembly: a}, &imb{assembly: a}}
		tables   []*table
		reader   dialect
		number   int
	)
	for text := range strings.Lines(text) {
		number++
		l, heads := line{number, strings.TrimRight(rejoined(text), " \t\n"), !strings.HasSuffix(text, "\n")}, false
		for _, d := range dialects {
			if t := d.scan(l); t != nil {
				tables, reader, heads = append(tables, t), d, true
			}
		}
		if reader != nil && !heads {
			reader.row(tables[len(tables)-1], l)
		}
	}
	return a.assemble(tables)
}

var (
	writeLabel = regexp.MustCompile(`^(?:\[\d+\] |(?:\[\d+,\d+\])?<stdout>:)`)
	// writeStamp matches the date that Open MPI's --timestamp-output puts before its label.
	writeStamp = regexp.MustCompile(`\[?[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \d{4}\]?((?:\[\d+,\d+\])?<stdout>:)`)
)

// rejoined drops the repeats of a line's label. The launchers of Intel MPI, MPICH
// and Open MPI 4 label each write, and a line may take several.
func rejoined(text string) string {
	if strings.Contains(text, "<stdout>:") {
		text = writeStamp.ReplaceAllString(text, "$1")
	}
	label := writeLabel.FindString(text)
	rest, debug := text[len(label):], ""
	if label == "" || !strings.Contains(rest, label) {
		return text
	}
	// NCCL's debug lines name a device as Intel MPI does a rank.
	if at := ncclDebug.FindStringIndex(rest); at != nil {
		rest, debug = rest[:at[0]], rest[at[0]:]
	}
	return label + strings.ReplaceAll(rest, label, "") + debug
}

var digits = regexp.MustCompile(`\s*\d+`)

// newTable returns the table whose heads begin at the given offset in l. What
// stands before them, such as srun's "0: " or a time stamp, stands before each row too.
func newTable(l line, offset int, program, contender string) *table {
	const longestLabel = 200
	t := &table{line: l.number, program: program, contender: contender}
	if label := strings.TrimSpace(l.text[:offset]); label != "" && len(label) <= longestLabel {
		t.label, _ = regexp.Compile(digits.ReplaceAllString(regexp.QuoteMeta(label), `\s*\d+`))
	}
	return t
}

// unlabelled returns the text after the launcher's label, and whether that was there.
func (t *table) unlabelled(text string) (string, bool) {
	if t.label == nil {
		return text, true
	}
	at := t.label.FindStringIndex(text)
	if at == nil || strings.TrimSpace(text[:at[0]]) != "" {
		return text, false
	}
	return text[at[1]:], true
}

var (
	whole   = regexp.MustCompile(`^\d{1,15}$`)
	decimal = regexp.MustCompile(`^\d{1,15}(\.\d+)?([eE][-+]?\d{1,2})?$`)
	// OSU and IMB print two decimals, so a figure with fewer has lost its end.
	uncut = regexp.MustCompile(`^\d{1,15}\.\d\d+$`)
	// figures matches the end of a line that holds a row, whatever stands before it.
	figures = regexp.MustCompile(`(^|\s)\d+(\s\s+|\t)[\d\s]*\d[.,]\d\d(\s+[\d.,]+)*$`)
)

// cells returns a row of OSU's or IMB's by the names of its columns, or nil if l
// is none. It marks the table if l is a row that cannot be read.
func (t *table) cells(l line, columns []string, valid func(column, cell string) bool) map[string]string {
	text, labelled := t.unlabelled(l.text)
	words := strings.Fields(text)
	if len(words) == 0 {
		return nil
	}
	row := map[string]string{}
	for i, word := range words[:min(len(words), len(columns))] {
		if !valid(columns[i], word) {
			break
		}
		row[columns[i]] = word
	}
	switch begins := labelled && len(row) > 0; {
	case begins && len(row) == len(columns) && len(words) == len(columns):
		return row
	case l.unended && labelled && decimal.MatchString(strings.TrimSuffix(words[0], ".")):
		t.finished = false
		fallthrough
	case begins && len(words) > 1 && unicode.IsDigit(rune(words[1][0])), unicode.IsDigit(rune(text[len(text)-1])) && figures.MatchString(text):
		t.damaged = append(t.damaged, l.number)
	}
	return nil
}

// integer and number parse text that a pattern has matched. What is too large becomes the largest value.
func integer(text string) int {
	n, _ := strconv.ParseInt(text, 10, 0)
	return int(n)
}

func number(text string) float64 {
	x, _ := strconv.ParseFloat(text, 64)
	return x
}

// timed returns an unchecked point that has one time and no quartiles.
func timed(bytes int, micros float64) result.Point {
	return result.Point{Bytes: bytes, Micros: micros, Low: micros, High: micros, Wrong: result.Unchecked}
}

// match is FindStringSubmatch for a pattern that needs the clue, which is far quicker to look for.
func match(pattern *regexp.Regexp, clue, text string) []string {
	if !strings.Contains(text, clue) {
		return nil
	}
	return pattern.FindStringSubmatch(text)
}

// mpiType returns tutti's name for an MPI datatype, or the name itself.
func mpiType(name string) string {
	name = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(name), "mpi_"), "_t")
	if ours, ok := map[string]string{"char": "int8", "signed_char": "int8", "byte": "int8", "int": "int32"}[name]; ok {
		return ours
	}
	return name
}

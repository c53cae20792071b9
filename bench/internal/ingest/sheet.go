package ingest

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
)

// sheet is tutti's CSV, perhaps as a spreadsheet saved it again.
type sheet struct {
	reader *csv.Reader
	// above counts the lines before the heads.
	above int
	heads []string
	// column maps a head, in lower case, to its place.
	column map[string]int
	// unended says that the last line has no line break, and so may have been cut.
	unended bool
}

var (
	sheetHeads   = regexp.MustCompile(`(?i)(?:^|([,;\t|]))[" ]*contender[" ]*(?:([,;\t|])|$)`)
	sheetNeeds   = []string{"subject", "type", "op", "root", "in_place", "ranks", "hosts", "bytes", "contender", "us"}
	wholeInSheet = regexp.MustCompile(`^(-?\d{1,18})(?:[.,]0{1,2})?$`)
)

// findSheet looks for the heads among the first lines, since a title may stand above them.
func findSheet(text string) (*sheet, bool) {
	const mostAbove = 50
	s := &sheet{unended: !strings.HasSuffix(text, "\n")}
	for line := range strings.Lines(text) {
		m := sheetHeads.FindStringSubmatch(strings.TrimSpace(line))
		if m != nil && m[1]+m[2] != "" && strings.Contains(strings.ToLower(line), "subject") {
			s.reader = csv.NewReader(strings.NewReader(text))
			s.reader.Comma, s.reader.FieldsPerRecord = rune(cmp.Or(m[1], m[2])[0]), -1
			s.reader.TrimLeadingSpace = s.reader.Comma != '\t'
			return s, true
		}
		if text, s.above = text[len(line):], s.above+1; s.above > mostAbove {
			break
		}
	}
	return nil, false
}

// folded undoes what people do to heads.
func folded(head string) string { return strings.ReplaceAll(strings.ToLower(head), " ", "_") }

func (s *sheet) readHeads() (err error) {
	if s.heads, err = s.reader.Read(); err != nil {
		return err
	}
	s.column = map[string]int{}
	for i, head := range s.heads {
		s.heads[i] = strings.TrimSpace(head)
		name := folded(s.heads[i])
		if _, twice := s.column[name]; twice && name != "" && !strings.HasPrefix(name, result.SpeedupColumn) {
			return fmt.Errorf("line %d has two columns %q", s.above+1, name)
		}
		s.column[name] = i
	}
	for _, name := range sheetNeeds {
		if _, ok := s.column[name]; !ok {
			return fmt.Errorf("line %d has no column %q", s.above+1, name)
		}
	}
	return nil
}

func (s *sheet) read() (Reading, error) {
	if err := s.readHeads(); err != nil {
		return Reading{}, err
	}
	a := newAssembly(Facts{})
	for complete := true; ; {
		cells, err := s.reader.Read()
		if errors.Is(err, io.EOF) {
			return s.finish(a, complete)
		}
		line, err := s.add(a, cells, err)
		if err == nil {
			continue
		}
		if _, next := s.reader.Read(); !s.unended || !errors.Is(next, io.EOF) || len(a.Launches) == 0 {
			return Reading{}, fmt.Errorf("line %d: %w", s.above+line, err)
		}
		a.remark("left out what is cut short or garbled at line %d: %v", s.above+line, err)
		complete = false
	}
}

func (s *sheet) finish(a *assembly, complete bool) (Reading, error) {
	if len(a.Launches) == 0 {
		return Reading{}, errors.New("the CSV has no rows")
	}
	for _, f := range a.Launches {
		f.Complete, f.Notes = f.Complete && complete, a.Remarks
		respell(f.Points)
		references := result.References(f.Points)
		for i, p := range f.Points {
			_, compared := slices.BinarySearch(references, p.Contender)
			f.Points[i].Rival = compared && isRival(p.Contender)
		}
	}
	return a.Reading, nil
}

// respell names the speed-ups as the rows name the contenders, since heads may have been retyped.
func respell(points []result.Point) {
	spelling := map[string]string{}
	for _, p := range points {
		spelling[folded(p.Contender)] = p.Contender
	}
	for _, p := range points {
		spelling[p.Contender] = p.Contender
	}
	for i, p := range points {
		if len(p.Speedup) > 0 {
			points[i].Speedup = map[string]float64{}
		}
		for head, ratio := range p.Speedup {
			points[i].Speedup[cmp.Or(spelling[head], spelling[folded(head)], head)] = ratio
		}
	}
}

// add takes what the reader returned, and returns the row's line.
func (s *sheet) add(a *assembly, cells []string, err error) (int, error) {
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return bad.StartLine, bad.Err
	}
	line, _ := s.reader.FieldPos(0)
	r := record{sheet: s, cells: cells}
	switch {
	case strings.TrimSpace(strings.Join(cells, "")) == "", strings.EqualFold(r.text("us"), "us"):
		return line, nil
	case r.text("us") == "" && r.text("contender") == "" && r.text("type") == "" && !s.unended:
		a.remark("left out line %d, which holds no measurement", s.above+line)
		return line, nil
	case len(cells) < len(s.heads) && slices.ContainsFunc(s.heads[len(cells):], func(head string) bool { return head != "" }),
		len(cells) > len(s.heads) && strings.Join(cells[len(s.heads):], "") != "":
		return line, fmt.Errorf("it has %d cells under %d heads", len(cells), len(s.heads))
	}
	layout := result.Layout{Ranks: r.whole("ranks", 0), Hosts: r.whole("hosts", 0)}
	p, complete := r.point(), r.truth("complete", true)
	if err := cmp.Or(r.err, layout.Validate(), p.Validate()); err != nil {
		return line, err
	}
	f := a.launch(layout, nil)
	if len(f.Points) == 0 {
		f.Complete, f.Start = true, cmp.Or(r.text("start"), result.Imported)
		if _, said := s.column["start"]; !said && r.text("calls") == "0" {
			f.Start = result.Modelled
		}
	}
	f.Complete, f.Points = f.Complete && complete, append(f.Points, p)
	return line, nil
}

// record is one row. It keeps the first error in its cells.
type record struct {
	*sheet
	cells []string
	err   error
}

func (r *record) point() result.Point {
	p := result.Point{
		Case: result.Case{
			Subject: canonical(strings.ToLower(r.text("subject"))), Type: strings.ToLower(r.text("type")), Op: strings.ToLower(r.text("op")),
			Root: r.whole("root", -1), InPlace: r.truth("in_place", false),
		},
		Bytes: r.whole("bytes", 0), Count: r.whole("count", 0), Contender: r.text("contender"), Algorithm: r.text("algorithm"),
		Micros: r.real("us", 0), Calls: r.whole("calls", 0), Wrong: r.whole("wrong", result.Unchecked),
		AlgBW: r.real("algbw", 0), BusBW: r.real("busbw", 0),
	}
	p.Low, p.High = r.real("us_low", p.Micros), r.real("us_high", p.Micros)
	for i, head := range r.heads {
		if n := len(result.SpeedupColumn); len(head) > n && folded(head[:n]) == result.SpeedupColumn && r.at(i) != "" {
			if p.Speedup == nil {
				p.Speedup = map[string]float64{}
			}
			p.Speedup[head[n:]] = r.parse(head, r.at(i))
		}
	}
	return p
}

func (r *record) at(i int) string {
	if i >= len(r.cells) {
		return ""
	}
	return strings.TrimSpace(r.cells[i])
}

func (r *record) text(name string) string {
	i, ok := r.column[name]
	if !ok {
		return ""
	}
	return result.CellText(r.at(i))
}

func (r *record) refuse(name, cell, want string) {
	r.err = cmp.Or(r.err, fmt.Errorf("%s is %q: it must be %s", name, cell, want))
}

// blank reports whether a cell that may be empty is.
func (r *record) blank(name string) bool {
	return r.text(name) == "" && !slices.Contains(sheetNeeds, name)
}

func (r *record) whole(name string, otherwise int) int {
	m := wholeInSheet.FindStringSubmatch(r.text(name))
	if m != nil {
		return integer(m[1])
	} else if !r.blank(name) {
		r.refuse(name, r.text(name), "a whole number, in digits only")
	}
	return otherwise
}

func (r *record) real(name string, otherwise float64) float64 {
	if r.blank(name) {
		return otherwise
	}
	return r.parse(name, r.text(name))
}

// parse takes a decimal comma where commas do not separate the cells.
func (r *record) parse(name, cell string) float64 {
	text := cell
	if r.reader.Comma != ',' {
		text = strings.Replace(cell, ",", ".", 1)
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		r.refuse(name, cell, "a number, without thousands separators")
	}
	return x
}

func (r *record) truth(name string, otherwise bool) bool {
	switch cell := r.text(name); strings.ToLower(cell) {
	case "true", "1", "yes":
		return true
	case "false", "0", "no":
		return false
	default:
		if !r.blank(name) {
			r.refuse(name, cell, "true or false")
		}
		return otherwise
	}
}

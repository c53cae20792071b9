package ingest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tutti/tutti/bench/internal/result"
	"github.com/tutti/tutti/bench/internal/subject"
	"github.com/tutti/tutti/bench/internal/sweep"
)

var (
	ownCommand  = regexp.MustCompile(`# (\S+ bench \S+.*)`)
	ownLayout   = regexp.MustCompile(`# ranks: (\d{1,9}) (\w+); hosts: (\d{1,9})(?:; (.*), (\d{1,9}) cores, (\S+), (.*) kernels)?`)
	ownVersions = regexp.MustCompile(`# (.*\btutti: .*)`)
	ownCase     = regexp.MustCompile(`^(\S+) (\S+)(?: ([a-z]+))??(?: root (\d{1,9}))?( in place)? \(messages and bytes`)
	ownWrong    = regexp.MustCompile(`^(.+) is WRONG at (\d+ \w+), in (\d{1,15}) elements`)
	ownSize     = regexp.MustCompile(`^(\d{1,15}) ([KMGT]?)i?B$`)
	ownGap      = regexp.MustCompile(`\s\s+|\t`)
)

// ownTable reads the comments of tutti bench. Its rows hold only the first
// contender, and the tables after them hold all.
type ownTable struct {
	command []string
	about   *result.File
	// contender is whose rows follow.
	contender string
	// race and heads describe the closing table that is being read.
	race        *result.Case
	heads       []string
	raced       []result.Point
	wrong       map[pointKey]int
	interrupted bool
}

// describe reads a line of the opening.
func (o *ownTable) describe(text string) {
	if m := match(ownCommand, " bench ", text); m != nil && o.about == nil {
		o.command = strings.Fields(m[1])
	}
	if m := match(ownLayout, "hosts: ", text); m != nil && o.command != nil {
		o.about = &result.File{
			Command: o.command, Ranks: integer(m[1]), Start: m[2], Hosts: integer(m[3]), Versions: map[string]string{},
			Machine: result.Machine{CPU: m[4], Cores: integer(m[5]), System: m[6], Kernels: m[7]},
		}
	}
	if m := match(ownVersions, "tutti: ", text); m != nil && o.about != nil {
		for entry := range strings.SplitSeq(m[1], "; ") {
			name, version, _ := strings.Cut(entry, ": ")
			o.about.Versions[name] = version
		}
	}
}

func (o *ownTable) begin(t *table) {
	t.program, t.contender, t.about, o.wrong = "tutti bench", sweep.Automatic, o.about, map[pointKey]int{}
	t.subject, t.ranks, t.hosts = canonical(o.command[2]), o.about.Ranks, o.about.Hosts
	// Tables of earlier releases do not say whose rows they hold.
	if slices.ContainsFunc(o.command, func(word string) bool { return word != "--algo=auto" && chooses.MatchString(word) }) {
		t.contender = "first contender"
	}
}

var chooses = regexp.MustCompile(`^--(algo|via|gpu)=`)

// comment reads a line between or after the rows.
func (o *ownTable) comment(text string) {
	text = strings.TrimSpace(text)
	cells := ownGap.Split(text, -1)
	if name, ok := strings.CutPrefix(text, "contender: "); ok {
		o.contender = name
	} else if m := ownCase.FindStringSubmatch(text); m != nil {
		o.race, o.heads = &result.Case{Subject: m[1], Type: m[2], Op: result.NoOp, Root: -1, InPlace: m[5] != ""}, nil
		if m[3] != "" {
			o.race.Op = m[3]
		}
		if m[4] != "" {
			o.race.Root = integer(m[4])
		}
	} else if m := ownWrong.FindStringSubmatch(text); m != nil && o.race != nil {
		o.wrong[pointKey{*o.race, m[1], sizeOf(m[2])}] = integer(m[3])
	} else if o.race != nil && cells[0] == "size" && len(cells) >= ownColumns {
		o.heads = cells
	} else if len(cells) == len(o.heads) && ownSize.MatchString(cells[0]) {
		o.raced = append(o.raced, o.raceRow(cells)...)
	}
	o.interrupted = o.interrupted || strings.HasPrefix(text, "Interrupted:")
}

// ownColumns are size, contender, ran, messages, bytes, time and spread. Pairs of another's time and the speed-up follow.
const ownColumns = 7

func sizeOf(text string) int {
	m := ownSize.FindStringSubmatch(text)
	if m == nil {
		return -1
	}
	if m[2] == "" {
		return integer(m[1])
	}
	return int(min(number(m[1])*float64(int64(1)<<(10*(1+strings.Index("KMGT", m[2])))), 1e15))
}

// raceRow returns the contender's point, and those of its rivals.
func (o *ownTable) raceRow(cells []string) []result.Point {
	p := timed(sizeOf(cells[0]), number(cells[5]))
	p.Case, p.Contender, p.Algorithm, p.Speedup = *o.race, cells[1], strings.TrimPrefix(cells[2], "-"), map[string]float64{}
	spread := min(number(strings.TrimSuffix(cells[6], "%"))/100, 0.99)
	p.Low, p.High = min(result.Round(p.Micros*(1-spread)), p.Micros), max(result.Round(p.Micros*(1+spread)), p.Micros)
	points := []result.Point{p}
	for i := ownColumns; i+1 < len(cells); i += 2 {
		other, ratio := strings.TrimSuffix(o.heads[i], " (us)"), number(strings.TrimSuffix(cells[i+1], "x"))
		if ratio == 0 {
			continue
		}
		if p.Speedup[other] = ratio; isRival(other) {
			rival := timed(p.Bytes, number(cells[i]))
			rival.Case, rival.Contender, rival.Rival = p.Case, other, true
			points = append(points, rival)
		}
	}
	return points
}

func isRival(name string) bool {
	return slices.ContainsFunc(subject.Rivals, func(w *subject.Way) bool { return w.Name == name })
}

// settle replaces the rows by the closing tables, if those are whole.
func (o *ownTable) settle(t *table) {
	checked := slices.ContainsFunc(t.points, func(p result.Point) bool { return p.Wrong != result.Unchecked })
	if t.finished && len(o.raced) > 0 {
		t.points = nil
		seen := map[pointKey]bool{}
		for _, p := range o.raced {
			if checked {
				p.Wrong = o.wrong[keyOf(p)]
			}
			if !seen[keyOf(p)] {
				seen[keyOf(p)], t.points = true, append(t.points, p)
			}
		}
	}
	if spec, err := subject.Find(t.subject); err == nil {
		// A subject that has one form fills both halves.
		t.points = slices.DeleteFunc(t.points, func(p result.Point) bool { return !slices.Contains(spec.Places(), p.InPlace) })
	}
	t.finished = t.finished && !o.interrupted
}

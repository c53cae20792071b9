// Package profile counts a Go program's calls by site, and finds the ranks that the others
// wait for. It reads no clock: times are inputs, from an origin that all ranks share.
package profile

import (
	"math/rand/v2"
	"slices"
	"time"
	"unsafe"
)

// Recorder is one rank's. It is not safe for concurrent use.
type Recorder struct {
	sites
	rows        []*Row
	unsited     map[lineKey]*Row
	lastUnsited *Row
	Log
}

// New returns the recorder of one of so many ranks.
func New(ranks int) *Recorder {
	return &Recorder{sites: sites{slots: make([]address, 64)}, Log: newLog(ranks), unsited: map[lineKey]*Row{}}
}

// Tally is what a rank has spent on one call at one site.
type Tally struct {
	Call, Site   string
	Algorithms   []string
	Count, Bytes int64
	// Waiting is measured in every call, and Busy, the rest of the time, in a sample.
	Waiting, Busy time.Duration
}

// Row is a Tally that is being kept.
type Row struct {
	// Calls are left untimed until there are skip of them.
	untimed, skip int64
	algorithm     string // the latest
	// Meets says that the calls bring ranks into step.
	Meets bool
	Tally
	sampled, sample time.Duration // when the latest sample ended, and its result
}

// Site is a place in the program from which the library is called.
type Site struct {
	latest *Row
	// Whole, unless nil, is the row of a call under way whose steps are calls too.
	Whole *Row
	// Wholes counts such calls.
	Wholes int
	name   string
	rows   []*Row
}

// same compares in less time than ==, and may miss equal texts.
func same(a, b string) bool { return unsafe.StringData(a) == unsafe.StringData(b) && len(a) == len(b) }

// Usual returns the row of a call if that is like the last at the site, and need not be timed.
// It has then counted the call.
func (s *Site) Usual(call, algorithm string) *Row {
	row := s.latest
	if s.Wholes > 0 || row.untimed >= row.skip || !same(row.Call, call) || !same(row.algorithm, algorithm) {
		return nil
	}
	row.untimed++
	row.Count++
	return row
}

// Row returns that of a call at a site.
func (r *Recorder) Row(s *Site, call string) *Row {
	if !same(s.latest.Call, call) {
		r.findRow(s, call)
	}
	return s.latest
}

func (r *Recorder) findRow(s *Site, call string) {
	i := slices.IndexFunc(s.rows, func(row *Row) bool { return row.Call == call })
	if i < 0 {
		i, s.rows = len(s.rows), append(s.rows, r.newRow(call, s.name))
	}
	s.latest = s.rows[i]
}

// Unsited returns the row of what has no call site, such as a handler, under a name.
func (r *Recorder) Unsited(call, name string) *Row {
	if row := r.lastUnsited; row != nil && same(row.Site, name) && same(row.Call, call) {
		return row
	}
	key := lineKey{call, name}
	if r.unsited[key] == nil {
		r.unsited[key] = r.newRow(call, name)
	}
	r.lastUnsited = r.unsited[key]
	return r.lastUnsited
}

func (r *Recorder) newRow(call, site string) *Row {
	row := &Row{Tally: Tally{Call: call, Site: site}}
	r.rows = append(r.rows, row)
	return row
}

// Ran notes an algorithm.
func (row *Row) Ran(algorithm string) {
	if !same(row.algorithm, algorithm) {
		row.switchTo(algorithm)
	}
}

// mostAlgorithms bounds the names in a row, which a program's own algorithms could make many.
const mostAlgorithms = 4

func (row *Row) switchTo(algorithm string) {
	row.algorithm = algorithm
	row.add(algorithm)
}

func (t *Tally) add(algorithm string) {
	if algorithm == "" || len(t.Algorithms) > mostAlgorithms || slices.Contains(t.Algorithms, algorithm) {
		return
	}
	if len(t.Algorithms) == mostAlgorithms {
		algorithm = "..."
	}
	t.Algorithms = append(t.Algorithms, algorithm)
}

// Reading the clock takes about as long as a short call. So a row times one call in each
// samplePeriod, but at least one in longestStride or so.
const (
	samplePeriod  = 20 * time.Microsecond
	longestStride = 256
)

// Skips reports whether the next call may go untimed. If not, Sample must follow.
func (row *Row) Skips() bool {
	row.untimed++
	return row.untimed <= row.skip
}

// Rare reports whether the calls come so seldom that each is timed.
func (row *Row) Rare() bool { return row.skip == 0 }

// Sample takes the time of a call that has just ended, less its waits, for all since the last.
func (row *Row) Sample(busy, now time.Duration) {
	calls, elapsed := time.Duration(max(row.untimed, 1)), now-row.sampled
	busy = max(busy, min(busy*calls, elapsed)) // which limits what one interrupted call can add
	row.Busy += busy
	row.untimed, row.skip, row.sampled, row.sample = 0, 0, now, busy/calls
	if elapsed > 0 && elapsed < samplePeriod*calls {
		// A fixed stride could keep meeting the same step of a cycle in the program.
		stride := int64(min(samplePeriod*calls/elapsed, 2*calls, longestStride))
		row.skip = stride/2 + rand.Int64N(stride)
	}
}

// Report is all that a rank has recorded.
type Report struct {
	Tallies []Tally
	Waits   Waits
}

// Report returns what has been recorded so far.
func (r *Recorder) Report() Report {
	report := Report{Waits: r.waits}
	for _, row := range r.rows {
		t := row.Tally
		t.Busy += time.Duration(row.untimed) * row.sample
		if t.Count > 0 {
			report.Tallies = append(report.Tallies, t)
		}
	}
	return report
}

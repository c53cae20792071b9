// Package observe turns what a rank does into its profile and its trace. Methods expect the
// rank's lock to be held, unless they say otherwise.
package observe

import (
	"time"

	"github.com/tutti/tutti/internal/profile"
	"github.com/tutti/tutti/internal/trace"
)

// Observer is one rank's, for one Run.
type Observer struct {
	current
	profile *profile.Recorder // or nil
	trace   *trace.Recorder   // or nil
	wholes  int               // that are under way
	stalls

	rank   int
	origin time.Time
	// reading is how long the clock takes.
	reading time.Duration
}

// New returns an observer for either recorder or both, which counts time from origin.
func New(rank int, origin time.Time, p *profile.Recorder, t *trace.Recorder) *Observer {
	o := &Observer{rank: rank, origin: origin, profile: p, trace: t, reading: time.Hour}
	o.careful = carefulCalls
	for range 16 {
		began := o.Now()
		o.reading = min(o.reading, o.Now()-began)
	}
	return o
}

// SetOrigin precedes all use.
func (o *Observer) SetOrigin(origin time.Time) { o.origin = origin }

// Now needs no lock.
func (o *Observer) Now() time.Duration { return time.Since(o.origin) }

// Tracing needs no lock, and is false for nil.
func (o *Observer) Tracing() bool { return o != nil && o.trace != nil }

// Profiling needs no lock, and is false for nil.
func (o *Observer) Profiling() bool { return o != nil && o.profile != nil }

// Subject is where a call's messages are entered. Either part may be nil.
type Subject struct {
	row  *profile.Row
	span *trace.Span
}

// Call is one that has begun. At four words it stays in registers.
type Call struct {
	Subject
	// began is untimed, or a time. It is negative for a call that stands for no others.
	began time.Duration
	// stalled is the observer's at that time, or else step.
	stalled time.Duration
}

const (
	untimed = 0
	// step marks a part of a larger call, which has the count and the time.
	step = -1
)

// AlwaysTimed is the size, in bytes, from which a call is long enough to be timed every time.
const AlwaysTimed = 16 << 10

// Begin starts a call that the program has made on a communicator or a group, which detail
// names, and that sends about so many bytes.
func (o *Observer) Begin(name, detail string, bytes int) Call {
	c := o.count(name, bytes)
	if o.trace != nil {
		c.span = o.Span("call", name, detail)
	}
	return c
}

// count is Begin without a span.
func (o *Observer) count(name string, bytes int) Call {
	if o.profile == nil {
		return Call{}
	}
	c := o.find(o.profile.Locate(), name)
	if c.row == nil || c.stalled == step {
		return c
	}
	return o.sample(c, bytes >= AlwaysTimed)
}

// find counts a call in its row. One that the library makes for itself has none.
func (o *Observer) find(site *profile.Site, name string) (c Call) {
	switch {
	case site == nil:
	case site.Wholes > 0:
		c.row, c.stalled = site.Whole, step
	default:
		c.row, c.stalled = o.profile.Row(site, name), o.stalled
		c.row.Count++
	}
	return c
}

// sample times a call if it is long, or its turn has come. It also does while another goroutine
// waits, to tell their stalls apart.
func (o *Observer) sample(c Call, long bool) Call {
	if alone := long || o.open > 0; alone || !c.row.Skips() {
		return o.time(c, alone)
	}
	return c
}

func (o *Observer) time(c Call, alone bool) Call {
	c.began = o.Now() | 1
	o.settle(c.began)
	if c.stalled = o.stalled; alone {
		c.began = -c.began
	}
	return c
}

// End ends a call.
func (o *Observer) End(c Call) {
	if c.span != nil {
		o.trace.End(c.span, o.Now())
	}
	if c.row == nil || c.stalled == step {
		return
	}
	if c.began == untimed {
		c.row.Waiting += o.stalled - c.stalled
		return
	}
	now := o.Now()
	if o.settle(now); c.row.Meets {
		o.profile.Met(now)
	}
	waiting := o.stalled - c.stalled
	busy := max(now-max(c.began, -c.began)-waiting-o.reading, 0)
	if c.row.Waiting += waiting; c.began < 0 {
		c.row.Busy += busy
		return
	}
	if c.row.Sample(busy, now); o.trace == nil && !c.row.Rare() {
		o.careful = 0
	} else {
		o.careful = carefulCalls
	}
}

// EndMeeting is End for a call that brings ranks into step.
func (o *Observer) EndMeeting(c Call) {
	if c.row != nil {
		c.row.Meets = true
	}
	o.End(c)
}

// Describe gives a collective its size and algorithm. With the zero subject, o may be nil.
func (o *Observer) Describe(s Subject, bytes int, algorithm string) {
	if s.row != nil {
		s.row.Bytes += int64(bytes)
		s.row.Ran(algorithm)
	}
	if s.span != nil {
		o.trace.Describe(s.span, bytes, algorithm)
	}
}

// Whole is a call whose steps are calls too.
type Whole struct {
	call Call
	site *profile.Site
}

// BeginWhole starts one. Until EndWhole, calls from the same site only add their bytes and
// algorithms to its row.
func (o *Observer) BeginWhole(name, detail string) Whole {
	var w Whole
	if p := o.profile; p != nil {
		w.site = p.Locate()
	}
	if w.site != nil && w.site.Wholes > 0 && w.site.Whole.Call == name { // another goroutine's
		w.call = o.time(Call{Subject: Subject{row: w.site.Whole}}, true)
		w.call.row.Count++
		w.call.span = o.Span("call", name, detail)
	} else {
		w.call = o.Begin(name, detail, 0)
	}
	if w.site != nil {
		w.site.Whole = w.call.row
		w.site.Wholes++
		o.wholes++
	}
	return w
}

// EndWhole ends it.
func (o *Observer) EndWhole(w Whole) {
	if w.site != nil {
		w.site.Wholes--
		o.wholes--
	}
	o.End(w.call)
}

// Span begins a span that has no row, if tracing. It needs no lock.
func (o *Observer) Span(category, name, detail string) *trace.Span {
	if o.trace == nil {
		return nil
	}
	return o.trace.Begin(trace.Label{Category: category, Name: name, Detail: detail}, o.Now())
}

// EndSpan needs no lock.
func (o *Observer) EndSpan(s *trace.Span) {
	if s != nil {
		o.trace.End(s, o.Now())
	}
}

// Bracket is Span, also for nil, and returns what ends the span.
func (o *Observer) Bracket(category, name, detail string) (end func()) {
	if !o.Tracing() {
		return func() {}
	}
	s := o.Span(category, name, detail)
	return func() { o.EndSpan(s) }
}

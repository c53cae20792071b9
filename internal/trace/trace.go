// Package trace records what a rank spends its time on, in the JSON trace-event
// format that Perfetto opens. Times are inputs, from an origin that all ranks share.
package trace

import (
	"sync"
	"time"
)

// Limit is how many spans and ends of arrows a rank records. Later ones are counted and dropped.
const Limit = 1 << 20

// Label is what is known of a span when it begins.
type Label struct {
	Category, Name, Detail string
	Lane                   Lane
}

// Lane is a group of a rank's tracks.
type Lane uint8

// The lanes. Only the spans of Calls nest.
const (
	Calls Lane = iota
	Waits
	Requests
	// unfinished has the spans that are still open.
	unfinished
)

// pool numbers the tracks of a lane in which each span is alone.
type pool struct {
	made int
	free []int
}

func (p *pool) take() (track int) {
	if last := len(p.free) - 1; last >= 0 {
		track, p.free = p.free[last], p.free[:last]
		return track
	}
	p.made++
	return p.made - 1
}

// Route is the way of messages that arrive in the order sent. Both ends number them, so an
// arrow needs nothing to be sent.
type Route struct {
	From, To int
	// Stream is a communicator, or an object if Tag is NoTag.
	Stream uint64
	Tag    int
}

// NoTag is the tag of messages to objects.
const NoTag = -1

// end is one end of a route.
type end struct {
	Route
	head bool
}

// arrow is one end of a message.
type arrow struct {
	end
	number, bytes int
}

// Span is one that a Recorder has begun. A nil one has been dropped, and is ignored.
type Span struct {
	Label
	begin, end time.Duration
	algorithm  string
	bytes      int
	arrows     []arrow
	index      int // in Recorder.open, or -1 once it has ended
	track      int // in its lane, unless that is Calls
}

// Recorder holds the spans of one rank that its file has yet to get. Any goroutine may use it.
type Recorder struct {
	file *File
	rank int

	mu                sync.Mutex
	open, ended       []*Span
	recorded, dropped int
	numbers           map[end]int
	pools             [unfinished]pool

	// These are the file's.
	// named counts the tracks of each lane that have been given their names.
	named      [unfinished + 1]int
	introduced bool
	layout     tracks
}

// admit counts a span or an arrow, and reports whether there is room for it.
func (r *Recorder) admit() bool {
	r.file.touch()
	if r.recorded == Limit {
		r.dropped++
		return false
	}
	r.recorded++
	return true
}

// Begin opens a span.
func (r *Recorder) Begin(l Label, now time.Duration) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.admit() {
		return nil
	}
	s := &Span{Label: l, begin: now, index: len(r.open), bytes: -1}
	r.open = append(r.open, s)
	if l.Lane != Calls {
		s.track = r.pools[l.Lane].take()
	}
	return s
}

// change calls f under the lock, if the span is open.
func (r *Recorder) change(s *Span, f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s != nil && s.index >= 0 {
		f()
		r.file.touch()
	}
}

// End closes a span, unless that has been done.
func (r *Recorder) End(s *Span, now time.Duration) {
	r.change(s, func() {
		last := len(r.open) - 1
		r.open[s.index] = r.open[last]
		r.open[s.index].index = s.index
		r.open[last], r.open = nil, r.open[:last]
		s.end, s.index, r.ended = max(now, s.begin+1), -1, append(r.ended, s)
		if p := &r.pools[s.Lane]; s.Lane != Calls {
			p.free = append(p.free, s.track)
		}
	})
}

// Describe gives the span of a collective its size and algorithm.
func (r *Recorder) Describe(s *Span, bytes int, algorithm string) {
	r.change(s, func() { s.bytes, s.algorithm = bytes, algorithm })
}

// Explain replaces a span's detail.
func (r *Recorder) Explain(s *Span, detail string) { r.change(s, func() { s.Detail = detail }) }

// Sent starts an arrow at a span.
func (r *Recorder) Sent(s *Span, route Route, bytes int) { r.attach(s, end{route, false}, bytes) }

// Received ends an arrow at a span. Without a span it only keeps the numbers in step.
func (r *Recorder) Received(s *Span, route Route, bytes int) { r.attach(s, end{route, true}, bytes) }

func (r *Recorder) attach(s *Span, e end, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.admit() {
		return
	}
	if r.numbers[e]++; s != nil && s.index >= 0 {
		s.arrows = append(s.arrows, arrow{e, r.numbers[e], bytes})
	}
}

// Retract takes back the arrow of a message that never left, or with head that of one which was
// left for another receive. The open spans that came after it move up.
func (r *Recorder) Retract(s *Span, head bool) {
	r.change(s, func() {
		for i, gone := range s.arrows {
			if gone.head != head {
				continue
			}
			s.arrows = append(s.arrows[:i], s.arrows[i+1:]...)
			if r.numbers[gone.end]--; r.numbers[gone.end] >= gone.number {
				r.moveUp(gone)
			}
			return
		}
	})
}

func (r *Recorder) moveUp(gone arrow) {
	for _, s := range r.open {
		for i := range s.arrows {
			if a := &s.arrows[i]; a.end == gone.end && a.number > gone.number {
				a.number--
			}
		}
	}
}

package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/tutti/tutti/internal/census"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
)

// Subject is something that waits, and can say for what.
type Subject interface {
	// Describe returns what it waits for now. The loop fills in Serial and Age, and may set Doubtful.
	Describe() diagnose.Wait
	// Abandon ends the wait with an error.
	Abandon(*fault.Error)
}

// Particular is a Subject that has more to say when someone is told of its wait.
type Particular interface{ Particulars() diagnose.Particulars }

// Entry is a subject's line in the rank's account of its waits. The zero value is not listed.
type Entry struct {
	subject Subject
	link    fifo.Link[Entry]
	serial  uint64
	// since is zero until the entry is first looked at, which spares short waits the clock.
	since      time.Duration
	calls      uint64 // of the loop, when it was listed
	confidence Confidence
	ctx        context.Context
	// callers are those of its goroutine, once the wait has been long.
	callers *callers
}

// callers reach from a wait to the program.
type callers struct {
	pcs [24]uintptr
	n   int
}

// Confidence says whether a wait holds its whole rank up.
type Confidence uint8

// The confidences.
const (
	// Foreground does, unless the rank has made a call since.
	Foreground Confidence = iota
	// Background does only while the program waits for a request.
	Background
	// Alternative is Background for one of several waits, of which the program needs any.
	Alternative
	// Always does.
	Always
)

type account struct {
	entries fifo.List[Entry]
	// serials counts the entries that have been listed, and those that have been taken out.
	serials      uint64
	spareCallers pool.Records[callers]
	joining      int // goroutines that wait for a request
}

// Listed reports whether the entry is in the account.
func (e *Entry) Listed() bool { return e.subject != nil }

// Subject returns that of an entry which is Listed.
func (e *Entry) Subject() Subject { return e.subject }

// Renew makes a listed wait count from now, because it has got somewhere.
func (e *Entry) Renew() { e.since = 0 }

// HasDeadline reports whether a listed wait will end by its context at some time.
func (e *Entry) HasDeadline() bool {
	_, ok := e.ctx.Deadline()
	return ok
}

// Particulars returns those of a listed wait.
func (e *Entry) Particulars() (p diagnose.Particulars) {
	if s, ok := e.subject.(Particular); ok {
		p = s.Particulars()
	}
	if c := e.callers; c != nil {
		p.Site = census.Site(c.pcs[:c.n])
	}
	return p
}

// locate records where the calling goroutine waits.
func (l *Loop) locate(e *Entry) {
	e.callers = l.spareCallers.Get()
	e.callers.n = runtime.Callers(3, e.callers.pcs[:])
}

// List enters a wait under ctx in the account, or changes the confidence of one that is there.
func (l *Loop) List(ctx context.Context, e *Entry, s Subject, c Confidence) {
	e.confidence, e.calls = c, l.calls
	if !e.Listed() {
		l.serials++
		e.subject, e.serial, e.since, e.ctx = s, l.serials, 0, ctx
		l.entries.Push(e, &e.link)
	}
}

// Unlist takes a wait out of the account, if it is there.
func (l *Loop) Unlist(e *Entry) {
	if !e.Listed() {
		return
	}
	l.serials++
	l.entries.Remove(&e.link)
	if e.callers != nil {
		l.spareCallers.Keep(e.callers)
	}
	e.subject, e.ctx, e.callers = nil, nil, nil
}

func (e *Entry) over() bool {
	t, ok := e.subject.(Call)
	return ok && t.Ready()
}

// Waits describes all waits in the account, oldest first, beside their entries. It
// leaves out those that are over, but whose goroutine has yet to notice.
func (l *Loop) Waits(now time.Duration) (waits []diagnose.Wait, entries []*Entry) {
	for e := l.entries.Oldest(); e != nil; e = e.link.Newer() {
		if e.over() {
			continue
		}
		if e.since == 0 {
			e.since = now
		}
		w := e.subject.Describe()
		w.Serial, w.Age = e.serial, now-e.since
		w.Doubtful = w.Doubtful || e.confidence != Always && (e.calls != l.calls || e.confidence != Foreground && l.joining == 0)
		w.Alternative = e.confidence == Alternative
		waits, entries = append(waits, w), append(entries, e)
	}
	for _, s := range l.sleepers { // one that the listener naps for has yet to say where it waits
		if e := s.entry; e != nil && e.callers == nil && now-e.since >= l.locateAfter() {
			l.wake(s)
		}
	}
	return waits, entries
}

// Still reports that some goroutine is waiting, not just polling, that no listed wait is about to end,
// and that nothing outside the library is being watched, which would end by itself.
func (l *Loop) Still() bool {
	for e := l.entries.Oldest(); e != nil; e = e.link.Newer() {
		if e.over() || l.Interrupted(e.ctx) {
			return false
		}
	}
	return l.waiters > 0 && l.watchers == 0
}

// Stamp grows whenever a call or a listed wait begins, such a wait ends, or a frame moves.
func (l *Loop) Stamp() uint64 { return l.Calls() + l.driver.Moves() }

// Join calls wait, which waits for a request. The rank's waits in the background hold
// it up meanwhile.
func (l *Loop) Join(wait func()) {
	l.Observer().Join()
	l.joining++
	defer func() { l.joining-- }()
	wait()
}

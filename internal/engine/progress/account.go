package progress

import (
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/fault"
)

// Subject is something that waits, and can say for what.
type Subject interface {
	// Describe returns what it waits for now. The loop fills in Serial and Age, and may set Doubtful.
	Describe() diagnose.Wait
	// Abandon ends the wait with an error.
	Abandon(*fault.Error)
}

// Entry is a subject's line in the rank's account of its waits. The zero value is not listed.
type Entry struct {
	subject      Subject
	older, newer *Entry
	serial       uint64
	// since is zero until the entry is first looked at, which spares short waits the clock.
	since      time.Duration
	calls      uint64 // of the loop, when it was listed
	confidence Confidence
}

// Confidence says whether a wait holds its whole rank up.
type Confidence uint8

// The confidences.
const (
	// Foreground does, unless the rank has made a call since.
	Foreground Confidence = iota
	// Background does only while the program waits for a request.
	Background
	// Always does.
	Always
)

type account struct {
	oldest, newest *Entry
	serials        uint64
	joining        int // goroutines that wait for a request
}

// Listed reports whether the entry is in the account.
func (e *Entry) Listed() bool { return e.subject != nil }

// Renew makes a listed wait count from now, because it has got somewhere.
func (e *Entry) Renew() { e.since = 0 }

// List enters a wait in the account, or changes the confidence of one that is there.
func (l *Loop) List(e *Entry, s Subject, c Confidence) {
	e.confidence, e.calls = c, l.calls
	if e.Listed() {
		return
	}
	l.serials++
	e.subject, e.serial, e.since, e.older = s, l.serials, 0, l.newest
	if l.newest == nil {
		l.oldest = e
	} else {
		l.newest.newer = e
	}
	l.newest = e
}

// Unlist takes a wait out of the account, if it is there.
func (l *Loop) Unlist(e *Entry) {
	if !e.Listed() {
		return
	}
	if e.older == nil {
		l.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		l.newest = e.older
	} else {
		e.newer.older = e.older
	}
	e.subject, e.older, e.newer = nil, nil, nil
}

// Waits describes all waits in the account, oldest first, beside their subjects. It
// leaves out those that are over, but whose goroutine has yet to notice.
func (l *Loop) Waits(now time.Duration) (waits []diagnose.Wait, subjects []Subject) {
	for e := l.oldest; e != nil; e = e.newer {
		if t, ok := e.subject.(Call); ok && t.Ready() {
			continue
		}
		if e.since == 0 {
			e.since = now
		}
		w := e.subject.Describe()
		w.Serial, w.Age = e.serial, now-e.since
		w.Doubtful = w.Doubtful || e.confidence != Always && (e.calls != l.calls || e.confidence == Background && l.joining == 0)
		waits, subjects = append(waits, w), append(subjects, e.subject)
	}
	return waits, subjects
}

// Join calls wait, which waits for a request. The rank's waits in the background hold
// it up meanwhile.
func (l *Loop) Join(wait func()) {
	l.joining++
	defer func() { l.joining-- }()
	wait()
}

package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// A rank that has long been held up gathers the reports of all ranks that could set it
// going, however indirectly, and then gathers them again. If none has done anything in
// between, and they have taken every frame that they sent each other, then there was a moment
// at which all were as they report, with nothing under way. If they are Stalled, that lasts.
//
// So that the members of a large deadlock do not all ask each other, a rank stops at any of
// higher priority. That one is searching too, and tells the others what it finds.

// windDownAfter is when a rank that is ending a failed epoch begins to look.
const windDownAfter = time.Second

// Poll asks a rank for its Report.
type Poll struct {
	// Confirm marks the second pass. Among has a bit for each rank whose frames count, or is
	// nil for all.
	Confirm bool   `json:",omitempty"`
	Among   []byte `json:",omitempty"`
}

// Counts reports whether a rank's frames are in question.
func (p *Poll) Counts(rank int) bool {
	return p.Among == nil || rank/8 < len(p.Among) && p.Among[rank/8]>>(rank%8)&1 != 0
}

// Verdict tells a rank that its waits up to a serial are in a deadlock.
type Verdict struct {
	Latest  uint64
	Failure *wire.Failure
}

// Findings are what the caller must do after a Search's Look.
type Findings struct {
	Ask []Ask
	// Deadlocks are certain, and Cycles describe those that are in doubt.
	Deadlocks []Deadlock
	Cycles    []string
	// GiveUp says that this rank's failed epoch cannot wind down.
	GiveUp bool
}

// Deadlock is a knot of ranks, whose waits up to the given serials must fail.
type Deadlock struct {
	Latest map[int]uint64
	Err    *fault.Error
}

// Search is one rank's, for one Run.
type Search struct {
	Settings
	serial uint64 // of the pass under way
	next   time.Duration

	// reports is nil between searches. It is the first pass's, which the second confirms.
	reports, confirmed Reports
	queue              []int
	queued             map[int]bool
	// anyone counts the ranks that have been queued for a report that needs them all, or is -1.
	anyone   int
	inFlight map[int]bool
	poll     Poll
	stopped  bool
	// known is what the fullest search has learned, and logged the wait whose cycle is logged.
	known  Reports
	logged uint64
}

// NewSearch returns one that has not begun.
func NewSearch(s Settings) *Search { return &Search{Settings: s, serial: s.Run<<40 | 1<<39} }

// ripeAge leaves a search the last quarter of WarnAfter.
func (s *Search) ripeAge(windingDown bool) time.Duration {
	if windingDown {
		return min(windDownAfter, s.WarnAfter/4*3)
	}
	return s.WarnAfter / 4 * 3
}

// Known returns the reports that have been gathered during the rank's present waits.
func (s *Search) Known() Reports { return s.known }

// Hear takes an answer, and reports whether it was awaited.
func (s *Search) Hear(rank int, a *Answer) bool {
	if a.Serial != s.serial || !s.inFlight[rank] {
		return false
	}
	delete(s.inFlight, rank)
	switch r := a.Report; {
	case r == nil:
		s.stopped = true
	case s.poll.Confirm:
		s.confirmed[rank], s.stopped = r, s.stopped || r.Stall == Moving || r.Stamp != s.reports[rank].Stamp
	default:
		s.reports[rank] = r
		s.follow(rank, r)
	}
	return true
}

func (s *Search) follow(rank int, r *Report) {
	windingDown := s.reports[s.Rank].WindingDown
	outranked := priority(rank) > priority(s.Rank) && (r.WindingDown || !windingDown)
	if r.Stall == Moving || r.Age < s.ripeAge(windingDown) || outranked {
		s.stopped = true
		return
	}
	for _, b := range r.Waits {
		for _, awaited := range b.For {
			s.enqueue(awaited)
		}
	}
	if r.Anyone {
		s.anyone = max(s.anyone, 0)
	}
}

func (s *Search) enqueue(rank int) {
	if !s.queued[rank] {
		s.queued[rank], s.queue = true, append(s.queue, rank)
	}
}

// Look goes on with the search, or begins one, given all of the rank's waits.
func (s *Search) Look(now time.Duration, waits []Wait) (do Findings) {
	age, windingDown, waiting := time.Duration(0), false, false
	for i := range waits {
		if w := &waits[i]; !w.Passive {
			if !waiting || w.Age < age {
				age = w.Age
			}
			waiting, windingDown = true, windingDown || w.WindingDown
		}
	}
	ripe := s.ripeAge(windingDown)
	switch {
	case !waiting || age < ripe:
		s.reports, s.inFlight, s.known = nil, nil, nil
		return do
	case s.reports == nil && now < s.next:
		return do
	case s.reports == nil:
		s.reports, s.queued, s.anyone, s.stopped = Reports{}, map[int]bool{s.Rank: true}, -1, false
		s.beginPass(Poll{}, []int{s.Rank})
	}
	if !s.stopped && !s.ask(&do) && !s.poll.Confirm {
		s.confirmed = Reports{}
		s.beginPass(Poll{Confirm: true, Among: s.among()}, slices.Sorted(maps.Keys(s.reports)))
		s.ask(&do)
	}
	if len(s.reports) >= len(s.known) {
		s.known = s.reports
	}
	if s.stopped || len(s.inFlight) == 0 {
		if !s.stopped {
			s.conclude(&do)
		}
		// Searches thin out, since each that gets to its second pass stops the processes briefly.
		s.reports, s.inFlight, s.next = nil, nil, now+max(min(age, 8*ripe)/16, ProbeAfter*s.Stretch)
	}
	return do
}

func (s *Search) beginPass(p Poll, queue []int) {
	s.serial++
	s.poll, s.queue, s.inFlight = p, queue, map[int]bool{}
}

// ask reports whether any answer is awaited. It keeps no more questions in flight than it has
// had answers, so a search that stops has wasted few.
func (s *Search) ask(do *Findings) bool {
	for len(s.inFlight) < max(len(s.reports), 1) {
		for ; len(s.queue) == 0 && s.anyone >= 0 && s.anyone < s.Ranks; s.anyone++ {
			s.enqueue((s.Rank + s.anyone) % s.Ranks)
		}
		if len(s.queue) == 0 {
			break
		}
		rank := s.queue[0]
		s.queue, s.inFlight[rank] = s.queue[1:], true
		do.Ask = append(do.Ask, Ask{rank, Question{Run: s.Run, Serial: s.serial, Poll: new(s.poll)}})
	}
	return len(s.inFlight) > 0
}

func (s *Search) among() []byte {
	if len(s.reports) == s.Ranks {
		return nil
	}
	bits := make([]byte, s.Ranks/8+1)
	for rank := range s.reports {
		bits[rank/8] |= 1 << (rank % 8)
	}
	return bits
}

func (s *Search) conclude(do *Findings) {
	var inFlight uint64
	least, doubt := Stalled, ""
	for _, rank := range slices.Sorted(maps.Keys(s.confirmed)) {
		r := s.confirmed[rank]
		if r.Anyone && len(s.confirmed) < s.Ranks {
			return
		}
		if inFlight += r.Sent - r.Arrived; r.Stall < least {
			least, doubt = r.Stall, fmt.Sprintf("rank %d %s", rank, r.Reason)
		}
	}
	own := s.confirmed[s.Rank]
	switch {
	case inFlight != 0:
	case own.WindingDown && least >= InDoubt:
		do.GiveUp = true
	case least == Stalled:
		for _, knot := range s.confirmed.Knots() {
			do.Deadlocks = append(do.Deadlocks, s.confirmed.deadlock(knot))
		}
	case s.logged != own.Latest:
		s.logged = own.Latest
		for _, knot := range s.confirmed.Knots() {
			do.Cycles = append(do.Cycles, s.confirmed.Describe(slices.Concat(knot, s.confirmed.deserters(knot)))+"; but "+doubt)
		}
	}
}

// deserters returns the ranks that are Gone, and that a knot waits for.
func (rs Reports) deserters(knot []int) []int {
	gone, all := map[int]bool{}, false
	for i := 0; i < len(knot) && !all; i++ {
		awaited := rs.Awaited(knot[i])
		all = slices.Contains(rs.edges(knot[i]), everyone)
		for _, rank := range awaited {
			if rs[rank].Gone() {
				gone[rank] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(gone))
}

func (rs Reports) deadlock(knot []int) Deadlock {
	d, gone := Deadlock{Latest: map[int]uint64{}}, rs.deserters(knot)
	for _, rank := range knot {
		d.Latest[rank] = rs[rank].Latest
	}
	what := rs.Describe(slices.Concat(knot, gone))
	if len(knot) == 1 && gone != nil {
		d.Err = fault.New(fault.ErrPeerFailed, "", gone, "%s returned while rank %d waited: %s", fault.Ranks(gone), knot[0], what).Also(fault.ErrDeadlock)
	} else {
		d.Err = fault.New(fault.ErrDeadlock, "", knot, "deadlock of %s: %s", fault.Ranks(knot), what)
	}
	return d
}

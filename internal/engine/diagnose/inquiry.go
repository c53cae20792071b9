package diagnose

import (
	"maps"
	"math"
	"time"

	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Time decides only when to look. A wait is first asked about after ProbeAfter, or
// after RoomAfter if it lacks room, and then at longer and longer intervals.
const (
	ProbeAfter      = 10 * time.Millisecond
	RoomAfter       = time.Millisecond
	LongestInterval = 250 * time.Millisecond

	// askedAtOnce bounds the questions of a wait that any of many ranks could end.
	askedAtOnce = 16
)

// Settings configure an Inquiry for one Run.
type Settings struct {
	Rank, Ranks int
	Run         uint64
	// Stretch multiplies the intervals, on a machine where every wait is long.
	Stretch time.Duration
	// WarnAfter is how long a wait may last before it is logged.
	WarnAfter time.Duration
	Errors    *wire.Errors
}

// Inquiry is what one rank has learned of the ranks that it waits for.
type Inquiry struct {
	Settings
	serials uint64
	looks   uint64
	due     time.Duration

	probes   map[topic]*probe
	bySerial map[uint64]*probe
	followed map[uint64]*followed // by the wait's serial

	cycles cycleSearch
	// full holds the ranks that have refused to queue more, and their limits.
	full map[int]int
}

// topic is what a probe is about. All waits on one topic share the probe.
type topic struct {
	rank       int
	comm, turn uint64
	number     uint32
	collective bool
}

type probe struct {
	serial   uint64
	inFlight bool
	askedAt  time.Duration
	answer   *Answer
	look     uint64 // the latest that needed it
}

type followed struct {
	look   uint64
	warned bool
	// deserted says that ranks which it needs have returned, although they could still act.
	deserted bool
}

// Actions are what the caller must do after a Look. Waits are given by their index.
type Actions struct {
	Ask      []Ask
	Insist   []Insist
	Fail     []Fail
	Disagree []Disagree
	Warn     []Warn
}

// Ask is a question to send.
type Ask struct {
	Rank     int
	Question Question
}

// Insist asks a receiver to go beyond its budget, which breaks a cycle of waits.
type Insist struct {
	Room    Room
	Certain bool
}

// Fail ends a wait that cannot succeed.
type Fail struct {
	Wait int
	Err  *fault.Error
	// Deserted says that the error is this rank's own, about ranks that have left.
	Deserted bool
}

// Disagree reports that a rank made another call than the one that a wait is in.
type Disagree struct {
	Wait, Rank int
	Theirs     wire.Signature
}

// Warn asks to log a wait, and the ranks to blame for it.
type Warn struct {
	Wait   int
	Blamed []int
}

// New returns an inquiry that knows nothing.
func New(s Settings) *Inquiry {
	return &Inquiry{Settings: s, serials: s.Run << 40}
}

// Due reports whether a Look could bring anything new.
func (q *Inquiry) Due(now time.Duration) bool { return now >= q.due }

// Prompt makes the next Look Due.
func (q *Inquiry) Prompt() { q.due = 0 }

// Hear takes a rank's answer.
func (q *Inquiry) Hear(rank int, a *Answer) {
	if p := q.bySerial[a.Serial]; p != nil {
		p.inFlight, p.answer, q.due = false, a, 0
	} else if q.cycles.hear(rank, a) {
		q.due = 0
	}
}

// HearFull takes a rank's refusal of an Insist, since it holds limit bytes already.
func (q *Inquiry) HearFull(rank, limit int) {
	if q.full == nil {
		q.full = map[int]int{}
	}
	q.full[rank], q.due = limit, 0
}

// Look judges all of the rank's waits by the answers so far.
func (q *Inquiry) Look(now time.Duration, waits []Wait) (do Actions) {
	if q.probes == nil {
		q.probes, q.bySerial, q.followed = map[topic]*probe{}, map[uint64]*probe{}, map[uint64]*followed{}
	}
	q.looks++
	q.due = now + ProbeAfter*q.Stretch
	youngest := time.Duration(math.MaxInt64)
	for i := range waits {
		if w := &waits[i]; !w.Passive {
			youngest = min(youngest, w.Age)
			if w.Age >= ProbeAfter*q.Stretch || w.Age >= q.WarnAfter {
				q.judge(now, i, w, &do)
			}
		} else if f := q.followed[w.Serial]; f != nil { // it may become active again, and has been logged once
			f.look = q.looks
		}
	}
	q.due = min(q.due, now+q.interval(youngest))
	q.failFull(waits, &do)
	q.searchCycles(now, waits, &do)

	maps.DeleteFunc(q.followed, func(_ uint64, f *followed) bool { return f.look != q.looks })
	maps.DeleteFunc(q.probes, func(_ topic, p *probe) bool { return p.look != q.looks })
	maps.DeleteFunc(q.bySerial, func(_ uint64, p *probe) bool { return p.look != q.looks })
	return do
}

func (q *Inquiry) interval(age time.Duration) time.Duration {
	return min(max(age, ProbeAfter*q.Stretch)/4, LongestInterval*q.Stretch)
}

func topicOf(w *Wait, rank int) topic {
	t := topic{rank: rank, comm: w.Comm.ID}
	if c := w.Collective; c != nil {
		t.collective, t.number, t.turn = true, c.Number, c.Turn
	}
	return t
}

// answer returns a rank's latest answer about a wait, or nil, and asks again if due.
func (q *Inquiry) answer(now time.Duration, w *Wait, rank int, do *Actions) *Answer {
	t := topicOf(w, rank)
	p := q.probes[t]
	if p == nil {
		q.serials++
		p = &probe{serial: q.serials, askedAt: math.MinInt64 / 2}
		q.probes[t], q.bySerial[p.serial] = p, p
	}
	p.look = q.looks
	if !p.inFlight && now-p.askedAt >= q.interval(w.Age) {
		question := Question{Run: q.Run, Serial: p.serial, Comm: t.comm, Lineage: w.Comm.Lineage, Collective: t.collective, Number: t.number}
		if t.collective {
			question.Refused = w.Collective.Refused
		}
		p.inFlight, p.askedAt, do.Ask = true, now, append(do.Ask, Ask{rank, question})
	}
	return p.answer
}

// Blame returns the ranks that hold a wait up. Each that is itself waiting in the same
// call is replaced by those that it waits for, which leads to the ones that have not
// made the call.
func (q *Inquiry) Blame(w *Wait) []int {
	var blamed []int
	for _, rank := range w.Awaited(q.Rank) {
		if p := q.probes[topicOf(w, rank)]; p != nil && p.answer != nil && len(p.answer.Blamed) > 0 {
			blamed = append(blamed, p.answer.Blamed...)
		} else {
			blamed = append(blamed, rank)
		}
	}
	return fault.Sorted(blamed)
}

// Deserted reports whether ranks that a wait needs have returned.
func (q *Inquiry) Deserted(w *Wait) bool {
	f := q.followed[w.Serial]
	return f != nil && f.deserted
}

func (q *Inquiry) judge(now time.Duration, i int, w *Wait, do *Actions) {
	f := q.followed[w.Serial]
	if f == nil {
		f = new(followed)
		q.followed[w.Serial] = f
	}
	f.look = q.looks
	verdicts := len(do.Fail) + len(do.Disagree)
	q.desertion(now, i, w, f, do)
	if w.Age >= q.WarnAfter && !f.warned && verdicts == len(do.Fail)+len(do.Disagree) {
		f.warned, do.Warn = true, append(do.Warn, Warn{i, q.Blame(w)})
	}
}

// desertion fails a wait if the ranks that a wait needs will never make their call.
func (q *Inquiry) desertion(now time.Duration, i int, w *Wait, f *followed, do *Actions) {
	needs, anyOf := w.Needs, w.Kind == OnAnyMember
	if anyOf {
		needs = w.Comm.Members
	}
	f.deserted = false
	var gone []int
	var failure *fault.Error
	// late says that the call may yet come. A receive from any rank may get it from its own, and an
	// alternative may not be needed.
	how, late, present := Present, anyOf || w.Comm.Stream || w.Alternative, 0
	for _, rank := range needs {
		if anyOf && rank == q.Rank && len(needs) > 1 {
			continue
		}
		switch a := q.answer(now, w, rank, do); {
		case a != nil && a.Failure != nil:
			failure, gone = q.Errors.Import(a.Failure).In(w.Call), append(gone, rank)
		case a != nil && w.Collective != nil && contradicts(a, w.Collective):
			do.Disagree = append(do.Disagree, Disagree{i, rank, a.Signature})
			return
		case a != nil && a.Gone != Present:
			how, late, gone = a.Gone, late || a.Lingers, append(gone, rank)
		default:
			present++
		}
		if anyOf && present == askedAtOnce {
			break
		}
	}
	switch {
	case len(gone) == 0 || anyOf && present > 0:
	case failure != nil:
		do.Fail = append(do.Fail, Fail{Wait: i, Err: failure})
	case late: // only a Search can tell
		f.deserted = true
	default:
		err := fault.New(fault.ErrPeerFailed, w.Call, gone, "%s %s while rank %d waited on %s", fault.Ranks(gone), departures[how], q.Rank, w.Comm.Name)
		do.Fail = append(do.Fail, Fail{i, err.Also(fault.ErrDeadlock), true})
	}
}

// contradicts reports whether a rank has made another call, or has sent all that it
// will for this one although the asker needs more.
func contradicts(a *Answer, own *Collective) bool {
	_, differ := a.Signature.Difference(own.Signature)
	return a.Past || a.Signature.Shape != nil && differ
}

// failFull fails one wait for each rank that is full: a call's, if there is one.
func (q *Inquiry) failFull(waits []Wait, do *Actions) {
	for _, passive := range []bool{false, true} {
		for i := 0; i < len(waits) && len(q.full) > 0; i++ {
			for _, room := range waits[i].Rooms {
				if limit, full := q.full[room.Rank]; full && waits[i].Passive == passive {
					delete(q.full, room.Rank)
					do.Fail = append(do.Fail, Fail{Wait: i, Err: fault.Full(waits[i].Call, room.Rank, limit)})
					break
				}
			}
		}
	}
	clear(q.full)
}

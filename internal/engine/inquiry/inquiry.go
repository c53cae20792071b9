// Package inquiry connects package diagnose to a live rank: it describes the rank's waits,
// carries out what follows, and answers other ranks' questions. Methods expect the rank's
// lock to be held.
package inquiry

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/census"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/request"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Parts are what a Desk looks at.
type Parts struct {
	active.Parts
	Scheduler *active.Scheduler
	Requests  *request.Set
	Owner     census.Owner
	// Closing carries the Run's own calls, which a rank that has returned still makes.
	Closing *comm.Comm
}

// Desk is one rank's, for one Run.
type Desk struct {
	Parts
	inquiry  *diagnose.Inquiry
	search   *diagnose.Search
	returned bool
	// edition is the census's at the latest first pass of a search, and dependent says that the
	// latest census found a goroutine that waits for another, perhaps of another rank.
	edition   uint64
	dependent bool
	// verdict has yet to be carried out.
	verdict *diagnose.Verdict
	// restUntil is the earliest time of the next look.
	restUntil time.Duration
}

// restFactor is how many times longer a rank rests than it took to describe its waits. That
// takes time in proportion to the work under way, so a fixed pace would make the whole quadratic.
const restFactor = 16

// New returns a desk that logs the waits that last longer than warnAfter.
func New(p Parts, warnAfter time.Duration) *Desk {
	s := diagnose.Settings{
		Rank: p.Loop.Rank(), Ranks: p.Closing.Team().Size(), Run: p.Comms.Run(),
		Stretch: 1, WarnAfter: warnAfter, Errors: p.Network.Errors(),
	}
	return &Desk{Parts: p, inquiry: diagnose.New(s), search: diagnose.NewSearch(s)}
}

// SetReturned records that the rank's function has returned.
func (d *Desk) SetReturned() { d.returned = true }

// Blame returns the ranks that hold a wait up, as far as they are known.
func (d *Desk) Blame(w *diagnose.Wait) []int { return d.inquiry.Blame(w) }

// OnFull takes a peer's refusal to queue more.
func (d *Desk) OnFull(p *link.Peer, limit int) { d.inquiry.HearFull(p.Rank(), limit) }

// OnAnswer takes a peer's answer.
func (d *Desk) OnAnswer(p *link.Peer, a *diagnose.Answer) {
	if d.search.Hear(p.Rank(), a) {
		d.inquiry.Prompt()
	} else {
		d.inquiry.Hear(p.Rank(), a)
	}
}

// Look examines the rank's waits, if nothing has moved for long enough.
func (d *Desk) Look(now, quiet time.Duration) {
	q, first := d.inquiry, diagnose.ProbeAfter
	if d.Network.Ungranted() || d.Scheduler.LacksCredit() {
		first = diagnose.RoomAfter
	}
	q.Stretch = d.Loop.Stretch()
	if d.verdict == nil && (quiet < min(first*q.Stretch, q.WarnAfter) || now < d.restUntil || !q.Due(now)) || !d.Loop.Usable() {
		return
	}
	began := d.Loop.Now()
	waits, entries := d.Loop.Waits(now)
	d.restUntil = now + min(restFactor*(d.Loop.Now()-began), q.WarnAfter/64)
	d.searchDeadlock(now, waits)
	if v := d.verdict; v != nil {
		d.verdict = nil
		d.carryOut(v)
		return
	}
	do := q.Look(now, waits)
	if d.Loop.Guest() { // a thread that the rank cannot see may yet make room
		do.Insist = nil
	}
	for _, insist := range do.Insist {
		d.Network.Insist(insist.Room, insist.Certain)
	}
	for _, warn := range do.Warn {
		d.warn(&waits[warn.Wait], entries[warn.Wait].Particulars(), warn.Blamed)
	}
	for _, fail := range do.Fail {
		if fail.Deserted && entries[fail.Wait].Listed() {
			fail.Err.Detail += entries[fail.Wait].Particulars().String()
		}
		abandon(entries[fail.Wait], fail.Err)
	}
	for _, other := range do.Disagree {
		w := &waits[other.Wait]
		d.Comms.Get(w.Comm.ID).Disagree(other.Rank, w.Collective.Number, other.Theirs)
	}
	d.ask(do.Ask)
}

func (d *Desk) ask(asks []diagnose.Ask) {
	for _, ask := range asks {
		d.Network.Peer(ask.Rank).Notify(transport.Header{Kind: wire.Question}, wire.Encode(ask.Question))
	}
}

func (d *Desk) warn(w *diagnose.Wait, p diagnose.Particulars, blamed []int) {
	known := d.search.Known()
	others := slices.DeleteFunc(fault.Sorted(slices.Collect(maps.Keys(known))), func(rank int) bool { return rank == d.Loop.Rank() })
	attrs := slices.DeleteFunc([]slog.Attr{
		slog.String("call", w.Call), slog.String("comm", w.Comm.Name), slog.String("for", fault.Ranks(blamed)),
		slog.Duration("waited", w.Age.Round(time.Millisecond)),
		slog.String("tag", p.Tag), slog.String("at", p.Site), slog.String("unreceived", p.Unreceived), slog.String("meanwhile", known.Describe(others)),
	}, func(a slog.Attr) bool { return a.Value.String() == "" })
	d.Loop.Log().LogAttrs(d.Loop.Context(), slog.LevelWarn, "still waiting", append(attrs, w.Details...)...)
}

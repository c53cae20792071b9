package inquiry

import (
	"slices"

	"github.com/tutti/tutti/internal/census"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
)

// Status says what the rank is doing. In a collective it names the ranks that have not made
// the call, as far as they are known, instead of its own peers.
func (d *Desk) Status() *diagnose.Report {
	waits, entries := d.Loop.Waits(d.Loop.Now())
	for i := range waits {
		if w := &waits[i]; w.Collective != nil {
			w.Needs, w.Others, w.Rooms = d.inquiry.Blame(w), nil, nil
		}
	}
	r := d.report(waits, entries)
	r.Handler = d.Scheduler.Handler()
	return r
}

// report goes by the library's records alone.
func (d *Desk) report(waits []diagnose.Wait, entries []*progress.Entry) *diagnose.Report {
	loop, network := d.Loop, d.Network
	sent, arrived := network.AllFrames(func(int) bool { return true })
	// A message from any rank may start a handler.
	r := &diagnose.Report{Stall: diagnose.Stalled, Stamp: loop.Stamp() + sent + arrived, Returned: d.returned, Anyone: d.Scheduler.Listens(), Unmet: wire.Clip(d.Scheduler.Unmet(), 512)}
	// A rank that waits only for ranks which have returned fails, whatever else might end its waits.
	deserted := !slices.ContainsFunc(waits, func(w diagnose.Wait) bool { return !w.Passive && !d.inquiry.Deserted(&w) })
	for i := range waits {
		w := &waits[i]
		if w.Rooms != nil {
			r.Lower(diagnose.Moving, "has a message that its receiver may yet make room for")
		}
		if w.Passive {
			continue
		}
		r.AddWait(w, loop.Rank(), d.inquiry.Ranks, entries[i].Particulars)
		r.Latest, r.WindingDown = w.Serial, r.WindingDown || w.WindingDown
		if w.Closing || deserted {
			continue
		}
		if entries[i].HasDeadline() {
			r.Lower(diagnose.InDoubt, "has a deadline")
		}
		if w.Kind == diagnose.OnAnyone {
			r.Lower(diagnose.InDoubt, "is in Until, whose condition may come true by itself")
		}
	}
	if d.Scheduler.Held() && len(r.Waits) == 1 { // otherwise the holder may be among those that wait
		r.Lower(diagnose.Acting, "holds an epoch open")
	}
	if r.Waits == nil || !loop.Still() || !d.Scheduler.Still() ||
		d.Requests.Waking() || d.Executor.Runnable() || network.Unsent() || network.Flying() {
		r.Lower(diagnose.Moving, "is at work")
	}
	return r
}

// answerPoll takes the goroutines into account only for a second pass, which most searches
// never reach.
func (d *Desk) answerPoll(p *diagnose.Poll) *diagnose.Report {
	r := d.report(d.Loop.Waits(d.Loop.Now()))
	if !p.Confirm {
		d.edition = census.Edition()
		r.Anyone = r.Anyone || d.dependent
		return r
	}
	var f census.Finding
	if r.Stall != diagnose.Moving {
		f = census.After(d.edition).Could(d.Owner)
		// Ending a context needs no lock, so a goroutine may have done that and gone meanwhile.
		r = d.report(d.Loop.Waits(d.Loop.Now()))
	}
	if r.Sent, r.Arrived = d.Network.AllFrames(p.Counts); r.Stall == diagnose.Moving {
		return r
	}
	reason := "has a goroutine that could still act"
	if f.Site != "" {
		reason += ", at " + f.Site
	}
	switch f.State {
	case census.Acting:
		r.Lower(diagnose.Acting, reason)
	case census.Blocked:
		r.Lower(diagnose.InDoubt, reason)
	default:
	}
	// Ranks that share a process may also share locks and channels.
	d.dependent = d.Loop.Goroutines() && (f.State == census.Dependent || f.State == census.InHandler)
	r.Anyone = r.Anyone || d.dependent
	return r
}

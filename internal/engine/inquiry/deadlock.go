package inquiry

import (
	"log/slog"
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// searchDeadlock takes the search as far as it goes without other ranks' answers.
func (d *Desk) searchDeadlock(now time.Duration, waits []diagnose.Wait) {
	d.search.Stretch = d.Loop.Stretch()
	for more := true; more; {
		do := d.search.Look(now, waits)
		d.ask(do.Ask)
		more = len(do.Ask) > 0
		for _, cycle := range do.Cycles {
			d.Loop.Log().Warn("ranks wait for each other", slog.String("cycle", cycle))
		}
		for _, deadlock := range do.Deadlocks {
			failure := d.Network.Errors().Export(deadlock.Err)
			for rank, latest := range deadlock.Latest {
				d.ask([]diagnose.Ask{{Rank: rank, Question: diagnose.Question{Run: d.Comms.Run(), Verdict: &diagnose.Verdict{Latest: latest, Failure: failure}}}})
			}
		}
		if do.GiveUp {
			d.Scheduler.GiveUp()
		}
	}
}

// carryOut fails the waits of a deadlock.
func (d *Desk) carryOut(v *diagnose.Verdict) {
	waits, entries := d.Loop.Waits(d.Loop.Now())
	for i := range waits {
		if w := &waits[i]; !w.Passive && w.Serial <= v.Latest && !w.Closing {
			err := d.Network.Errors().Import(v.Failure)
			err.Call = w.Call
			abandon(entries[i], err)
		}
	}
}

// abandon spares a wait that an earlier verdict has ended.
func abandon(e *progress.Entry, err *fault.Error) {
	if call, ok := e.Subject().(progress.Call); e.Listed() && (!ok || !call.Ready()) {
		e.Subject().Abandon(err)
	}
}

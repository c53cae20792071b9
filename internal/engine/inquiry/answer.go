package inquiry

import (
	"slices"

	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/transport"
)

// OnQuestion answers a peer.
func (d *Desk) OnQuestion(p *link.Peer, q *diagnose.Question) {
	a := diagnose.Answer{Serial: q.Serial}
	switch {
	case q.Run != d.Comms.Run():
	case q.Verdict != nil:
		d.verdict = q.Verdict
		return
	case q.Poll != nil:
		a.Report = d.answerPoll(q.Poll)
	case q.Graph:
		waits, _ := d.Loop.Waits(d.Loop.Now())
		a.Edges = diagnose.Edges(waits, d.Loop.Rank(), d.inquiry.Ranks)
	default:
		d.answer(p.Rank(), q, &a)
	}
	p.Notify(transport.Header{Kind: wire.Answer}, wire.Encode(a))
}

// answer says how this rank stands on the communicator in question.
func (d *Desk) answer(asker int, q *diagnose.Question, a *diagnose.Answer) {
	c := d.Comms.Find(q.Comm)
	opened := c != nil && c.Opened()
	if opened && c.Failure() != nil {
		a.Failure = d.Network.Errors().Export(c.Failure()) // which an asker ignores if it already has its frames
		return
	}
	if opened && q.Collective && d.answerForCall(c, asker, q.Number, a) {
		return
	}
	helpers := d.Loop.Helpers() > 0 || d.Scheduler.Held()
	switch forgotten := d.Comms.Outlived(q.Comm, q.Lineage); {
	case c == d.Closing:
	case opened && active.Refusal(c, q.Refused) != nil:
		a.Failure = d.Network.Errors().Export(active.Refusal(c, q.Refused))
	case opened && c.Closed() && c.IsCopy(), forgotten && q.Lineage[0].Copy > 0:
		a.Gone = diagnose.BackgroundReturned
	case opened && c.Closed(), forgotten:
		a.Gone = diagnose.Closed
	case d.returned && !d.Scheduler.Busy() && (!helpers || opened && !c.InBackground() && !c.Stream()):
		a.Gone, a.Lingers = diagnose.Returned, helpers || !q.Collective && d.Scheduler.Objects() > 0
	}
}

// answerForCall reports whether this rank has begun a collective, and if so how it stands.
func (d *Desk) answerForCall(c *comm.Comm, asker int, number uint32, a *diagnose.Answer) bool {
	o := d.Executor.Channel(c).Active()
	if c.Stream() && o == nil || !c.Stream() && !c.Begun(number) {
		return false
	}
	if !c.Stream() {
		a.Signature, a.Past = c.Recall(number), c.Past(number)
	}
	if !a.Past {
		w := o.Describe()
		a.Blamed = wire.ClipRanks(slices.DeleteFunc(d.inquiry.Blame(&w), func(rank int) bool { return rank == asker }))
	}
	return true
}

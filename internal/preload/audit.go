package preload

import (
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/preload/tally"
)

// auditEvery paces a waiting rank's looks at the tallies, which cost each of its neighbours a cache miss.
const auditEvery = 250 * time.Millisecond

// neighbour is a rank of a communicator on this host.
type neighbour struct {
	rank    int
	account tally.Account
}

// meanwhile is what a rank does while it waits in a served call, or in MPI_Finalize.
func (r *Rank) meanwhile() {
	r.MPI.Progress()
	turn := int64(time.Since(r.began) / auditEvery)
	if r.audited.Load() == turn || r.audited.Swap(turn) == turn {
		return
	}
	for _, known := range r.comms.Range {
		c, _ := known.(*Comm)
		// The rank that is stuck in MPI may be awaited on any communicator, so all fail.
		if err := c.audit(); err != nil && r.engine.Abort(err) {
			r.engine.Announce(err)
		}
	}
}

// audit returns an error if a call of this rank's was served where a neighbour's went to MPI, or the reverse.
func (c *Comm) audit() *fault.Error {
	if c.Tally == nil {
		return nil
	}
	own, ok := c.owner.book.Read(c.account)
	for _, n := range c.neighbours {
		switch theirs, known := c.owner.book.Read(n.account); {
		case !ok || !known:
		case own.Outserves(theirs):
			return c.parted(c.Rank, n.rank, own, theirs)
		case theirs.Outserves(own):
			return c.parted(n.rank, c.Rank, theirs, own)
		}
	}
	return nil
}

func (c *Comm) parted(server, passer int, serving, passing tally.Counts) *fault.Error {
	ranks := []int{server, passer}
	return fault.New(fault.ErrMismatch, "the comparison of calls", ranks,
		"%s disagree, on communicator %s: tutti served a call of rank %d where one of rank %d went to MPI, "+
			"for its function, size, datatype or op; their latest such calls are %v and %v",
		fault.Ranks(ranks), c.name, server, passer, serving.Served.Latest(), passing.Passed.Latest())
}

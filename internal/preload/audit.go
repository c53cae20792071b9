package preload

import (
	"fmt"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/preload/tally"
)

// auditEvery paces the looks at the tallies, which cost each neighbour a cache miss.
const auditEvery = time.Second

// neighbour is a rank of a communicator on this host.
type neighbour struct {
	rank    int
	account tally.Account
}

// startAudits compares the tallies in the background, since the program's threads may all be inside MPI.
func (r *Rank) startAudits() (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for ticks := time.Tick(auditEvery); ; {
			select {
			case <-stopping:
				return
			case <-ticks:
				r.audit()
			}
		}
	}()
	return func() { stopping <- struct{}{} }
}

// audit fails all communicators, since a rank that is stuck in MPI may be awaited on any.
func (r *Rank) audit() {
	for _, known := range r.comms.Range {
		c, _ := known.(*Comm)
		if err := c.audit(); err != nil && r.engine.Abort(err) {
			fmt.Fprintln(stderr{}, err) // no call may be left to report it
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
		if theirs, known := c.owner.book.Read(n.account); ok && known && own.Conflict(theirs) {
			ranks := []int{c.Rank, n.rank}
			return fault.New(fault.ErrMismatch, "the comparison of calls", ranks,
				"%s disagree, on communicator %s: tutti served a call of one where the other's went to MPI, "+
					"for its function, size, datatype or op; rank %d had %v, and rank %d had %v",
				fault.Ranks(ranks), c.name, c.Rank, own, n.rank, theirs)
		}
	}
	return nil
}

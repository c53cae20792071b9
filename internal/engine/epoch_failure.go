package engine

import (
	"errors"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// failureGrace is how long a failed epoch waits for its ranks to wind down. If
// they do, its communicator stays usable.
const failureGrace = time.Second

// fail stops the epoch's handlers and reductions here, and spreads the news: to
// the members if this rank knows them, and both ways along unacknowledged work.
// shared says that the members are being told already.
func (ep *Epoch) fail(err *fault.Error, shared bool) {
	e := ep.engine
	if ep.shared = ep.shared || shared; ep.failure != nil {
		return
	}
	if ep.comm != nil && err.Call == "Epoch" { // said by code that knows no better
		renamed := *err
		renamed.Call, err = ep.call, &renamed
	}
	ep.failure, ep.giveUp = err, now()+failureGrace
	e.ended++
	if ep == e.root {
		e.failJob(err)
	}
	if ep.comm != nil {
		ep.share()
	} else {
		ep.retire()
	}
	if parent, engaged := ep.node.Parent(); engaged {
		ep.inform(parent)
	}
	for rank, messages := range ep.unacknowledged {
		if messages > 0 {
			ep.inform(rank)
		}
	}
	ep.abandonReductions()
}

func (ep *Epoch) share() {
	if !ep.shared && !ep.local {
		ep.shared = true
		ep.tell(ep.comm.team.others(), true)
	}
}

// inform tells a rank of the failure, unless it is bound to hear anyway.
func (ep *Epoch) inform(rank int) {
	if rank == ep.engine.Rank || ep.has(rank) || ep.told[rank] {
		return
	}
	if ep.told == nil {
		ep.told = map[int]bool{}
	}
	ep.told[rank] = true
	ep.tell([]int{rank}, false)
}

func (ep *Epoch) tell(ranks []int, shared bool) {
	e := ep.engine
	e.tell(ranks, transport.Header{Kind: kindEpochFailed, Shape: ep.id}, notice{Failure: e.export(ep.failure), Shared: shared})
}

// retire keeps a failed epoch's record for a while, so that messages and notices
// still under way are dropped. The oldest such record goes, unless this rank has
// work open in it, or is a member that has yet to see it through.
func (ep *Epoch) retire() {
	old, ok := ep.engine.failedEpochs.add(ep)
	if ok && old.node.Open() == 0 && !old.visited && (old.ended || old.comm == nil && !old.shared) && ep.engine.epochs[old.id] == old {
		old.forget()
	}
}

// explains reports whether an error of the epoch's function follows from a
// failure of the epoch, which then says more.
func (ep *Epoch) explains(err error) bool {
	if _, library := errors.AsType[*fault.Error](err); !library {
		return false
	}
	// The news may be waiting still, if a third rank passed on its effect.
	if ep.failure == nil {
		ep.engine.catchUp(patient)
	}
	return ep.failure != nil
}

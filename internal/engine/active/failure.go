package active

import (
	"errors"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// OnEpochFailed takes a peer's notice. The lock is held.
func (s *Scheduler) OnEpochFailed(id uint64, n wire.Notice) {
	s.epoch(id).fail(s.network.Errors().Import(n.Failure), n.Shared)
}

// fail stops the epoch's handlers and reductions here, and spreads the news: to
// the members if this rank knows them, and both ways along unacknowledged work.
// shared says that the members are being told already.
func (ep *Epoch) fail(err *fault.Error, shared bool) {
	s := ep.scheduler
	ep.shared = ep.shared || shared
	if ep.failure != nil {
		return
	}
	ep.failure, ep.news = err, err
	ep.failed.Store(true)
	if err.Call == "" {
		ep.failure = new(*err)
		ep.failure.Call = ep.label.Call
	}
	if ep == s.root {
		s.loop.FailJob(ep.failure)
	}
	if ep.channel != nil {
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
	ep.abandonCalls()
	ep.evictParked()
}

func (ep *Epoch) share() {
	if !ep.shared && !ep.local {
		ep.shared = true
		ep.tell(ep.channel.Comm().Others(), true)
	}
}

// inform tells a rank of the failure, unless it is bound to hear anyway.
func (ep *Epoch) inform(rank int) {
	if rank == ep.scheduler.rank || ep.has(rank) || ep.told[rank] {
		return
	}
	if ep.told == nil {
		ep.told = map[int]bool{}
	}
	ep.told[rank] = true
	ep.tell([]int{rank}, false)
}

func (ep *Epoch) tell(ranks []int, shared bool) {
	network := ep.scheduler.network
	network.Tell(ranks, transport.Header{Kind: wire.EpochFailed, Shape: ep.id}, wire.Notice{Failure: network.Errors().Export(ep.news), Shared: shared})
}

// retire keeps a failed epoch's record for a while, so that messages and notices
// still under way are dropped. The oldest such record goes, unless this rank has
// work open in it, or is a member that has yet to see it through.
func (ep *Epoch) retire() {
	s := ep.scheduler
	old, ok := s.failedEpochs.Add(ep)
	if ok && old.node.Open() == 0 && !old.visited && (old.ended || old.channel == nil && !old.shared) && s.epochs[old.id] == old {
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
		ep.scheduler.network.CatchUp(progress.Lazy)
	}
	return ep.failure != nil
}

// GiveUp has the rank leave a failed epoch that cannot wind down, because its other ranks wait
// for this one elsewhere. That costs the communicator. The lock is held.
func (s *Scheduler) GiveUp() {
	if v := &s.server; v.comm != nil && v.failed {
		v.verdict = v.epoch.failure
	}
}

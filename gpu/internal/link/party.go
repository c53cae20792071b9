package link

import (
	"sync"

	"github.com/tutti/tutti/internal/accel"
)

// Destroying a communicator frees memory, so among ranks that share a process it must pass the
// gate, where it may not wait for them. Instead the last of them to be done with a link aborts
// the ends of all, which nobody needs any more.

type party struct {
	links   []*Link
	present int
}

var parties = struct {
	sync.Mutex
	byID map[accel.ID]*party
}{byID: map[accel.ID]*party{}}

func joinParty(l *Link) {
	if l.set.Gate == nil {
		return
	}
	parties.Lock()
	defer parties.Unlock()
	p := parties.byID[l.id]
	if p == nil {
		p = new(party)
		parties.byID[l.id] = p
	}
	p.links, p.present = append(p.links, l), p.present+1
}

func leaveParty(l *Link) {
	if l.set.Gate == nil {
		return
	}
	parties.Lock()
	p := parties.byID[l.id]
	p.present--
	last := p.present == 0
	if last {
		delete(parties.byID, l.id)
	}
	parties.Unlock()
	if !last {
		return
	}
	if !l.Aborted() { // a call that makes the link anew has the gate
		defer l.set.Gate.Pass()()
	}
	for _, other := range p.links {
		other.end(accel.Comm.Abort)
	}
}

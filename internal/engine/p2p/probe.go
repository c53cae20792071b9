package p2p

import (
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/match"
)

// Arrived reports whether a probe would return at once, with a message or an error. It makes
// progress, and takes the lock.
func (p *Post) Arrived(c *comm.Comm, from, tag int) bool {
	members, wanted := c.Team().Members(), match.Address{Rank: match.Any, Tag: tag}
	if uint(from) < uint(len(members)) {
		wanted.Rank = members[from]
	} else if from != match.Any {
		return true
	}
	if tag < 0 && tag != match.Any {
		return true
	}
	p.loop.Lock()
	m := p.Mailbox(c)
	arrived := p.loop.Poll(func() bool { return m.unexpected.AcceptedBy(wanted) != nil }) || !c.Usable() || !p.loop.Live()
	p.loop.Unlock()
	return arrived
}

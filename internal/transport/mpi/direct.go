package mpi

import (
	"slices"
	"sync"

	"github.com/tutti/tutti/internal/transport"
)

// A lane is one of the upper half of the tags.
const lanes = tags / 2

// spareLanes belong to the process. One that a Run leaves open is never used again, since
// MPI may still hold a message for it.
var spareLanes struct {
	sync.Mutex
	made   uint32
	closed []uint32
}

// lane is one that is open for chunks from a peer.
type lane struct {
	peer   int
	number uint32
}

// OpenLane implements [transport.DirectPort].
func (p *peer) OpenLane() (number uint32, ok bool) {
	s := &spareLanes
	s.Lock()
	defer s.Unlock()
	switch last := len(s.closed) - 1; {
	case last >= 0:
		number, s.closed = s.closed[last], s.closed[:last]
	case s.made < lanes:
		number, s.made = s.made, s.made+1
	default:
		return 0, false
	}
	p.transport.lanes = append(p.transport.lanes, lane{p.rank, number})
	return number, true
}

// CloseLane implements [transport.DirectPort].
func (p *peer) CloseLane(number uint32) {
	p.transport.lanes = slices.DeleteFunc(p.transport.lanes, func(l lane) bool { return l.number == number })
	spareLanes.Lock()
	defer spareLanes.Unlock()
	spareLanes.closed = append(spareLanes.closed, number)
}

// chunk labels a request. drains is set for a receive of Close's own.
type chunk struct {
	sent   bool
	drains *lane
}

func tagOf(lane uint32) int { return tags - 1 - int(lane%lanes) }

// Expose implements [transport.DirectPort].
func (p *peer) Expose(b []byte) bool { return p.transport.exposer.Expose(b) }

// StartSend implements [transport.DirectPort].
func (p *peer) StartSend(c *transport.Chunk, lane uint32) bool {
	t := p.transport
	if !t.enter() {
		return false
	}
	slot, err := t.chunks.Send(c.Bytes, p.rank, tagOf(lane), chunk{sent: true})
	c.Request, c.State = slot, transport.Moving
	return t.leave(err)
}

// StartReceive implements [transport.DirectPort].
func (p *peer) StartReceive(c *transport.Chunk, lane uint32) bool {
	t := p.transport
	if !t.enter() {
		return false
	}
	slot, err := t.chunks.Receive(c.Bytes, p.rank, tagOf(lane), chunk{})
	c.Request, c.State = slot, transport.Moving
	return t.leave(err)
}

// Cancel implements [transport.DirectPort].
func (p *peer) Cancel(c *transport.Chunk) bool {
	t := p.transport
	if !t.enter() {
		return false
	}
	c.State = transport.Cancelling
	return t.leave(t.chunks.CancelOne(c.Request))
}

// Test implements [transport.DirectPort].
func (p *peer) Test(c *transport.Chunk) bool {
	t := p.transport
	if c.State == transport.Moved || c.State == transport.Cancelled {
		return true
	}
	if !t.enter() {
		return false
	}
	var done, cancelled bool
	var err error
	if c.State == transport.Cancelling {
		done, cancelled, err = t.chunks.TestCancelled(c.Request)
	} else {
		_, done, err = t.chunks.TestOne(c.Request)
	}
	if cancelled {
		c.State = transport.Cancelled
	} else if done {
		c.State = transport.Moved
	}
	return t.leave(err) && done
}

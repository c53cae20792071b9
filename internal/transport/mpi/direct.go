package mpi

import (
	"github.com/tutti/tutti/internal/transport"
)

// A lane is a tag on the chunks' communicator. This one is none, and Close uses it.
const lastWord = 0

// OpenLane implements [transport.DirectPort].
func (p *peer) OpenLane() (lane uint32, ok bool) {
	t := p.transport
	if last := len(t.spareLanes) - 1; last >= 0 {
		lane, t.spareLanes = t.spareLanes[last], t.spareLanes[:last]
		return lane, true
	}
	if t.lanes+1 == transport.Unasked { // both kinds fit the 32,768 tags that MPI guarantees
		return 0, false
	}
	t.lanes++
	return t.lanes, true
}

// CloseLane implements [transport.DirectPort].
func (p *peer) CloseLane(lane uint32) { p.transport.spareLanes = append(p.transport.spareLanes, lane) }

// chunk labels a request.
type chunk uint8

const (
	chunkSent chunk = iota
	chunkReceived
	chunkDropped // by Close
)

// Expose implements [transport.DirectPort].
func (p *peer) Expose(b []byte) bool { return p.transport.exposer.Expose(b) }

// StartSend implements [transport.DirectPort].
func (p *peer) StartSend(c *transport.Chunk, lane uint32) bool {
	t := p.transport
	if !t.enter() {
		return false
	}
	var err error
	c.State, p.sentChunks = transport.Moving, true
	if lane&transport.Unasked != 0 {
		c.Request, err = t.chunks.SendSynchronous(c.Bytes, p.rank, int(lane), chunkSent)
	} else {
		c.Request, err = t.chunks.Send(c.Bytes, p.rank, int(lane), chunkSent)
	}
	return t.leave(err)
}

// StartReceive implements [transport.DirectPort].
func (p *peer) StartReceive(c *transport.Chunk, lane uint32) bool {
	t := p.transport
	if !t.enter() {
		return false
	}
	slot, err := t.chunks.Receive(c.Bytes, p.rank, int(lane), chunkReceived)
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

package mpi

import (
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// Reserve implements [transport.Port].
func (p *peer) Reserve(size int) ([]byte, bool) {
	t, rank, need := p.transport, p.rank, frameSize(size)
	if p.open != nil && len(p.open.bytes)+need > cap(p.open.bytes) {
		t.sendOpen(rank)
	}
	if p.open == nil {
		if !t.room(p, envelopeSize+need) {
			return nil, false
		}
		p.open = t.pool.get(envelopeSize + need)
		p.open.bytes = p.open.bytes[:envelopeSize]
	}
	t.reserved = size
	start := len(p.open.bytes) + frameHeaderSize
	return p.open.bytes[start : start+size : start+size], true
}

// room reports whether a message of the given size may go to p, and polls for
// credit if there is too little.
func (t *Transport) room(p *peer, size int) bool {
	enough := func() bool {
		return p.charged-p.credited+cost(size) <= window && (p.sending == 0 || t.sending < sendBudget)
	}
	if enough() {
		return true
	}
	t.poll()
	return enough()
}

// Reuse implements [transport.Port]. It passes on a frame that had a
// message to itself.
func (p *peer) Reuse(from transport.Port) bool {
	t, rank := p.transport, p.rank
	source, ok := from.(*peer)
	if !ok || !source.decoded {
		return false
	}
	m, size := source.inbox, len(source.frame.Payload)
	if m.bare || m.holders != 1 || len(m.bytes) != envelopeSize+frameSize(size) {
		return false
	}
	if p.open != nil {
		t.sendOpen(rank)
	}
	if !t.room(p, len(m.bytes)) {
		return false
	}
	m.holders++
	m.bytes = m.bytes[:envelopeSize]
	p.open, t.reserved = m, size
	return true
}

// Send implements [transport.Port].
func (p *peer) Send(h transport.Header, more bool) {
	t, rank, m := p.transport, p.rank, p.open
	start := len(m.bytes)
	m.bytes = m.bytes[:start+frameSize(t.reserved)]
	pattern, predicted := p.told.learn(&h, t.reserved)
	if predicted && !more && start == envelopeSize && t.reserved <= longestBare {
		p.open = nil
		t.send(t.sealBare(p, m, pattern))
		return
	}
	encodeFrameHeader(m.bytes[start:], h, t.reserved)

	// A reused message must keep its length, and a large one gains nothing.
	if !more || m.holders > 1 || len(m.bytes) > smallMessage {
		t.sendOpen(rank)
	} else if !p.held {
		p.held = true
		t.held = append(t.held, rank)
	}
}

// Unsent implements [transport.Transport].
func (t *Transport) Unsent() bool {
	return t.sending > 0 || len(t.held) > 0
}

// sealHeld sends the messages that were held back.
func (t *Transport) sealHeld() {
	for _, rank := range t.held {
		p := t.peers[rank]
		if p.held = false; p.open != nil {
			t.sendOpen(rank)
		}
	}
	t.held = t.held[:0]
}

func (t *Transport) sendOpen(rank int) {
	p := t.peers[rank]
	t.send(t.seal(rank, p.open))
	p.open = nil
}

// send starts to send m, or queues it if this thread may not call MPI. While m is on its
// way, no answer can come, so that is the time for the chores.
func (t *Transport) send(m *message) {
	if !t.enter() {
		t.queued = append(t.queued, m)
		return
	}
	t.startQueued()
	var done bool
	var err error
	if len(t.posted) < receives {
		r := t.pool.get(largeMessage)
		done, r.slot, err = t.requests.SendAndListen(m.wire, m.to.rank, m.tag, m, r.bytes, r)
		t.posted = append(t.posted, r)
	} else {
		done, err = t.requests.SendAndTest(m.wire, m.to.rank, m.tag, m)
	}
	t.postReceives()
	if t.leave(err) && done {
		t.finishSend(m)
	}
}

// Put implements [transport.Port].
func (p *peer) Put(f *transport.Form, stream uint64, call uint32, payload unsafe.Pointer) bool {
	buffer, ok := p.Reserve(f.Size)
	if ok {
		kernel.Copy(unsafe.Pointer(unsafe.SliceData(buffer)), payload, f.Size)
		p.Send(transport.Header{Stream: stream, Shape: f.Shape, Count: f.Count, Call: call, Kind: f.Kind}, false)
	}
	return ok
}

// seal writes m's envelope and accounts for it.
func (t *Transport) seal(rank int, m *message) *message {
	p := t.peers[rank]
	envelope{source: uint32(t.comm.Rank), length: uint32(len(m.bytes)), number: p.sent, credit: p.released}.encode(m.bytes)
	p.reported = p.released
	return t.charge(p, m, wrapped, m.bytes)
}

// sealBare is seal for a message that holds only the reserved frame.
func (t *Transport) sealBare(p *peer, m *message, pattern int) *message {
	return t.charge(p, m, bareTag(p.sent, pattern, t.reserved), m.bytes[envelopeSize+frameHeaderSize:][:t.reserved])
}

// charge takes no credit for a message without frames, which only carries some.
func (t *Transport) charge(p *peer, m *message, tag int, bytes []byte) *message {
	m.to, m.cost, m.tag, m.wire = p, cost(len(m.bytes)), tag, bytes
	if len(m.bytes) > envelopeSize {
		p.sent++
		p.charged += m.cost
	}
	p.sending += m.cost
	t.sending += m.cost
	return m
}

// startQueued is called inside MPI.
func (t *Transport) startQueued() {
	for _, m := range t.queued {
		_, err := t.requests.Send(m.wire, m.to.rank, m.tag, m)
		t.fail(err)
	}
	t.queued = t.queued[:0]
}

func (t *Transport) finishSend(m *message) {
	m.to.sending -= m.cost
	t.sending -= m.cost
	m.to = nil
	t.pool.put(m)
}

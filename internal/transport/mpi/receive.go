package mpi

import (
	"fmt"

	"github.com/tutti/tutti/internal/transport"
)

const (
	// receives is how many receives are normally posted. Few, so that their
	// buffers stay cached.
	receives = 4
	// stalledPolls is after how many fruitless polls postReceives looks whether
	// slow senders have all receives tied up in half-finished transfers.
	stalledPolls = 64
)

// postReceives is called inside MPI. Receives are replaced here rather than as
// they complete, so that no frame waits for it.
func (t *Transport) postReceives() {
	want := receives
	if t.idle%stalledPolls == stalledPolls-1 {
		waiting, err := t.requests.Unmatched(t.tag)
		if t.fail(err); waiting {
			want = max(want, t.receiving+1)
		}
	}
	for ; t.receiving < want; t.receiving++ {
		m := t.pool.get(largeMessage)
		t.fail(t.requests.Receive(m.bytes, t.tag, operation{message: m, peer: anyPeer}))
	}
}

// received takes in the buffer of a completed receive.
func (t *Transport) received(m *message) {
	t.receiving--
	e, err := decodeEnvelope(m.bytes, len(t.peers))
	if err != nil {
		t.fail(err)
		return
	}
	p := t.peer(int(e.source))
	if before(p.credited, e.credit) {
		p.credited = e.credit
	}
	m.bytes = m.bytes[:e.length]
	if e.length == envelopeSize {
		t.pool.put(m)
		return
	}
	if e.length <= smallMessage {
		// It was charged as a small message, so it may not tie up a large buffer.
		large := m
		m = t.pool.get(len(large.bytes))
		copy(m.bytes, large.bytes)
		t.pool.put(large)
	}
	m.number = e.number
	p.insert(m)
	if !p.listed {
		p.listed = true
		t.senders = append(t.senders, int(e.source))
	}
}

// before compares counters that wrap.
func before(a, b uint32) bool { return int32(a-b) < 0 }

// insert puts m in the inbox. Messages match receives in order, but a short one
// may complete before a long one.
func (p *peer) insert(m *message) {
	link := &p.inbox
	if p.inbox != nil && before(p.last.number, m.number) {
		link = &p.last.next
	}
	for *link != nil && before((*link).number, m.number) {
		link = &(*link).next
	}
	if m.next, *link = *link, m; m.next == nil {
		p.last = m
	}
}

func (p *peer) readable() bool { return p.inbox != nil && p.inbox.number == p.expected }

// await polls for a frame from p: once, or a few times just after a send, when
// the answer is often there but MPI takes that many calls to hand it over.
func (t *Transport) await(p *peer) bool {
	polls := 1
	if t.justSent {
		polls, t.justSent = 4, false
	}
	for ; polls > 0 && !p.readable(); polls-- {
		t.poll()
	}
	return p.readable()
}

// Peek implements [transport.Port]. It polls MPI if no frame is at hand.
func (p *peer) Peek() *transport.Frame {
	t, rank := p.transport, p.rank
	if p.decoded {
		return &p.frame
	}
	if !p.readable() && !t.await(p) {
		return nil
	}
	if err := decodeFrame(&p.frame, p.inbox.bytes[envelopeSize+p.offset:]); err != nil {
		t.fail(fmt.Errorf("from rank %d: %w", rank, err))
		return nil
	}
	p.decoded = true
	p.following = p.offset + frameSize(len(p.frame.Payload))
	return &p.frame
}

// Release implements [transport.Port].
func (p *peer) Release() {
	t, rank, m := p.transport, p.rank, p.inbox
	p.decoded, p.offset = false, p.following
	if envelopeSize+p.offset < len(m.bytes) {
		return
	}
	p.inbox, p.offset = m.next, 0
	p.expected++
	p.released += cost(len(m.bytes))
	t.pool.put(m)
	// Credit mostly rides on frames that go the other way.
	if p.released-p.reported >= window/2 {
		t.send(rank, t.pool.get(envelopeSize))
	}
}

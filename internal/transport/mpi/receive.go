package mpi

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/tutti/tutti/internal/mpi"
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

// postReceives is called inside MPI. Receives are replaced when the rank would wait
// anyway, so that no frame waits for it.
func (t *Transport) postReceives() {
	for len(t.posted) < receives {
		t.postReceive()
	}
}

func (t *Transport) postReceive() {
	m := t.pool.get(largeMessage)
	slot, err := t.requests.Receive(m.bytes, mpi.AnyRank, mpi.AnyTag, m)
	t.fail(err)
	m.slot, t.posted = slot, append(t.posted, m)
}

// postForStalled is called inside MPI.
func (t *Transport) postForStalled() {
	if t.idle%stalledPolls == stalledPolls-1 {
		waiting, err := t.requests.Unmatched()
		if t.fail(err); waiting {
			t.postReceive()
		}
	}
}

func (t *Transport) unpost(m *message) {
	last := len(t.posted) - 1
	for i, moving := last, t.posted[last]; moving != m; { // too few for a call of memmove to pay
		i--
		t.posted[i], moving = moving, t.posted[i]
	}
	t.posted = t.posted[:last]
}

// glance is a cheaper poll, of just the receive that the next message will match. It
// reports whether one has come, after that many more looks at most.
func (t *Transport) glance(retries int) bool {
	if !t.enter() {
		return false
	}
	if len(t.posted) == 0 || len(t.queued) > 0 {
		t.startQueued()
		t.postReceives()
	}
	if len(t.posted) < receives {
		retries = 0
	}
	m, done, err := t.requests.Watch(t.posted[0].slot, retries)
	if !done && len(t.posted) < receives {
		t.postReceive()
	}
	if t.leave(err) && done {
		t.received(m, 0)
	}
	return done
}

// received takes in the buffer of the ith call that the latest test has completed.
func (t *Transport) received(m *message, i int) {
	t.unpost(m)
	source, tag := t.requests.Origin(i)
	p := t.peer(source)
	var length int
	if m.bare = tag != wrapped; m.bare {
		m.number, m.pattern, length = decodeBareTag(tag, p.expected)
	} else if length = p.unwrap(m); length == envelopeSize {
		t.pool.put(m)
		return
	}
	m.bytes = m.bytes[:length]
	if length <= smallMessage && t.uncopied < receives {
		t.uncopied++
	} else if length <= smallMessage {
		// It was charged as a small message, so only a few may tie up a large buffer.
		large := m
		m = t.pool.get(length)
		m.number, m.bare, m.pattern = large.number, large.bare, large.pattern
		copy(m.bytes, large.bytes)
		t.pool.put(large)
	}
	p.insert(m)
	if !p.listed {
		p.listed = true
		t.senders = append(t.senders, source)
	}
}

// unwrap reads m's envelope, and returns its length.
func (p *peer) unwrap(m *message) int {
	e, err := decodeEnvelope(m.bytes, len(p.transport.peers))
	if err != nil {
		p.transport.fail(err)
		return envelopeSize
	}
	if before(p.credited, e.credit) {
		p.credited = e.credit
	}
	m.number = e.number
	return int(e.length)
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

const (
	// pollCost is how many looks at shared memory take as long as one call into MPI.
	pollCost = 32
	// mostRetries bounds the polls for which a glance stays in C.
	mostRetries = 15
)

// Await implements [transport.Port].
func (p *peer) Await(polls int) bool {
	for !p.readable() {
		retries := min(max(polls/pollCost, 0), mostRetries)
		if !p.transport.glance(retries) {
			if polls -= retries * pollCost; polls < pollCost {
				return false
			}
		}
		if polls -= pollCost; polls < -receives*pollCost { // others' messages keep coming
			return p.readable()
		}
	}
	return true
}

// Expect implements [transport.Port].
func (p *peer) Expect(want *transport.Form, stream uint64, call uint32, polls int) (payload unsafe.Pointer, arrived bool) {
	if !p.Await(polls) {
		return nil, false
	}
	f := p.Peek()
	if f == nil || f.Stream != stream || f.Call != call || f.Shape != want.Shape || f.Count != want.Count ||
		(f.Kind^want.Kind)&^want.Ignored != 0 || len(f.Payload) != want.Size {
		return nil, true
	}
	return unsafe.Pointer(unsafe.SliceData(f.Payload)), true
}

// Peek implements [transport.Port]. It polls MPI if no frame is at hand.
func (p *peer) Peek() *transport.Frame {
	t, rank := p.transport, p.rank
	if p.decoded {
		return &p.frame
	}
	if !p.readable() && !p.Await(0) {
		return nil
	}
	if err := p.decode(p.inbox); err != nil {
		t.fail(fmt.Errorf("from rank %d: %w", rank, err))
		return nil
	}
	p.decoded = true
	return &p.frame
}

func (p *peer) decode(m *message) error {
	f := &p.frame
	if m.bare {
		header, size := p.heard.predict(m.pattern)
		if size > len(m.bytes) {
			return errors.New("a bare message that is shorter than its pattern")
		}
		f.Header, f.Payload, p.following = header, m.bytes[:size:size], len(m.bytes)
		return nil
	}
	if err := decodeFrame(f, m.bytes[envelopeSize+p.offset:]); err != nil {
		return err
	}
	p.heard.learn(&f.Header, len(f.Payload))
	p.following = p.offset + frameSize(len(f.Payload))
	return nil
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
	if len(m.bytes) <= smallMessage && cap(m.bytes) > smallMessage {
		t.uncopied--
	}
	t.pool.put(m)
	// Credit mostly rides on frames that go the other way.
	if p.released-p.reported >= window/2 {
		t.send(t.seal(rank, t.pool.get(envelopeSize)))
	}
}

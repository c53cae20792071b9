package roaming

import (
	"maps"
	"math"
	"unsafe"
)

// A rank sends all its letters for one element to the same first stop, which keeps them in
// order. It changes that route only when it knows that all of them have been delivered: by a
// hint about the latest, or by a flush.

// spareRoutes is how many routes a rank may cache beyond one for each of its elements.
const spareRoutes = 1 << 16

type route struct {
	rank   int
	ticket uint64 // of the latest letter
}

type errandKind uint8

const (
	sendLetter errandKind = iota
	sendBroadcast
	// sendClearance follows the letters of elements that have left for a rank, and
	// awaitClearance precedes those of elements that have come from one.
	sendClearance
	awaitClearance
	forgetRoutes
)

// errand is something that a rank sends, or waits for, in its turn.
type errand[K comparable, E Epoch] struct {
	kind      errandKind
	epoch     E
	byElement bool
	rank      int
	to        K
	letter    Letter
}

func (e *errand[K, E]) size() int { return int(unsafe.Sizeof(*e)) + len(e.letter.Payload) }

// Backlog returns the bytes that wait for their turn to be sent.
func (m *Machine[K, V, E]) Backlog() int { return m.backlog }

// Send sends a letter, whose payload it does not keep. byElement says that an element sends it.
func (m *Machine[K, V, E]) Send(epoch E, to K, method int, payload []byte, byElement bool) {
	if m.outbox.Len() == 0 {
		m.post(epoch, to, Letter{Method: method, Payload: payload}, byElement)
		return
	}
	m.enqueue(errand[K, E]{kind: sendLetter, epoch: epoch, byElement: byElement, to: to, letter: Letter{Method: method, Payload: append([]byte{}, payload...)}})
}

// Broadcast sends a letter to every element, and keeps its payload.
func (m *Machine[K, V, E]) Broadcast(epoch E, method int, payload []byte, byElement bool) {
	m.enqueue(errand[K, E]{kind: sendBroadcast, epoch: epoch, byElement: byElement, letter: Letter{Method: method, Payload: payload}})
}

// ForgetUnused drops the cached locations that have not been used since its last call.
func (m *Machine[K, V, E]) ForgetUnused(epoch E) {
	m.forget(epoch, m.lastForgotten)
	m.lastForgotten = m.tickets
}

// forget drops the routes whose latest tickets go up to the given one.
func (m *Machine[K, V, E]) forget(epoch E, ticket uint64) {
	if !m.forgetting {
		m.forgetting = true
		m.enqueue(errand[K, E]{kind: forgetRoutes, epoch: epoch, letter: Letter{Ticket: ticket}})
	}
}

func (m *Machine[K, V, E]) post(epoch E, to K, l Letter, byElement bool) {
	r, known := m.routes[to]
	if !known && m.untracked == 0 && m.byKey[to] != nil && !m.routesFull() {
		r.rank = m.rank
	} else if !known {
		r.rank = m.host.Home(to)
	}
	m.tickets++
	if r.ticket = m.tickets; known || !m.routesFull() {
		m.routes[to] = r
	} else {
		m.untracked = m.tickets
	}
	if r.rank != m.latestDirty {
		m.dirty[r.rank], m.latestDirty = struct{}{}, r.rank
	}
	m.sent++
	l.Origin, l.Ticket, m.elementSent = m.rank, m.tickets, m.elementSent || byElement
	m.host.Post(epoch, r.rank, to, l)
}

func (m *Machine[K, V, E]) routesFull() bool { return len(m.routes) >= spareRoutes+len(m.slots) }

func (m *Machine[K, V, E]) onHint(epoch E, key K, rank int, ticket uint64) {
	r, known := m.routes[key]
	if known && r.ticket == ticket {
		m.routes[key] = route{rank, ticket}
	} else if !known && m.routesFull() {
		m.forget(epoch, math.MaxUint64)
	}
}

func (m *Machine[K, V, E]) enqueue(e errand[K, E]) {
	e.epoch.Keep()
	m.backlog += e.size()
	m.outbox.Push(e)
	m.pump()
}

// pump runs errands until one has to wait.
func (m *Machine[K, V, E]) pump() {
	for m.flushes == 0 && m.outbox.Len() > 0 && m.run(m.outbox.Front()) {
		e := m.outbox.Pop()
		m.backlog -= e.size()
		e.epoch.Release()
	}
}

func (m *Machine[K, V, E]) run(e *errand[K, E]) (done bool) {
	switch {
	case e.kind == sendLetter:
		m.post(e.epoch, e.to, e.letter, e.byElement)
	case e.kind == awaitClearance:
		if m.clearances[e.rank] == 0 {
			return false
		}
		if m.clearances[e.rank]--; m.clearances[e.rank] == 0 {
			delete(m.clearances, e.rank)
		}
	case m.flush(e.epoch, e.kind == sendClearance && m.elementBroadcast):
		return false
	case e.kind == sendBroadcast:
		m.sent += uint64(m.ranks)
		e.letter.Origin = m.rank
		m.elementSent, m.elementBroadcast = m.elementSent || e.byElement, m.elementBroadcast || e.byElement
		m.host.Broadcast(e.epoch, e.letter)
	case e.kind == sendClearance:
		m.elementSent = false
		m.tell(e.epoch, e.rank, Message[K]{Kind: cleared})
	default:
		maps.DeleteFunc(m.routes, func(_ K, r route) bool { return r.ticket <= e.letter.Ticket })
		m.forgetting = false
	}
	return true
}

// flush asks the ranks that have been sent letters, or all, to say when those have been
// delivered. It reports whether there are any to wait for.
func (m *Machine[K, V, E]) flush(epoch E, all bool) bool {
	for rank := 0; all && rank < m.ranks; rank++ {
		m.dirty[rank], m.elementBroadcast = struct{}{}, false
	}
	for _, rank := range sortedKeys(m.dirty) {
		m.flushes++
		m.tell(epoch, rank, Message[K]{Kind: flush})
	}
	clear(m.dirty)
	m.latestDirty, m.untracked = -1, 0
	return m.flushes > 0
}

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
	number    uint64 // of a gate, or of the latest ticket to forget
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

// Gate is for elements that leave for a rank: what they send there must not pass what they have
// sent here. It returns the number that the rank must Await, or zero if there is no need.
func (m *Machine[K, V, E]) Gate(epoch E, rank int) uint64 {
	if !m.elementSent && m.outbox.Len() == 0 {
		return 0
	}
	m.gates++
	m.enqueue(errand[K, E]{kind: sendClearance, epoch: epoch, rank: rank, number: m.gates})
	return m.gates
}

// Await holds back all that is sent from now on, until a rank's gate has opened.
func (m *Machine[K, V, E]) Await(epoch E, rank int, number uint64) {
	m.enqueue(errand[K, E]{kind: awaitClearance, epoch: epoch, rank: rank, number: number})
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
		m.enqueue(errand[K, E]{kind: forgetRoutes, epoch: epoch, number: ticket})
	}
}

func (m *Machine[K, V, E]) post(epoch E, to K, l Letter, byElement bool) {
	r, known := m.routes[to]
	if !known {
		r.rank = m.firstStop(to)
	}
	m.tickets++
	if r.ticket = m.tickets; known || !m.routesFull() {
		m.routes[to] = r
	} else {
		m.untracked = m.tickets
	}
	m.markDirty(r.rank)
	m.sent++
	l.Origin, l.Ticket, m.elementSent = m.rank, m.tickets, m.elementSent || byElement
	m.host.Post(epoch, r.rank, to, l)
}

// firstStop chooses a new route. It must be the home if letters may be under way without one.
func (m *Machine[K, V, E]) firstStop(to K) int {
	if m.untracked == 0 && !m.routesFull() {
		if m.byKey[to] != nil && m.detours[to] == nil {
			return m.rank
		}
		if rank, ok := m.directory[to]; ok && m.detours[to] == nil {
			return int(rank)
		}
	}
	return m.host.Home(to)
}

func (m *Machine[K, V, E]) markDirty(rank int) {
	if rank != m.latestDirty {
		m.dirty[rank], m.latestDirty = struct{}{}, rank
	}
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
		return m.clearances[e.rank] >= e.number
	case m.flush(e.epoch, e.kind == sendClearance && m.elementBroadcast):
		return false
	case e.kind == sendBroadcast:
		m.sent += uint64(m.ranks)
		e.letter.Origin = m.rank
		m.elementSent, m.elementBroadcast = m.elementSent || e.byElement, m.elementBroadcast || e.byElement
		m.host.Broadcast(e.epoch, e.letter)
	case e.kind == sendClearance:
		m.elementSent = false
		m.tell(e.epoch, e.rank, Message[K]{Kind: cleared, Number: e.number})
	default:
		maps.DeleteFunc(m.routes, func(_ K, r route) bool { return r.ticket <= e.number })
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

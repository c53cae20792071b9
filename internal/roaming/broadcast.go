package roaming

import "slices"

// A rank delivers a broadcast to the elements that it has. One that moves must neither miss a
// broadcast nor get it twice, so each rank counts those of every origin. The rank that it moves to
// logs broadcasts from its invitation on, and takes it in only when it has had all that the
// element has. It then delivers the others from the log.

// Published is the origin of what Publish delivers.
const Published = -1

type logged[E Epoch] struct {
	kept[E]
	number uint64
}

// postponed is something to do once certain broadcasts have been delivered.
type postponed[E Epoch] struct {
	epoch E
	marks []Mark
	do    func()
}

// Hear delivers a broadcast to the rank's elements. It does not keep the payload.
func (m *Machine[K, V, E]) Hear(epoch E, l *Letter) {
	m.taken++
	m.spread(epoch, l)
}

// Publish is Hear for a letter that every rank comes by itself, in the same order.
func (m *Machine[K, V, E]) Publish(epoch E, method int, payload []byte) {
	m.spread(epoch, &Letter{Method: method, Payload: payload, Origin: Published})
}

func (m *Machine[K, V, E]) spread(epoch E, l *Letter) {
	m.seen[l.Origin]++
	if len(m.invitations) > 0 {
		own := *l
		own.Payload = slices.Clone(l.Payload)
		epoch.Keep()
		m.log = append(m.log, logged[E]{kept[E]{own, epoch}, m.seen[l.Origin]})
	}
	for i := range len(m.slots) { // handlers may add more, but none leaves
		m.host.Deliver(epoch, m.slots[i], l)
	}
	for m.resume() { // what it does may put off something that is due already
		continue
	}
}

// resume does what is due, in the order put off, and reports whether there was any.
func (m *Machine[K, V, E]) resume() (some bool) {
	waiting := m.waiting
	m.waiting = nil
	for _, p := range waiting {
		if m.has(p.marks) {
			p.do()
			p.epoch.Release()
			some = true
		} else {
			m.waiting = append(m.waiting, p)
		}
	}
	return some
}

func (m *Machine[K, V, E]) marks() []Mark {
	marks := make([]Mark, 0, len(m.seen))
	for _, origin := range sortedKeys(m.seen) {
		marks = append(marks, Mark{origin, m.seen[origin]})
	}
	return marks
}

func (m *Machine[K, V, E]) has(marks []Mark) bool {
	return !slices.ContainsFunc(marks, func(k Mark) bool { return m.seen[k.Origin] < k.Count })
}

func (m *Machine[K, V, E]) when(epoch E, marks []Mark, do func()) {
	if m.has(marks) {
		do()
	} else {
		m.postpone(epoch, marks, do)
	}
}

func (m *Machine[K, V, E]) postpone(epoch E, marks []Mark, do func()) {
	epoch.Keep()
	m.waiting = append(m.waiting, postponed[E]{epoch, marks, do})
}

// replay delivers the logged broadcasts that some elements have not had.
func (m *Machine[K, V, E]) replay(slots []*Slot[K, V], marks []Mark) {
	had := map[int]uint64{}
	for _, k := range marks {
		had[k.Origin] = k.Count
	}
	for i := range m.log {
		for j := 0; j < len(slots) && m.log[i].number > had[m.log[i].Origin]; j++ {
			m.host.Deliver(m.log[i].epoch, slots[j], &m.log[i].Letter)
		}
	}
}

// trimLog drops what no invitation needs.
func (m *Machine[K, V, E]) trimLog() {
	needed := m.logStart + uint64(len(m.log))
	for _, start := range m.invitations {
		needed = min(needed, start)
	}
	for ; m.logStart < needed; m.logStart++ {
		m.log[0].epoch.Release()
		m.log[0], m.log = logged[E]{}, m.log[1:]
	}
}

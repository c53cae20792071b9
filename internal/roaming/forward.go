package roaming

import (
	"maps"
	"slices"
)

// A letter's first stop delivers it if it can. Otherwise it forwards it, and has only one parcel
// for each element under way at a time. Parcels may therefore take any way, and an element needs
// no record of its senders.

// parcelLimit is the size from which a parcel takes no more letters.
const parcelLimit = 256 << 10

// detour holds the letters for one element that follow the parcel under way, which has the first few.
type detour[E Epoch] struct {
	letters  []kept[E]
	underWay int
	// parked says that this is the home of an element that does not exist. A flush does not wait
	// for its letters, since what follows may be what inserts it.
	parked bool
}

type kept[E Epoch] struct {
	Letter
	epoch E
}

func sortedKeys[V any](m map[int]V) []int { return slices.Sorted(maps.Keys(m)) }

// Receive takes a letter at its first stop. It does not keep the payload.
func (m *Machine[K, V, E]) Receive(epoch E, to K, l *Letter) {
	m.taken++
	if s := m.byKey[to]; s != nil && (len(m.detours) == 0 || m.detours[to] == nil) {
		m.deliver(epoch, s, l)
		return
	}
	d := m.detours[to]
	if d == nil {
		d = new(detour[E])
		m.detours[to] = d
	}
	own := *l
	own.Payload, own.After = slices.Clone(l.Payload), m.seen[l.Origin]
	epoch.Keep()
	d.letters = append(d.letters, kept[E]{own, epoch})
	m.host.Hold(epoch, own.size())
	if !d.parked {
		m.count(l.Origin, 1)
	}
	if d.underWay == 0 {
		m.dispatch(to, d)
	}
}

func (m *Machine[K, V, E]) dispatch(to K, d *detour[E]) {
	p, epoch := &Message[K]{Kind: parcel, Key: to, Rank: m.rank}, d.letters[0].epoch
	for size := 0; d.underWay < len(d.letters) && d.letters[d.underWay].epoch == epoch && size < parcelLimit; d.underWay++ {
		l := d.letters[d.underWay].Letter
		p.Letters, size = append(p.Letters, l), size+l.size()
		if l.Method == Remove { // what follows must find that
			size = parcelLimit
		}
	}
	m.forward(epoch, p)
}

// forward delivers a parcel, or takes it one step nearer.
func (m *Machine[K, V, E]) forward(epoch E, p *Message[K]) {
	again := func() { m.forward(epoch, p) }
	s, home := m.byKey[p.Key], m.host.Home(p.Key)
	if next, left := m.pointers[p.Key]; s != nil {
		m.unwrap(epoch, s, p, again)
	} else if marks, ok := m.arriving[p.Key]; ok {
		m.postpone(epoch, marks, again)
	} else if left {
		m.ship(epoch, next, p, nil)
	} else if home != m.rank {
		m.ship(epoch, home, p, nil)
	} else if next, ok := m.directory[p.Key]; ok && int(next) != m.rank {
		m.ship(epoch, int(next), p, nil)
	} else {
		m.park(epoch, p)
	}
}

func (m *Machine[K, V, E]) unwrap(epoch E, s *Slot[K, V], p *Message[K], again func()) {
	latest := map[int]uint64{}
	for _, l := range p.Letters {
		if l.After > m.seen[l.Origin] {
			m.postpone(epoch, []Mark{{l.Origin, l.After}}, again)
			return
		}
		latest[l.Origin] = l.Ticket
	}
	for _, origin := range sortedKeys(latest) { // ahead of what the handlers send there
		m.tell(epoch, origin, Message[K]{Kind: hint, Key: p.Key, Number: latest[origin]})
	}
	for i := range p.Letters {
		m.deliver(epoch, s, &p.Letters[i])
	}
	m.tell(epoch, p.Rank, Message[K]{Kind: delivered, Key: p.Key})
}

func (m *Machine[K, V, E]) deliver(epoch E, s *Slot[K, V], l *Letter) {
	if l.Method < 0 {
		m.wish(epoch, s, l.Method)
	} else {
		m.host.Deliver(epoch, s, l)
	}
}

func (m *Machine[K, V, E]) onDelivered(key K) {
	m.setParked(key, false)
	d := m.detours[key]
	done := d.letters[:d.underWay]
	if d.letters, d.underWay = d.letters[d.underWay:], 0; len(d.letters) == 0 {
		delete(m.detours, key)
	} else {
		m.dispatch(key, d)
	}
	for _, l := range done {
		m.count(l.Origin, -1)
		m.host.Hold(l.epoch, -l.size())
		l.epoch.Release()
	}
	clear(done)
}

func (l *Letter) size() int { return len(l.Payload) + 64 }

func (m *Machine[K, V, E]) count(origin, letters int) {
	if m.detoured[origin] += letters; m.detoured[origin] == 0 {
		delete(m.detoured, origin)
		m.answerFlush(origin)
	}
}

func (m *Machine[K, V, E]) setParked(key K, parked bool) {
	d, letters := m.detours[key], 1
	if d.parked == parked {
		return
	}
	if d.parked = parked; parked {
		letters = -1
	}
	for _, l := range d.letters {
		m.count(l.Origin, letters)
	}
}

func (m *Machine[K, V, E]) onFlush(epoch E, origin int) {
	epoch.Keep()
	if m.flushing[origin] = epoch; m.detoured[origin] == 0 {
		m.answerFlush(origin)
	}
}

func (m *Machine[K, V, E]) answerFlush(origin int) {
	if epoch, ok := m.flushing[origin]; ok {
		delete(m.flushing, origin)
		m.tell(epoch, origin, Message[K]{Kind: flushed})
		epoch.Release()
	}
}

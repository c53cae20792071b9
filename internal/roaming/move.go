package roaming

// cargoLimit is the size from which a message takes no more elements.
const cargoLimit = 60 << 10

// wish is the latest method, of those that this package knows, that an element has yet to follow.
type wish[E Epoch] struct {
	method int
	epoch  E
}

// quay is where elements board for a rank, under an epoch.
type quay[E Epoch] struct {
	rank  int
	epoch E
}

type departure[K comparable, E Epoch] struct {
	quay[E]
	keys []K
}

type invitation struct {
	from   int
	number uint64
}

// Migrate moves an element of this rank, as a letter to it would.
func (m *Machine[K, V, E]) Migrate(epoch E, s *Slot[K, V], rank int) {
	m.wish(epoch, s, MigrateTo-rank)
}

func (m *Machine[K, V, E]) wish(epoch E, s *Slot[K, V], method int) {
	earlier, wished := m.wishes[s.Key]
	if wished && earlier.method == Remove || method == Remove && epoch.Failed() {
		return
	}
	epoch.Keep()
	if m.wishes[s.Key] = (wish[E]{method, epoch}); !s.unsettled {
		m.follow(s)
	}
	if wished {
		earlier.epoch.Release()
	}
}

func (m *Machine[K, V, E]) settle(s *Slot[K, V]) {
	s.unsettled = false
	if _, wished := m.wishes[s.Key]; wished {
		m.follow(s)
	}
}

func (m *Machine[K, V, E]) follow(s *Slot[K, V]) {
	w := m.wishes[s.Key]
	if to := (quay[E]{MigrateTo - w.method, w.epoch}); w.method != Remove && to.rank != m.rank {
		m.board(to, s.Key)
		return
	}
	if delete(m.wishes, s.Key); w.method == Remove && !w.epoch.Failed() {
		m.displace(s)
		m.tell(w.epoch, m.host.Home(s.Key), Message[K]{Kind: removed, Keys: []K{s.Key}})
		m.host.Dropped(w.epoch, s, false)
	}
	w.epoch.Release()
}

func (m *Machine[K, V, E]) board(to quay[E], key K) {
	d := m.boarding[to]
	if d == nil {
		m.moves++
		d = &departure[K, E]{quay: to}
		m.boarding[to], m.departures[m.moves] = d, d
		to.epoch.Keep()
		m.tell(to.epoch, to.rank, Message[K]{Kind: invite, Number: m.moves})
	}
	d.keys = append(d.keys, key)
}

// depart sends the elements that still wish to go, to a rank that is ready for them.
func (m *Machine[K, V, E]) depart(number uint64) {
	d := m.departures[number]
	delete(m.departures, number)
	delete(m.boarding, d.quay)
	marks := m.marks()
	var keys []K
	var cargo []byte
	send := func(last bool) {
		message := &Message[K]{Kind: move, Number: number, Keys: keys, Seen: marks, Last: last}
		loaded := cargo
		if keys, cargo = nil, nil; message.Keys != nil {
			message.Gates = append(m.host.Gates(d.epoch, d.rank), Gate{Number: m.Gate(d.epoch, d.rank)})
		}
		m.ship(d.epoch, d.rank, message, loaded)
	}
	for _, key := range d.keys {
		s := m.byKey[key]
		if w, ok := m.wishes[key]; !ok || w != (wish[E]{MigrateTo - d.rank, d.epoch}) || s.unsettled {
			continue
		}
		if len(cargo) >= cargoLimit {
			send(false)
		}
		delete(m.wishes, key)
		if more, ok := m.host.Pack(d.epoch, s, cargo); ok {
			m.displace(s)
			m.pointers[key], keys, cargo = d.rank, append(keys, key), more
		}
		d.epoch.Release()
	}
	send(true)
	d.epoch.Release()
}

func (m *Machine[K, V, E]) onMove(epoch E, message *Message[K], cargo []byte) {
	for _, g := range message.Gates {
		if g.Machine != 0 {
			m.host.Await(epoch, message.From, g)
		} else if g.Number != 0 {
			m.Await(epoch, message.From, g.Number)
		}
	}
	values := make([]V, len(message.Keys))
	for i, key := range message.Keys {
		if duplicate := m.byKey[key]; duplicate != nil { // which its home is about to refuse
			m.supplanted[key] = true
			m.dropDuplicate(epoch, duplicate)
		}
		cargo, m.arriving[key] = m.host.Unpack(cargo, &values[i]), message.Seen
	}
	m.when(epoch, message.Seen, func() {
		m.admit(epoch, message, values)
		if message.Last {
			delete(m.invitations, invitation{message.From, message.Number})
			m.trimLog()
		}
	})
}

func (m *Machine[K, V, E]) admit(epoch E, message *Message[K], values []V) {
	slots, byHome := make([]*Slot[K, V], len(values)), map[int][]K{}
	for i, key := range message.Keys {
		delete(m.arriving, key)
		slots[i] = m.Place(key, values[i])
		slots[i].unsettled = true
		home := m.host.Home(key)
		byHome[home] = append(byHome[home], key)
	}
	for _, home := range sortedKeys(byHome) {
		m.tell(epoch, home, Message[K]{Kind: moved, Rank: message.From, Keys: byHome[home]})
	}
	for _, s := range slots {
		m.host.Arrived(epoch, s)
	}
	m.replay(slots, message.Seen)
}

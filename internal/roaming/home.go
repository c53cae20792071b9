package roaming

import "slices"

// An element's home is told of each change of its place, and the element makes no other change
// until that is confirmed. So the news cannot cross, and needs no versions. The rank that it has
// left points the way until then.

// parking is a parcel at the home of an element that does not exist, or not yet.
type parking[K comparable, E Epoch] struct {
	epoch  E
	parcel *Message[K]
	leave  func()
}

// Register records, at its home, that an element is on a rank. If it is known already, it
// returns where.
func (m *Machine[K, V, E]) Register(key K, rank int) (other int, duplicate bool) {
	if other, ok := m.directory[key]; ok {
		return int(other), true
	}
	m.directory[key] = int32(rank)
	return rank, false
}

// Insert adds an element on this rank, unless it is here already.
func (m *Machine[K, V, E]) Insert(epoch E, key K, v V) bool {
	if _, arriving := m.arriving[key]; arriving || m.byKey[key] != nil {
		return false
	}
	m.Place(key, v).unsettled = true
	m.markDirty(m.host.Home(key)) // which may have letters parked
	m.tell(epoch, m.host.Home(key), Message[K]{Kind: inserted, Keys: []K{key}})
	return true
}

func (m *Machine[K, V, E]) park(epoch E, p *Message[K]) {
	k := &parking[K, E]{epoch: epoch, parcel: p}
	m.parked[p.Key] = append(m.parked[p.Key], k)
	if p.Rank == m.rank {
		m.setParked(p.Key, true)
	}
	k.leave = m.host.Park(epoch, p.Key, func() {
		if m.unpark(k) {
			m.tell(epoch, p.Rank, Message[K]{Kind: delivered, Key: p.Key})
			k.leave()
		}
	})
}

func (m *Machine[K, V, E]) unpark(k *parking[K, E]) bool {
	key := k.parcel.Key
	i := slices.Index(m.parked[key], k)
	if i < 0 {
		return false
	}
	if m.parked[key] = slices.Delete(m.parked[key], i, i+1); len(m.parked[key]) == 0 {
		delete(m.parked, key)
	}
	return true
}

func (m *Machine[K, V, E]) onNews(epoch E, news *Message[K]) {
	for _, key := range news.Keys {
		switch news.Kind {
		case inserted:
			m.onInserted(epoch, key, news.From)
		case moved:
			m.directory[key] = int32(news.From)
		case removed:
			delete(m.directory, key)
		case settled:
			m.settle(m.byKey[key])
		case refused:
			m.refuse(epoch, key)
		default:
			delete(m.pointers, key)
		}
	}
	if news.Kind == moved {
		m.tell(epoch, news.Rank, Message[K]{Kind: forget, Keys: news.Keys})
		m.tell(epoch, news.From, Message[K]{Kind: settled, Keys: news.Keys})
	}
}

func (m *Machine[K, V, E]) onInserted(epoch E, key K, rank int) {
	if _, duplicate := m.Register(key, rank); duplicate {
		m.tell(epoch, rank, Message[K]{Kind: refused, Keys: []K{key}})
		return
	}
	m.tell(epoch, rank, Message[K]{Kind: settled, Keys: []K{key}})
	for _, k := range m.parked[key] {
		if k.parcel.Rank == m.rank {
			m.setParked(key, false)
		}
		m.ship(k.epoch, rank, k.parcel, nil)
		k.leave()
	}
	delete(m.parked, key)
}

// refuse drops an element that exists elsewhere. If the true one has come meanwhile, it has
// taken its place already.
func (m *Machine[K, V, E]) refuse(epoch E, key K) {
	if m.supplanted[key] {
		delete(m.supplanted, key)
	} else {
		m.dropDuplicate(epoch, m.byKey[key])
	}
}

func (m *Machine[K, V, E]) dropDuplicate(epoch E, s *Slot[K, V]) {
	if w, ok := m.wishes[s.Key]; ok {
		delete(m.wishes, s.Key)
		defer w.epoch.Release()
	}
	m.displace(s)
	m.host.Dropped(epoch, s, true)
}

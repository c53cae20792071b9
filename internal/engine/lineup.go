package engine

// Any stands for any source, or any tag, in a receive.
const Any = -1

// address is a sender's world rank and a tag. In a receive, either may be Any.
type address struct{ rank, tag int }

func (a address) accepts(b address) bool {
	return (a.rank == Any || a.rank == b.rank) && (a.tag == Any || a.tag == b.tag)
}

// view is a way to group addresses: its bits say which of their parts to ignore.
type view int

const (
	exact view = iota
	anyRank
	anyTag
	anyAddress
)

func (v view) of(a address) address {
	if v&anyRank != 0 {
		a.rank = Any
	}
	if v&anyTag != 0 {
		a.tag = Any
	}
	return a
}

// view returns the one in which all addresses that a accepts look like a.
func (a address) view() (v view) {
	if a.rank == Any {
		v |= anyRank
	}
	if a.tag == Any {
		v |= anyTag
	}
	return v
}

// lineup holds letters, or receives, oldest first. The match is nearly always
// among the first few; a view is indexed only once a search has gone past them.
type lineup[T any] struct {
	all     chain[T]
	indexes [anyAddress]map[address]chain[T]
	indexed bool // some index may exist
	added   uint64
}

// glance is how many items a search looks at before it uses an index.
const glance = 8

// place is an item's part of a lineup.
type place[T any] struct {
	item    *T // nil while it is in none
	address address
	order   uint64
	links   [anyAddress + 1]struct{ older, newer *place[T] }
}

// chain is the items that look alike in one view.
type chain[T any] struct{ first, last *place[T] }

func (c chain[T]) with(p *place[T], v view) chain[T] {
	if p.links[v].older, p.links[v].newer = c.last, nil; c.last == nil {
		return chain[T]{p, p}
	}
	c.last.links[v].newer = p
	return chain[T]{c.first, p}
}

func (c chain[T]) without(p *place[T], v view) chain[T] {
	older, newer := p.links[v].older, p.links[v].newer
	if p.links[v].older, p.links[v].newer = nil, nil; older != nil {
		older.links[v].newer = newer
	} else {
		c.first = newer
	}
	if newer != nil {
		newer.links[v].older = older
	} else {
		c.last = older
	}
	return c
}

// oldest returns the first item, or nil.
func (q *lineup[T]) oldest() *T { return q.all.first.held() }

func (p *place[T]) held() *T {
	if p == nil {
		return nil
	}
	return p.item
}

func (q *lineup[T]) add(item *T, p *place[T], a address) {
	q.added++
	p.item, p.address, p.order = item, a, q.added
	q.all = q.all.with(p, anyAddress)
	for v := exact; q.indexed && v < anyAddress; v++ {
		if index := q.indexes[v]; index != nil {
			index[v.of(a)] = index[v.of(a)].with(p, v)
		}
	}
}

func (q *lineup[T]) remove(p *place[T]) {
	if p.item, q.all = nil, q.all.without(p, anyAddress); q.indexed {
		q.unindex(p)
	}
}

func (q *lineup[T]) unindex(p *place[T]) {
	if q.all.first == nil {
		q.indexes, q.indexed = [anyAddress]map[address]chain[T]{}, false
	}
	for v, index := range q.indexes {
		if index == nil {
			continue
		}
		key := view(v).of(p.address)
		if rest := index[key].without(p, view(v)); rest.first != nil {
			index[key] = rest
		} else {
			delete(index, key)
		}
	}
}

// lookUp returns the oldest item whose address, in a view, is key.
func (q *lineup[T]) lookUp(v view, key address) *place[T] {
	if q.indexes[v] == nil {
		index := map[address]chain[T]{}
		for p := q.all.first; p != nil; p = p.links[anyAddress].newer {
			index[v.of(p.address)] = index[v.of(p.address)].with(p, v)
		}
		q.indexes[v], q.indexed = index, true
	}
	return q.indexes[v][key].first
}

// acceptedBy returns the oldest item whose address wanted accepts, or nil.
func (q *lineup[T]) acceptedBy(wanted address) *T {
	p := q.all.first
	for left := glance; p != nil && !wanted.accepts(p.address); p = p.links[anyAddress].newer {
		if left--; left == 0 {
			return q.lookUp(wanted.view(), wanted).held()
		}
	}
	return p.held()
}

// accepting returns the oldest item whose address accepts a, or nil.
func (q *lineup[T]) accepting(a address) *T {
	p := q.all.first
	for left := glance; p != nil && !p.address.accepts(a); p = p.links[anyAddress].newer {
		if left--; left == 0 {
			return q.oldestOfPatterns(a).held()
		}
	}
	return p.held()
}

func (q *lineup[T]) oldestOfPatterns(a address) (oldest *place[T]) {
	for v := range anyAddress + 1 {
		if p := q.lookUp(exact, v.of(a)); p != nil && (oldest == nil || p.order < oldest.order) {
			oldest = p
		}
	}
	return oldest
}

// Package match pairs point-to-point messages with receives, oldest first, in
// constant time however many of either are waiting. It does no I/O.
package match

import (
	"iter"
	"math"
)

// Any stands for any source, or any tag, in a receive. It lies far from the ranks and
// tags, so that a slip in arithmetic on those, such as rank-1 on rank 0, never gives it.
const Any = math.MinInt32

// Address is a sender's world rank and a tag. In a receive, either may be Any.
type Address struct{ Rank, Tag int }

func (a Address) accepts(b Address) bool {
	return (a.Rank == Any || a.Rank == b.Rank) && (a.Tag == Any || a.Tag == b.Tag)
}

// view is a way to group addresses: its bits say which of their parts to ignore.
type view int

const (
	exact view = iota
	anyRank
	anyTag
	anyAddress
)

func (v view) of(a Address) Address {
	if v&anyRank != 0 {
		a.Rank = Any
	}
	if v&anyTag != 0 {
		a.Tag = Any
	}
	return a
}

// view returns the one in which all addresses that a accepts look like a.
func (a Address) view() (v view) {
	if a.Rank == Any {
		v |= anyRank
	}
	if a.Tag == Any {
		v |= anyTag
	}
	return v
}

// Queue holds messages, or receives, oldest first. The match is nearly always
// among the first few; a view is indexed only once a search has gone past them.
type Queue[T any] struct {
	all     chain[T]
	indexes [anyAddress]map[Address]chain[T]
	indexed bool // some index may exist
	added   uint64
}

// glance is how many items a search looks at before it uses an index.
const glance = 8

// Entry is an item's part of a Queue.
type Entry[T any] struct {
	item    *T // nil while it is in none
	address Address
	order   uint64
	links   [anyAddress + 1]struct{ older, newer *Entry[T] }
}

// chain is the items that look alike in one view.
type chain[T any] struct{ first, last *Entry[T] }

func (c chain[T]) with(p *Entry[T], v view) chain[T] {
	p.links[v].older, p.links[v].newer = c.last, nil
	if c.last == nil {
		return chain[T]{p, p}
	}
	c.last.links[v].newer = p
	return chain[T]{c.first, p}
}

func (c chain[T]) without(p *Entry[T], v view) chain[T] {
	older, newer := p.links[v].older, p.links[v].newer
	p.links[v].older, p.links[v].newer = nil, nil
	if older != nil {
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

// Oldest returns the first item, or nil.
func (q *Queue[T]) Oldest() *T { return q.all.first.held() }

func (p *Entry[T]) held() *T {
	if p == nil {
		return nil
	}
	return p.item
}

// Add makes an item the newest.
func (q *Queue[T]) Add(item *T, p *Entry[T], a Address) {
	p.item, p.address, p.order = item, a, q.Ticket()
	q.all = q.all.with(p, anyAddress)
	for v := exact; q.indexed && v < anyAddress; v++ {
		if index := q.indexes[v]; index != nil {
			index[v.of(a)] = index[v.of(a)].with(p, v)
		}
	}
}

// Queued reports whether the entry is in a queue.
func (p *Entry[T]) Queued() bool { return p.item != nil }

// Order returns the place in line that the latest Add gave an item.
func (p *Entry[T]) Order() uint64 { return p.order }

// Ticket returns a place in line for an item that is matched as it comes.
func (q *Queue[T]) Ticket() uint64 {
	q.added++
	return q.added
}

// Restore puts an item back at its place in line.
func (q *Queue[T]) Restore(item *T, p *Entry[T], a Address, order uint64) {
	newer := q.all.first
	for newer != nil && newer.order < order {
		newer = newer.links[anyAddress].newer
	}
	p.item, p.address, p.order = item, a, order
	q.indexes, q.indexed = [anyAddress]map[Address]chain[T]{}, false
	if newer == nil {
		q.all = q.all.with(p, anyAddress)
		return
	}
	older := newer.links[anyAddress].older
	p.links[anyAddress].older, p.links[anyAddress].newer, newer.links[anyAddress].older = older, newer, p
	if older == nil {
		q.all.first = p
	} else {
		older.links[anyAddress].newer = p
	}
}

// All yields the items and their addresses, oldest first.
func (q *Queue[T]) All() iter.Seq2[*T, Address] {
	return func(yield func(*T, Address) bool) {
		p := q.all.first
		for p != nil && yield(p.item, p.address) {
			p = p.links[anyAddress].newer
		}
	}
}

// Remove takes an item out.
func (q *Queue[T]) Remove(p *Entry[T]) {
	p.item, q.all = nil, q.all.without(p, anyAddress)
	if q.indexed {
		q.unindex(p)
	}
}

func (q *Queue[T]) unindex(p *Entry[T]) {
	if q.all.first == nil {
		q.indexes, q.indexed = [anyAddress]map[Address]chain[T]{}, false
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

// lookUp returns the oldest item whose Address, in a view, is key.
func (q *Queue[T]) lookUp(v view, key Address) *Entry[T] {
	if q.indexes[v] == nil {
		index := map[Address]chain[T]{}
		for p := q.all.first; p != nil; p = p.links[anyAddress].newer {
			index[v.of(p.address)] = index[v.of(p.address)].with(p, v)
		}
		q.indexes[v], q.indexed = index, true
	}
	return q.indexes[v][key].first
}

// AcceptedBy returns the oldest item whose address wanted accepts, or nil.
func (q *Queue[T]) AcceptedBy(wanted Address) *T {
	p := q.all.first
	for left := glance; p != nil && !wanted.accepts(p.address); p = p.links[anyAddress].newer {
		left--
		if left == 0 {
			return q.lookUp(wanted.view(), wanted).held()
		}
	}
	return p.held()
}

// Accepting returns the oldest item whose address accepts a, or nil.
func (q *Queue[T]) Accepting(a Address) *T {
	p := q.all.first
	for left := glance; p != nil && !p.address.accepts(a); p = p.links[anyAddress].newer {
		left--
		if left == 0 {
			return q.oldestOfPatterns(a).held()
		}
	}
	return p.held()
}

func (q *Queue[T]) oldestOfPatterns(a Address) (oldest *Entry[T]) {
	for v := range anyAddress + 1 {
		if p := q.lookUp(exact, v.of(a)); p != nil && (oldest == nil || p.order < oldest.order) {
			oldest = p
		}
	}
	return oldest
}

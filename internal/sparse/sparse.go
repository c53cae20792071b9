// Package sparse maps ranks to records at nearly the speed of an array, and at a
// cost of one bit for each rank that has none.
package sparse

import "iter"

const pageSize = 64

// Table holds a record, or nil, for each of a fixed number of ranks.
type Table[T any] struct{ pages []*[pageSize]*T }

// Make returns an empty table for the given number of ranks.
func Make[T any](ranks int) Table[T] {
	return Table[T]{make([]*[pageSize]*T, (ranks+pageSize-1)/pageSize)}
}

// Get returns a rank's record, or nil.
func (t Table[T]) Get(rank int) *T {
	if page := t.pages[uint(rank)/pageSize]; page != nil {
		return page[uint(rank)%pageSize]
	}
	return nil
}

// Set gives a rank its record.
func (t Table[T]) Set(rank int, record *T) {
	page := &t.pages[rank/pageSize]
	if *page == nil {
		*page = new([pageSize]*T)
	}
	(*page)[rank%pageSize] = record
}

// All yields the records in order of rank.
func (t Table[T]) All() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for first, page := range t.pages {
			for i := 0; page != nil && i < pageSize; i++ {
				if page[i] != nil && !yield(first*pageSize+i, page[i]) {
					return
				}
			}
		}
	}
}

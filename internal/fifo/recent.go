package fifo

import "slices"

// Remembered is how many items a Recent holds.
const Remembered = 512

// Recent holds the latest items added. The zero value is empty.
type Recent[T any] struct {
	items []T
	next  int
}

// Len returns the number of items.
func (r *Recent[T]) Len() int { return len(r.items) }

// Add returns the item that had to make room, if any.
func (r *Recent[T]) Add(item T) (evicted T, ok bool) {
	if len(r.items) < Remembered {
		r.items = append(r.items, item)
		return evicted, false
	}
	evicted, r.items[r.next] = r.items[r.next], item
	r.next = (r.next + 1) % Remembered
	return evicted, true
}

// Back returns the item added that many before the latest.
func (r *Recent[T]) Back(age int) T {
	return r.items[(r.next+len(r.items)-1-age)%len(r.items)]
}

// Holds reports whether an item is among the latest.
func Holds[T comparable](r *Recent[T], item T) bool { return slices.Contains(r.items, item) }

package engine

// retiredLimit is how many things of a kind, such as closed communicators or failed
// epochs, a rank remembers for the sake of messages that still come for them.
const retiredLimit = 512

// retired holds the latest things added.
type retired[T any] struct {
	items []T
	next  int
}

// add returns the item that had to make room, if any.
func (r *retired[T]) add(item T) (evicted T, ok bool) {
	if len(r.items) < retiredLimit {
		r.items = append(r.items, item)
		return evicted, false
	}
	evicted, r.items[r.next] = r.items[r.next], item
	r.next = (r.next + 1) % retiredLimit
	return evicted, true
}

// back returns the item added that many before the latest.
func (r *retired[T]) back(age int) T {
	return r.items[(r.next+len(r.items)-1-age)%len(r.items)]
}

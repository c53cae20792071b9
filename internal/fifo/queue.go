// Package fifo holds first-in, first-out containers that reuse their arrays.
package fifo

import "slices"

// Queue is an unbounded queue. The zero value is empty.
type Queue[T any] struct {
	items []T
	head  int
}

// keptItems is the longest array that an emptied queue keeps, so that a burst has
// no lasting cost.
const keptItems = 4096

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.items) - q.head }

// All returns the items, oldest first, until the queue next changes.
func (q *Queue[T]) All() []T { return q.items[q.head:] }

// Front returns the oldest item of a queue that is not empty.
func (q *Queue[T]) Front() *T { return &q.items[q.head] }

// Back returns the newest item of a queue that is not empty.
func (q *Queue[T]) Back() *T { return &q.items[len(q.items)-1] }

// Push adds an item.
func (q *Queue[T]) Push(item T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		n := copy(q.items, q.All())
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, item)
}

// Pop removes the oldest item of a queue that is not empty.
func (q *Queue[T]) Pop() (item T) {
	item, q.items[q.head] = q.items[q.head], item
	q.head++
	if q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
		if cap(q.items) > keptItems {
			q.items = nil
		}
	}
	return item
}

// Remove drops the ith oldest item.
func (q *Queue[T]) Remove(i int) {
	if i == 0 {
		q.Pop()
	} else {
		q.items = slices.Delete(q.items, q.head+i, q.head+i+1)
	}
}

package engine

import "slices"

// queue is a FIFO that reuses its array.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) len() int { return len(q.items) - q.head }

// all returns the items, oldest first, until the queue next changes.
func (q *queue[T]) all() []T { return q.items[q.head:] }

func (q *queue[T]) front() *T { return &q.items[q.head] }

func (q *queue[T]) back() *T { return &q.items[len(q.items)-1] }

func (q *queue[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		n := copy(q.items, q.all())
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, item)
}

func (q *queue[T]) pop() (item T) {
	item, q.items[q.head] = q.items[q.head], item
	if q.head++; q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
	}
	return item
}

// remove drops the ith oldest item.
func (q *queue[T]) remove(i int) {
	if i == 0 {
		q.pop()
	} else {
		q.items = slices.Delete(q.items, q.head+i, q.head+i+1)
	}
}

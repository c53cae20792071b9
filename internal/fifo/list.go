package fifo

// List is a queue that its items can leave at any place. They carry their own links, so
// it never allocates. The zero value is empty.
type List[T any] struct{ oldest, newest *Link[T] }

// Link is an item's part of a List.
type Link[T any] struct {
	item         *T
	older, newer *Link[T]
}

func (k *Link[T]) held() *T {
	if k == nil {
		return nil
	}
	return k.item
}

// Newer returns the next item, or nil.
func (k *Link[T]) Newer() *T { return k.newer.held() }

// Oldest returns the first item, or nil.
func (l *List[T]) Oldest() *T { return l.oldest.held() }

// Newest returns the last item, or nil.
func (l *List[T]) Newest() *T { return l.newest.held() }

// Push makes an item, whose link is k, the newest.
func (l *List[T]) Push(item *T, k *Link[T]) {
	k.item, k.older = item, l.newest
	if l.newest == nil {
		l.oldest = k
	} else {
		l.newest.newer = k
	}
	l.newest = k
}

// Remove takes out the item whose link is k.
func (l *List[T]) Remove(k *Link[T]) {
	if k.older == nil {
		l.oldest = k.newer
	} else {
		k.older.newer = k.newer
	}
	if k.newer == nil {
		l.newest = k.older
	} else {
		k.newer.older = k.older
	}
	*k = Link[T]{}
}

package collection

import "iter"

// awaited is the reductions that an element has contributed to, and whose results it has yet to
// get. Most elements have one stream's at most, and so need no map.
type awaited struct {
	First turns
	More  map[stream]turns
}

// turns are those of a stream from Number up to, but without, End.
type turns struct {
	turn
	End uint64
}

func (t turns) empty() bool { return t.Number == t.End }

func (a *awaited) empty() bool { return a.First.empty() && len(a.More) == 0 }

// of returns a stream's, which may be empty.
func (a *awaited) of(s stream) turns {
	if a.First.stream == s && !a.First.empty() {
		return a.First
	}
	return a.More[s]
}

func (a *awaited) set(t turns) {
	switch _, inMore := a.More[t.stream]; {
	case !inMore && (a.First.empty() || a.First.stream == t.stream):
		a.First = t
	case t.empty():
		delete(a.More, t.stream)
	default:
		put(&a.More, t.stream, t)
	}
}

func (a *awaited) all() iter.Seq[turns] {
	return func(yield func(turns) bool) {
		more := yield(a.First)
		for _, t := range a.More {
			more = more && yield(t)
		}
	}
}

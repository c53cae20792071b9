package datahandler

import (
	"cmp"
	"slices"
	"unsafe"
)

// address is only ever compared. Memory that is reached through a Handler is on
// the heap, where it does not move.
func address[T any](s []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }

// stretch is consecutive elements that are neighbours in memory.
type stretch struct {
	from, to uintptr
	first    int // the number of the element at from
}

func stretchOf[T any](s []T) stretch {
	return stretch{from: address(s), to: address(s) + uintptr(len(s)*sizeOf[T]())}
}

// footprint is where a handler's elements lie, leaving out any without an address.
type footprint struct {
	size, n            int // of an element, and of the handler
	inOrder, byAddress []stretch
}

func footprintOf[T any](h Handler[T]) footprint {
	if c, ok := h.(*Concat[T]); ok {
		return c.footprint()
	}
	return trace(h)
}

// trace returns the footprint of the handlers' elements, one after the other.
func trace[T any](handlers ...Handler[T]) footprint {
	f := footprint{size: sizeOf[T]()}
	for _, h := range handlers {
		next := func(i int) []T { return runOf(h, i) }
		if v, ok := h.(*View[T]); ok {
			next = v.adjacent
		}
		n := h.Len()
		for i := 0; i < n && f.size > 0; {
			run := next(i)
			if len(run) == 0 && i == 0 {
				break // probably no element has an address, and asking each is slow
			}
			f.add(address(run), len(run), f.n+i)
			i += max(len(run), 1)
		}
		f.n += n
	}
	f.byAddress = slices.Clone(f.inOrder)
	slices.SortFunc(f.byAddress, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
	return f
}

// add joins a run to the stretch before it if it can, so that a footprint does not
// depend on how its handler is cut into runs.
func (f *footprint) add(from uintptr, n, first int) {
	to := from + uintptr(n*f.size)
	switch last := len(f.inOrder) - 1; {
	case n == 0:
	case last >= 0 && f.inOrder[last].to == from && f.number(f.inOrder[last], from) == first:
		f.inOrder[last].to = to
	default:
		f.inOrder = append(f.inOrder, stretch{from, to, first})
	}
}

// number returns that of the element of s at an address.
func (f footprint) number(s stretch, at uintptr) int { return s.first + int(at-s.from)/f.size }

// repeat finds two elements that share memory.
func (f footprint) repeat() (i, j int, found bool) {
	for k := 1; k < len(f.byAddress); k++ {
		if before, s := f.byAddress[k-1], f.byAddress[k]; s.from < before.to {
			return f.number(before, s.from), s.first, true
		}
	}
	return 0, 0, false
}

// meets reports whether f shares memory with any of the stretches, which are
// sorted by address.
func (f footprint) meets(stretches ...stretch) bool {
	for a, b := f.byAddress, stretches; len(a) > 0 && len(b) > 0; {
		switch {
		case a[0].to <= b[0].from:
			a = a[1:]
		case b[0].to <= a[0].from:
			b = b[1:]
		default:
			return true
		}
	}
	return false
}

// find reports whether g's elements, of which some have an address, are f's from offset on.
func (f footprint) find(g footprint) (offset int, found bool) {
	head := g.inOrder[0]
	k := slices.IndexFunc(f.inOrder, func(s stretch) bool { return s.from <= head.from && head.from < s.to })
	if k < 0 || k+len(g.inOrder) > len(f.inOrder) {
		return 0, false
	}
	offset = f.number(f.inOrder[k], head.from) - head.first
	if offset < 0 || offset+g.n > f.n {
		return 0, false
	}
	for i, inner := range g.inOrder {
		outer := f.inOrder[k+i]
		if inner.to > outer.to || inner.from < outer.from ||
			int(inner.from-outer.from) != (offset+inner.first-outer.first)*f.size {
			return 0, false
		}
	}
	return offset, true
}

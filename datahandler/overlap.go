package datahandler

import (
	"reflect"
	"slices"
)

// Overlap reports whether a and b share memory. If they do, block reports whether
// b is exactly a's elements from offset on, as in a collective that works in place.
//
// It sees the memory of slices, views, concatenations and other [Runs]. Handlers
// that show none overlap only if they are equal by ==. It does not allocate for
// contiguous handlers, for a view and memory outside its array, nor for columns,
// parts of a column or neighbouring blocks of one matrix.
func Overlap[T any](a, b Handler[T]) (offset int, block, overlap bool) {
	na, nb, size := a.Len(), b.Len(), sizeOf[T]()
	if na == 0 || nb == 0 || size == 0 {
		return 0, false, false
	}
	va, _ := a.(*View[T])
	vb, _ := b.(*View[T])
	if va != nil && vb != nil && apart(va.data, vb.data) {
		return 0, false, false
	}
	ra, rb := runOf(a, 0), runOf(b, 0)
	if len(ra) == na && len(rb) == nb {
		return within(int(address(rb)-address(ra)), na*size, nb*size, size)
	}
	if isComparable(a) && a == b {
		return 0, true, true
	}
	if hidden(a, ra) || hidden(b, rb) {
		return 0, false, false
	}
	if va != nil && vb != nil {
		if shift, ok := va.numberOfBase(vb); ok {
			if offset, block, overlap = within(shift+vb.start-va.start, na, nb, 1); overlap || shift == 0 && slices.Equal(va.loops, vb.loops) {
				return offset, block, overlap
			}
		}
		if interleaved(va, vb) {
			return 0, false, false
		}
	}
	ha, hb := hull(va, ra, na), hull(vb, rb, nb)
	if apart(ha, hb) ||
		ha != nil && hb == nil && !footprintOf(b).meets(stretchOf(ha)) ||
		hb != nil && ha == nil && !footprintOf(a).meets(stretchOf(hb)) {
		return 0, false, false
	}
	fa, fb := footprintOf(a), footprintOf(b)
	if !fa.meets(fb.byAddress...) {
		return 0, false, false
	}
	offset, block = fa.find(fb)
	return offset, block, true
}

// hidden reports whether h, whose first run is given, shows no memory.
func hidden[T any](h Handler[T], run []T) bool {
	switch h.(type) {
	case *View[T], *Concat[T]:
		return false
	}
	return run == nil
}

func isComparable(h any) bool {
	// The type's answer is the cheaper, but only the value knows what its interfaces hold.
	t := reflect.TypeOf(h)
	return t.Kind() == reflect.Pointer || (t.Comparable() && reflect.ValueOf(h).Comparable())
}

// within relates an interval of length nb, which starts at gap, to one of length
// na that starts at 0. An element is size long.
func within(gap, na, nb, size int) (offset int, block, overlap bool) {
	if gap >= 0 && gap <= na-nb && gap%size == 0 {
		return gap / size, true, true
	}
	return 0, false, -nb < gap && gap < na
}

// hull returns a slice that holds all n elements of a handler, or nil. The handler
// is v unless that is nil, and starts with run.
func hull[T any](v *View[T], run []T, n int) []T {
	switch {
	case len(run) == n:
		return run
	case v != nil:
		return v.data
	}
	return nil
}

func apart[T any](a, b []T) bool {
	size := sizeOf[T]()
	_, _, overlap := within(int(address(b)-address(a)), len(a)*size, len(b)*size, size)
	return a != nil && b != nil && !overlap
}

// numberOfBase returns the number that v's loops give the first element of w's, if
// both step alike and differ only in their range on the slowest axis.
func (v *View[T]) numberOfBase(w *View[T]) (number int, ok bool) {
	slowest, inner := len(v.loops)-1, 1
	if v.loops[slowest].n == 1 && w.loops[len(w.loops)-1].n == 1 {
		slowest = 0
	}
	if len(w.loops) != len(v.loops) || !slices.Equal(v.loops[:slowest], w.loops[:slowest]) || v.loops[slowest].stride != w.loops[slowest].stride {
		return 0, false
	}
	for _, l := range v.loops[:slowest] {
		inner *= l.n
	}
	gap, step := int(address(w.data)-address(v.data)), v.loops[slowest].stride*sizeOf[T]()
	return gap / step * inner, gap%step == 0
}

// interleaved reports whether a and b keep to different parts of some period, as
// two columns of a matrix do within each row. If so they are disjoint.
func interleaved[T any](a, b *View[T]) bool {
	for _, l := range a.loops {
		period := uintptr(l.stride * sizeOf[T]())
		gap := (address(b.data)%period + period - address(a.data)%period) % period
		if a.width(l.stride) <= gap && gap+b.width(l.stride) <= period {
			return true
		}
	}
	return false
}

// width returns the bytes that the view spans, leaving out steps by whole periods.
func (v *View[T]) width(period int) uintptr {
	span := 1
	for _, l := range v.loops {
		if l.stride%period != 0 {
			span += (l.n - 1) * l.stride
		}
	}
	return uintptr(span * sizeOf[T]())
}

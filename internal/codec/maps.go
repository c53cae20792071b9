package codec

import (
	"reflect"
	"unsafe"
)

// batch is how many entries of a map are handled together, so that their cache misses overlap.
const batch = 64

// entries is a batch of a map's keys, and of their values: two slices.
type entries [2]reflect.Value

func (n *node) newEntries(count int) (e entries) {
	for j := range e {
		e[j] = reflect.MakeSlice(n.runs[j], count, count)
	}
	return e
}

// each visits the first count keys and values of the map n in turn.
func (e entries) each(n *node, count int, visit func(*node, unsafe.Pointer) error) error {
	first := [2]unsafe.Pointer{e[0].UnsafePointer(), e[1].UnsafePointer()}
	for i := range count {
		for j, part := range n.parts {
			if err := visit(part, unsafe.Add(first[j], i*part.size)); err != nil {
				return err
			}
		}
	}
	return nil
}

// access moves entries out of an addressable map, and into one.
type access interface {
	// drain copies all entries to e, and calls use whenever that is full, and for the rest.
	drain(m reflect.Value, e entries, use func(count int) error) error
	// insert adds the first count entries of e. It may refuse keys that no map could have had.
	insert(m reflect.Value, e entries, count int) (ok bool)
}

func accessOf(t reflect.Type) access {
	key := t.Key()
	switch integer := key.Kind() >= reflect.Int && key.Kind() <= reflect.Uintptr; {
	case t.Elem().Kind() != reflect.Slice:
	case integer && key.Size() == 8:
		return ofSlices[uint64]{}
	case integer && key.Size() == 4:
		return ofSlices[uint32]{}
	case key.Kind() == reflect.String:
		return ofSlices[string]{}
	}
	return reflective{mayBox: flatten(key, nil) == nil}
}

// reflective serves any map. mayBox says that a key may hold an interface.
type reflective struct{ mayBox bool }

func (reflective) drain(m reflect.Value, e entries, use func(count int) error) error {
	count := 0
	for iter := m.MapRange(); iter.Next(); {
		e[0].Index(count).SetIterKey(iter)
		e[1].Index(count).SetIterValue(iter)
		if count++; count == batch {
			if err := use(count); err != nil {
				return err
			}
			count = 0
		}
	}
	return use(count)
}

func (r reflective) insert(m reflect.Value, e entries, count int) (ok bool) {
	for i := range count {
		key := e[0].Index(i)
		if r.mayBox && !key.Comparable() {
			return false
		}
		m.SetMapIndex(key, e[1].Index(i))
	}
	return true
}

// ofSlices treats a map of slices as a map[K][]byte, which has the same hash function and
// layout, and for which the compiler has made code.
type ofSlices[K comparable] struct{}

func (ofSlices[K]) view(m reflect.Value, e entries) (alike map[K][]byte, keys []K, values [][]byte) {
	return *(*map[K][]byte)(m.Addr().UnsafePointer()),
		unsafe.Slice((*K)(e[0].UnsafePointer()), e[0].Len()), unsafe.Slice((*[]byte)(e[1].UnsafePointer()), e[1].Len())
}

func (s ofSlices[K]) drain(m reflect.Value, e entries, use func(count int) error) error {
	alike, keys, values := s.view(m, e)
	count := 0
	for keys[count], values[count] = range alike {
		if count++; count == len(keys) {
			if err := use(count); err != nil {
				return err
			}
			count = 0
		}
	}
	return use(count)
}

func (s ofSlices[K]) insert(m reflect.Value, e entries, count int) (ok bool) {
	alike, keys, values := s.view(m, e)
	for _, key := range keys[:count] { // the cache misses of lookups overlap; those of insertions do not
		if _, twice := alike[key]; twice {
			return false
		}
	}
	for i, key := range keys[:count] {
		alike[key] = values[i]
	}
	return true
}

// fetch reads the first byte of each string and slice in count values. A
// map's lie all over memory, and a loop this short waits for many at once.
//
//go:noinline
func (l *layout) fetch(first unsafe.Pointer, count int) (sum byte) {
	for _, c := range l.pieces {
		if c.kind != stringPiece && (c.kind != slicePiece || c.elem.size == 0) {
			continue
		}
		for i := range count {
			if s := *(*string)(unsafe.Add(first, i*l.size+c.offset)); s != "" { // a slice begins as a string does
				sum += s[0]
			}
		}
	}
	return sum
}

package codec

import (
	"reflect"
	"unsafe"
)

// nilable reports whether a value's first word is a pointer that is nil if the value is.
func (n *node) nilable() bool {
	return n.kind == reflect.Pointer || n.kind == reflect.Slice || n.kind == reflect.Map || n.kind == reflect.Interface
}

// count returns the number of parts of the pointer, slice, array or struct at p.
func (n *node) count(p unsafe.Pointer) int {
	switch n.kind {
	case reflect.Slice:
		return (*sliceHeader)(p).len
	case reflect.Array:
		return n.typ.Len()
	}
	return len(n.parts)
}

// part returns part i of the pointer, slice, array or struct at p.
func (n *node) part(p unsafe.Pointer, i int) (*node, unsafe.Pointer) {
	if n.kind == reflect.Struct {
		return n.parts[i], unsafe.Add(p, n.offsets[i])
	}
	if n.nilable() {
		p = *(*unsafe.Pointer)(p)
	}
	return n.parts[0], unsafe.Add(p, i*n.parts[0].size)
}

// entries is a batch of a map's keys, and of their values.
type entries struct {
	runs  [2]reflect.Value   // the two slices
	slots [][2]reflect.Value // their elements
}

func (n *node) newEntries(count int) entries {
	e := entries{slots: make([][2]reflect.Value, count)}
	for j := range e.runs {
		e.runs[j] = reflect.MakeSlice(n.runs[j], count, count)
		for i := range e.slots {
			e.slots[i][j] = e.runs[j].Index(i)
		}
	}
	return e
}

// each visits the first count keys and values of the map n in turn.
func (e *entries) each(n *node, count int, visit func(*node, unsafe.Pointer) error) error {
	first := [2]unsafe.Pointer{e.runs[0].UnsafePointer(), e.runs[1].UnsafePointer()}
	for i := range count {
		for j, part := range n.parts {
			if err := visit(part, unsafe.Add(first[j], i*part.size)); err != nil {
				return err
			}
		}
	}
	return nil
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

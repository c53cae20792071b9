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

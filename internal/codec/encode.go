package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
)

// A value that is not flat becomes a tree of CBOR arrays, byte strings and nulls.
// Handing CBOR the value itself would lose data: it skips tagged and colliding
// fields, and knows neither complex numbers, Refs, nor a pointer to nil.
//
//	flat part, string, marshaler   byte string
//	nil pointer, slice or map      null
//	pointer                        array of its one element
//	slice, array, struct           array of the elements or fields
//	map                            array of keys and values in turn

var (
	errCyclic  = errors.New("the value is cyclic")
	errTooDeep = fmt.Errorf("the value nests deeper than %d levels", MaxDepth)
)

// shallow is the depth to which a value is followed without looking for cycles.
const shallow = 32

type treeWriter struct {
	depth int
	path  map[visit]bool // the values that enclose the current one
}

type visit struct {
	n       *node
	address unsafe.Pointer
	len     int
}

func appendTree(buf []byte, n *node, p unsafe.Pointer) ([]byte, error) {
	tree, err := new(treeWriter).item(n, p)
	if err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(buf)
	err = cbor.MarshalToBuffer(tree, out)
	return out.Bytes(), err
}

// item returns the tree of the value at p.
func (w *treeWriter) item(n *node, p unsafe.Pointer) (any, error) {
	switch {
	case n.flat != nil:
		return n.flat.append([]byte{}, p), nil
	case n.marshaler:
		data, err := reflect.NewAt(n.typ, p).Interface().(marshaler).MarshalBinary()
		if err != nil {
			return nil, fmt.Errorf("%v.MarshalBinary: %w", n.typ, err)
		}
		return cbor.ByteString(data), nil
	case n.typ.Kind() == reflect.String:
		return cbor.ByteString(*(*string)(p)), nil
	case n.nilable() && *(*unsafe.Pointer)(p) == nil:
		return nil, nil
	}
	return w.nested(n, p)
}

// nilable reports whether a value's first word is a pointer that is nil if the value is.
func (n *node) nilable() bool {
	kind := n.typ.Kind()
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map
}

func (w *treeWriter) nested(n *node, p unsafe.Pointer) ([]any, error) {
	w.depth++
	defer func() { w.depth-- }()
	if w.depth > MaxDepth {
		return nil, errTooDeep
	}
	if w.depth > shallow && n.nilable() {
		here := visit{n, *(*unsafe.Pointer)(p), n.count(p)}
		if w.path[here] {
			return nil, errCyclic
		}
		if w.path == nil {
			w.path = map[visit]bool{}
		}
		w.path[here] = true
		defer delete(w.path, here)
	}
	if n.typ.Kind() == reflect.Map {
		return w.entries(n, reflect.NewAt(n.typ, p).Elem())
	}
	items := make([]any, n.count(p))
	for i := range items {
		var err error
		if items[i], err = w.item(n.part(p, i)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (w *treeWriter) entries(n *node, m reflect.Value) ([]any, error) {
	items := make([]any, 0, 2*m.Len())
	entry := n.newEntry()
	for iter := m.MapRange(); iter.Next(); {
		entry[0].Elem().SetIterKey(iter)
		entry[1].Elem().SetIterValue(iter)
		for i, part := range n.parts {
			item, err := w.item(part, entry[i].UnsafePointer())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	return items, nil
}

// newEntry returns pointers to a key and a value for the map n.
func (n *node) newEntry() [2]reflect.Value {
	return [2]reflect.Value{reflect.New(n.typ.Key()), reflect.New(n.typ.Elem())}
}

// count returns the number of parts of the pointer, slice, array or struct at p.
func (n *node) count(p unsafe.Pointer) int {
	switch n.typ.Kind() {
	case reflect.Slice:
		return (*sliceHeader)(p).len
	case reflect.Array:
		return n.typ.Len()
	}
	return len(n.parts)
}

// part returns part i of the pointer, slice, array or struct at p.
func (n *node) part(p unsafe.Pointer, i int) (*node, unsafe.Pointer) {
	if n.typ.Kind() == reflect.Struct {
		return n.parts[i], unsafe.Add(p, n.offsets[i])
	}
	if n.nilable() {
		p = *(*unsafe.Pointer)(p)
	}
	return n.parts[0], unsafe.Add(p, uintptr(i)*n.parts[0].typ.Size())
}

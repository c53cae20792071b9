package codec

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
)

var decoder = sync.OnceValues(cbor.DecOptions{
	MaxNestedLevels:  MaxDepth,
	MaxArrayElements: math.MaxInt32,
	IndefLength:      cbor.IndefLengthForbidden,
	TagsMd:           cbor.TagsForbidden,
}.DecMode)

// treeReader fills a value from the tree that treeWriter made of it.
type treeReader struct {
	spare int // bytes of input that no allocation has claimed yet
	bind  Binder
}

func decodeTree(data []byte, n *node, p unsafe.Pointer, bind Binder) error {
	mode, err := decoder()
	if err != nil {
		return err
	}
	var tree any
	if err := mode.Unmarshal(data, &tree); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	reflect.NewAt(n.typ, p).Elem().SetZero()
	r := treeReader{len(data), bind}
	return r.value(tree, n, p)
}

// value fills the zero value at p.
func (r *treeReader) value(item any, n *node, p unsafe.Pointer) error {
	leaf := n.parts == nil
	switch item := item.(type) {
	case []byte:
		if leaf {
			return r.leaf(item, n, p)
		}
	case []any:
		if !leaf {
			return r.nested(item, n, p)
		}
	case nil:
		if !leaf && n.nilable() {
			return nil
		}
	}
	return errMalformed
}

func (r *treeReader) leaf(data []byte, n *node, p unsafe.Pointer) error {
	switch {
	case n.flat != nil:
		return n.flat.decodeAll(data, p, r.bind)
	case n.marshaler:
		if err := reflect.NewAt(n.typ, p).Interface().(marshaler).UnmarshalBinary(data); err != nil {
			return fmt.Errorf("%v.UnmarshalBinary: %w", n.typ, err)
		}
	default:
		*(*string)(p) = string(data)
	}
	return nil
}

// claim reports whether the input is long enough to hold count more of each of
// n's parts. Without it, a few bytes could ask for many large elements.
func (r *treeReader) claim(n *node, count int) bool {
	for _, part := range n.parts {
		least := part.least()
		if count > r.spare/least {
			return false
		}
		r.spare -= count * least
	}
	return true
}

func (r *treeReader) nested(items []any, n *node, p unsafe.Pointer) error {
	v := reflect.NewAt(n.typ, p).Elem()
	if n.nilable() && !r.claim(n, len(items)/len(n.parts)) {
		return errMalformed
	}
	switch n.typ.Kind() {
	case reflect.Map:
		return r.entries(items, n, v)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(n.typ, len(items), len(items)))
	case reflect.Pointer:
		if len(items) == 1 {
			v.Set(reflect.New(n.typ.Elem()))
		}
	}
	if len(items) != n.count(p) {
		return errMalformed
	}
	for i, item := range items {
		part, address := n.part(p, i)
		if err := r.value(item, part, address); err != nil {
			return err
		}
	}
	return nil
}

func (r *treeReader) entries(items []any, n *node, m reflect.Value) error {
	if len(items)%2 != 0 {
		return errMalformed
	}
	m.Set(reflect.MakeMapWithSize(n.typ, len(items)/2))
	if len(items) == 0 {
		return nil
	}
	entry := n.newEntry()
	for pair := range slices.Chunk(items, 2) {
		for i, part := range n.parts {
			entry[i].Elem().SetZero()
			if err := r.value(pair[i], part, entry[i].UnsafePointer()); err != nil {
				return err
			}
		}
		m.SetMapIndex(entry[0].Elem(), entry[1].Elem())
	}
	return nil
}

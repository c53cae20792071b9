package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// reader decodes a value that is not flat.
type reader struct {
	flatReader
	depth int
	types []*concrete // those named so far
}

// value fills the zero value at p, whose least bytes have been set aside.
func (r *reader) value(n *node, p unsafe.Pointer) error {
	if n.flat != nil {
		return wellFormed(r.flatReader.value(n.flat, p))
	}
	if n.marshaler {
		data, ok := r.bytes()
		if !ok {
			return errMalformed
		}
		// Some methods keep their argument, though they should not.
		if err := reflect.NewAt(n.typ, p).Interface().(marshaler).UnmarshalBinary(slices.Clone(data)); err != nil {
			return fmt.Errorf("%v.UnmarshalBinary: %w", n.typ, err)
		}
		return nil
	}
	if n.nilable() {
		if present := r.take(1)[0]; present != 1 {
			return wellFormed(present == 0)
		}
	}
	if n.typ == errorType {
		text, ok := r.name()
		*(*error)(p) = errors.New(string(text))
		return wellFormed(ok)
	}
	if r.depth++; r.depth > MaxDepth {
		return errMalformed
	}
	err := r.nested(n, p)
	r.depth--
	return err
}

func wellFormed(is bool) error {
	if !is {
		return errMalformed
	}
	return nil
}

// name reads a string for which nothing has been set aside.
func (r *reader) name() (text []byte, ok bool) {
	if !r.claim(1, wordSize) {
		return nil, false
	}
	return r.bytes()
}

// length reads how many elements follow, and sets their least bytes aside.
func (r *reader) length(least int) (n int, ok bool) {
	if !r.claim(1, wordSize) {
		return 0, false
	}
	word := r.word()
	return int(word), r.claim(word, least)
}

func (r *reader) nested(n *node, p unsafe.Pointer) error {
	switch n.kind {
	case reflect.Interface:
		return r.boxed(reflect.NewAt(n.typ, p).Elem())
	case reflect.Map:
		return r.entries(n, reflect.NewAt(n.typ, p).Elem())
	case reflect.Slice:
		count, ok := r.length(n.parts[0].least)
		if !ok {
			return errMalformed
		}
		*(*sliceHeader)(p) = sliceHeader{reflect.MakeSlice(n.typ, count, count).UnsafePointer(), count, count}
	case reflect.Pointer:
		if !r.claim(1, n.parts[0].least) {
			return errMalformed
		}
		*(*unsafe.Pointer)(p) = reflect.New(n.parts[0].typ).UnsafePointer()
	}
	for i := range n.count(p) {
		if err := r.value(n.part(p, i)); err != nil {
			return err
		}
	}
	return nil
}

// concrete reads which type an interface holds.
func (r *reader) concrete() (*concrete, error) {
	number, ok := r.length(0)
	if !ok || number > len(r.types) {
		return nil, errMalformed
	}
	if number == len(r.types) {
		name, ok := r.name()
		if !ok || !r.claim(1, wordSize) {
			return nil, errMalformed
		}
		c, err := concreteNamed(name, r.word())
		if err != nil {
			return nil, err
		}
		r.types = append(r.types, c)
	}
	return r.types[number], nil
}

func (r *reader) boxed(box reflect.Value) error {
	c, err := r.concrete()
	if err != nil {
		return err
	}
	if !c.root.typ.Implements(box.Type()) {
		return fmt.Errorf("%s does not implement %v here", c.name, box.Type())
	}
	if !r.claim(1, c.root.least) {
		return errMalformed
	}
	v := reflect.New(c.root.typ)
	err = r.value(c.root, v.UnsafePointer())
	box.Set(v.Elem())
	return err
}

func (r *reader) entries(n *node, m reflect.Value) error {
	key := n.parts[0]
	left, ok := r.length(key.least + n.parts[1].least)
	if !ok || key.size == 0 && left > 1 {
		return errMalformed
	}
	m.Set(reflect.MakeMapWithSize(n.typ, left))
	if left == 0 {
		return nil
	}
	b := n.newEntries(min(left, batch))
	for ; left > 0; left -= batch {
		count := min(left, batch)
		if err := b.each(n, count, r.value); err != nil {
			return err
		}
		if !n.access.insert(m, b, count) {
			return errMalformed
		}
		b[0].Clear()
		b[1].Clear()
	}
	return nil
}

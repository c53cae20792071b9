package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"

	"github.com/tutti/tutti/internal/kernel"
)

// node says how one type travels: flat, by its own marshaler, or else by its kind.
type node struct {
	typ       reflect.Type
	kind      reflect.Kind
	size      int // in memory
	least     int // see leastBytes
	flat      *layout
	marshaler bool
	// parts are a struct's fields, a map's key and value, or any other's element.
	parts   []*node
	offsets []uintptr       // of the fields
	runs    [2]reflect.Type // slices of a map's keys, and of its values
	access  access
}

type marshaler interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// marshals reports whether t's MarshalBinary can be trusted with all of t. One
// that is promoted from an embedded field would drop the fields beside it.
func marshals(t reflect.Type) bool {
	if !reflect.PointerTo(t).Implements(reflect.TypeFor[marshaler]()) {
		return false
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.Anonymous && (implementsEither(field.Type) || implementsEither(reflect.PointerTo(field.Type))) {
				return false
			}
		}
	}
	return true
}

func implementsEither(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) ||
		t.Implements(reflect.TypeFor[encoding.BinaryUnmarshaler]())
}

// planner holds the nodes made so far, to which recursive types lead back.
type planner map[reflect.Type]*node

func plan(t reflect.Type) (*node, error) {
	p := planner{}
	root, err := p.node(t, t.String())
	if err != nil {
		return nil, err
	}
	for _, n := range p {
		n.least = n.leastBytes()
	}
	return root, nil
}

// node plans type t. The path from the message to it is for errors.
func (p planner) node(t reflect.Type, path string) (*node, error) {
	if n := p[t]; n != nil {
		return n, nil
	}
	n := &node{typ: t, kind: t.Kind(), size: int(t.Size()), flat: flatten(t, nil)}
	p[t] = n
	if n.flat != nil {
		return n, nil
	}
	if n.marshaler = marshals(t); n.marshaler {
		return n, nil
	}
	switch t.Kind() {
	case reflect.Interface:
		return n, nil
	case reflect.Pointer:
		return n, p.addPart(n, t.Elem(), path)
	case reflect.Slice, reflect.Array:
		return n, p.addPart(n, t.Elem(), path+"[]")
	case reflect.Map:
		n.runs = [2]reflect.Type{reflect.SliceOf(t.Key()), reflect.SliceOf(t.Elem())}
		n.access = accessOf(t)
		if err := p.addPart(n, t.Key(), path+"[key]"); err != nil {
			return nil, err
		}
		return n, p.addPart(n, t.Elem(), path+"[]")
	case reflect.Struct:
		return n, p.addFields(n, path)
	}
	return nil, fmt.Errorf("%s has type %v, which has no meaning in another process", path, t)
}

func (p planner) addPart(n *node, t reflect.Type, path string) error {
	part, err := p.node(t, path)
	n.parts = append(n.parts, part)
	return err
}

func isPrivate(field reflect.StructField) bool {
	embedded := field.Anonymous && field.Type.Kind() == reflect.Struct
	return !field.IsExported() && !embedded && field.Name != "_"
}

// addFields refuses unexported fields: beside strings, maps and pointers, they are
// private state that only the type itself knows how to copy.
func (p planner) addFields(n *node, path string) error {
	for field := range n.typ.Fields() {
		path := path + "." + field.Name
		if isPrivate(field) {
			return fmt.Errorf("%s is unexported: export it, or give %v its own MarshalBinary and UnmarshalBinary"+
				" and embed no type that has them", path, n.typ)
		}
		n.offsets = append(n.offsets, field.Offset)
		if err := p.addPart(n, field.Type, path); err != nil {
			return err
		}
	}
	return nil
}

// flatten returns nil unless t is flat. A type that is among those it lies within
// is not: its values could be cyclic.
func flatten(t reflect.Type, within []reflect.Type) *layout {
	l := &layout{size: int(t.Size())}
	if !l.add(t, 0, within) {
		return nil
	}
	texts := 0
	for _, c := range l.pieces {
		if c.elem != nil {
			return l
		} else if c.kind == stringPiece {
			texts++
		}
	}
	l.shares = texts > 1
	return l
}

// add appends the pieces of a t that lies at offset, and reports whether t is flat.
func (l *layout) add(t reflect.Type, offset int, within []reflect.Type) bool {
	switch {
	case !kernel.HasPointers(t) || t.Size() == 0:
		l.addBytes(offset, int(t.Size()))
		return true
	case t == reflect.TypeFor[Ref]():
		l.addPiece(piece{kind: refPiece, offset: offset}, wordSize)
		return true
	case marshals(t) || slices.Contains(within, t):
		return false
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.String:
		l.addPiece(piece{kind: stringPiece, offset: offset}, wordSize)
		return true
	case reflect.Struct:
		return l.addFields(t, offset, within)
	case reflect.Slice:
		elem := flatten(t.Elem(), within)
		l.addPiece(piece{kind: slicePiece, offset: offset, elem: elem, typ: t}, wordSize)
		return elem != nil
	case reflect.Array:
		if elem := flatten(t.Elem(), within); elem != nil {
			l.addPiece(piece{kind: arrayPiece, offset: offset, count: t.Len(), elem: elem}, t.Len()*elem.least)
			return true
		}
	}
	return false
}

// addFields leaves a struct with strings and unexported fields for the planner to refuse.
func (l *layout) addFields(t reflect.Type, offset int, within []reflect.Type) bool {
	first, private := len(l.pieces), false
	for field := range t.Fields() {
		if !l.add(field.Type, offset+int(field.Offset), within) {
			return false
		}
		private = private || isPrivate(field)
	}
	return !private || !slices.ContainsFunc(l.pieces[first:], piece.hasText)
}

func (c piece) hasText() bool {
	return c.kind == stringPiece || c.elem != nil && slices.ContainsFunc(c.elem.pieces, piece.hasText)
}

func (l *layout) addPiece(p piece, least int) {
	l.pieces = append(l.pieces, p)
	l.least += least
}

// addBytes joins neighbouring pointer-free fields, and the padding between them.
func (l *layout) addBytes(offset, size int) {
	last := len(l.pieces) - 1
	if last < 0 || l.pieces[last].kind != bytesPiece {
		l.addPiece(piece{kind: bytesPiece, offset: offset, count: size}, size)
		return
	}
	p := &l.pieces[last]
	more := offset + size - (p.offset + p.count)
	p.count += more
	l.least += more
}

// leastBytes returns the length of a value's encoding, leaving out whatever its
// pointers, strings, slices, maps and interfaces lead to.
func (n *node) leastBytes() (total int) {
	switch {
	case n.flat != nil:
		return n.flat.least
	case n.marshaler:
		return wordSize
	case n.nilable():
		return 1
	case n.kind == reflect.Array:
		return n.typ.Len() * n.parts[0].leastBytes()
	}
	for _, part := range n.parts {
		total += part.leastBytes()
	}
	return total
}

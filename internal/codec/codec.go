// Package codec encodes Go values, for messages and for files. An encoding holds no
// address, and does not depend on the process or on the order of calls to [Register].
// It does depend on the type, which the reader must know (see [Describe]), and on the
// architecture's byte order and layout of memory.
//
// A word has 8 bytes. A flat type is one of these, none of which has its own marshaler
// unless it is free of pointers:
//
//	pointer-free value   its memory, with the padding in it and between such fields
//	Ref                  the ID, in a word
//	string               a word with the length, and the bytes
//	slice of flat        a word that is 0 for nil or else the length plus 1, and the elements
//	array, struct        the elements or fields in turn
//
// In other types, a pointer, slice, map or interface begins with a byte: 0 for nil, or
// else 1 and what follows here.
//
//	BinaryMarshaler      its output, as a string
//	array, struct        the elements or fields in turn
//	pointer              what it points to
//	slice                a word with the length, and the elements
//	map                  a word with the length, and keys and values in turn, in any order
//	error                its text, as a string
//	other interface      a word that numbers the concrete type, and the value
//
// An encoding numbers its concrete types from 0 as they appear. The first use of a number is
// followed by the type's name, as a string, and a word with the hash of its description.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// Version identifies the encoding. Whatever stores encodings stores it too.
const Version = 1

// MaxDepth is the deepest that a value may nest. Each pointer, slice, array, map,
// interface and struct on the way to a part counts one; flat parts count nothing.
const MaxDepth = 10_000

var errMalformed = errors.New("malformed message")

// Codec encodes the values of one type. Its methods take a pointer to such a
// value, and are safe for concurrent use.
type Codec struct {
	root *node
	// rawSize is the size of a type without pointers, and otherwise -1.
	rawSize int
	// text says that the value is one string, for which a layout is not worth walking.
	text bool
}

var cache sync.Map // reflect.Type to *Codec

// For returns the codec of type t, or an error that names the part of t which
// would not survive the trip.
func For(t reflect.Type) (*Codec, error) {
	c, ok := cache.Load(t)
	if !ok {
		root, err := plan(t)
		if err != nil {
			return nil, fmt.Errorf("message type %v cannot be sent: %w", t, err)
		}
		made := &Codec{root: root, rawSize: -1, text: root.flat != nil && root.size == int(unsafe.Sizeof("")) && root.flat.pieces[0].kind == stringPiece}
		if l := root.flat; l != nil && l.raw() {
			made.rawSize = l.size
		}
		c, _ = cache.LoadOrStore(t, made)
	}
	return c.(*Codec), nil
}

// Raw reports whether the type is free of pointers. A value's encoding is then
// simply its size bytes of memory.
func (c *Codec) Raw() (size int, ok bool) { return max(c.rawSize, 0), c.rawSize >= 0 }

// Size returns the length of the value's encoding, if the type is flat.
func (c *Codec) Size(p unsafe.Pointer) (n int, ok bool) {
	if c.root.flat == nil {
		return 0, false
	}
	return c.root.flat.measure(p), true
}

// EncodeTo writes a value of a flat type to dst, which holds [Codec.Size] bytes.
func (c *Codec) EncodeTo(dst []byte, p unsafe.Pointer) { c.root.flat.encode(dst, p) }

// Append appends the value's encoding to buf. It fails on a value that is cyclic
// or deeper than [MaxDepth], that holds an unregistered type in an interface, or whose
// MarshalBinary fails. The value may lie on the caller's stack.
func (c *Codec) Append(buf []byte, p unsafe.Pointer) ([]byte, error) {
	if c.text {
		s := *(*string)(p)
		return append(binary.NativeEndian.AppendUint64(buf, uint64(len(s))), s...), nil
	}
	if c.rawSize >= 0 {
		return append(buf, memory(p, c.rawSize)...), nil
	}
	if c.root.flat != nil {
		return c.root.flat.append(buf, p), nil
	}
	w := writer{buf: buf}
	if err := w.value(c.root, copyToHeap(c.root.typ, p)); err != nil {
		return buf, fmt.Errorf("encoding %v: %w", c.root.typ, err)
	}
	return w.buf, nil
}

// escape is never written. It shows the compiler a way to the heap.
var escape struct {
	open bool
	to   unsafe.Pointer
}

// copyToHeap returns a shallow copy of the t at p. To the compiler, what the value refers
// to escapes, as it must, but p does not, which reflection alone would make it.
func copyToHeap(t reflect.Type, p unsafe.Pointer) unsafe.Pointer {
	if escape.open {
		escape.to = *(*unsafe.Pointer)(p)
	}
	own := reflect.New(t)
	address := uintptr(p) // no call, and so no move of the stack, comes before the next line
	hidden := *(*unsafe.Pointer)(unsafe.Pointer(&address))
	own.Elem().Set(reflect.NewAt(t, hidden).Elem())
	return own.UnsafePointer()
}

// Decode overwrites the value with the one that data encodes. The result shares
// no memory with data or with the old value. What it allocates is in proportion
// to len(data), whatever lengths data claims. A nil bind leaves Targets nil.
func (c *Codec) Decode(data []byte, p unsafe.Pointer, bind Binder) error {
	rest, err := c.DecodeFirst(data, p, bind)
	if len(rest) > 0 {
		return c.undecodable(errMalformed)
	}
	return err
}

// DecodeFirst is [Codec.Decode] for data that only begins with an encoding. It returns
// what follows that.
func (c *Codec) DecodeFirst(data []byte, p unsafe.Pointer, bind Binder) (rest []byte, err error) {
	if c.text && len(data) >= wordSize {
		if n, text := binary.NativeEndian.Uint64(data), data[wordSize:]; n <= uint64(len(text)) {
			*(*string)(p) = string(text[:n])
			return text[n:], nil
		}
	}
	if uint(c.rawSize) <= uint(len(data)) {
		return data[copy(memory(p, c.rawSize), data):], nil
	}
	r := flatReader{data: data, spare: len(data) - c.root.least, bind: bind}
	if r.spare >= 0 && c.root.flat == nil {
		reflect.NewAt(c.root.typ, p).Elem().SetZero()
		whole := reader{flatReader: r}
		if err := whole.value(c.root, p); err != nil {
			return nil, c.undecodable(err)
		}
		return whole.data, nil
	}
	if r.spare < 0 || !r.value(c.root.flat, p) {
		return nil, c.undecodable(errMalformed)
	}
	return r.data, nil
}

func (c *Codec) undecodable(cause error) error {
	return fmt.Errorf("decoding %v: %w", c.root.typ, cause)
}

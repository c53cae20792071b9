// Package codec encodes the messages of object groups, which pass between copies
// of one program on one architecture. Nothing it writes is meant to be stored.
//
// A flat type, made of pointer-free values, [Ref]s, and slices, arrays and structs
// of those, travels as its bytes. Any other travels as CBOR, in which its flat
// parts, its strings and the output of its BinaryMarshalers are byte strings.
package codec

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// MaxDepth is the deepest that a value may nest. Each pointer, slice, array, map
// and struct on the way to a part counts one; flat parts count nothing.
const MaxDepth = 10_000

// Ref is a reference to something that each process has its own copy of. Only
// the ID travels; the receiver's [Binder] supplies the Target.
type Ref struct {
	ID     uint64
	Target unsafe.Pointer
}

// Binder resolves the ID of every Ref that is decoded.
type Binder interface {
	Bind(id uint64) unsafe.Pointer
}

var errMalformed = errors.New("malformed message")

// Codec encodes the values of one type. Its methods take a pointer to such a
// value, and are safe for concurrent use.
type Codec struct {
	root *node
	// rawSize is the size of a type without pointers, and otherwise -1.
	rawSize int
}

var cache sync.Map // reflect.Type to *Codec

// For returns the codec of type t, or an error that names the part of t which
// would not survive the trip.
func For(t reflect.Type) (*Codec, error) {
	c, ok := cache.Load(t)
	if !ok {
		root, err := planner{}.node(t, t.String())
		if err != nil {
			return nil, fmt.Errorf("message type %v cannot be sent: %w", t, err)
		}
		made := &Codec{root, -1}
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
// or deeper than [MaxDepth], or whose MarshalBinary fails.
func (c *Codec) Append(buf []byte, p unsafe.Pointer) ([]byte, error) {
	if c.root.flat != nil {
		return c.root.flat.append(buf, p), nil
	}
	out, err := appendTree(buf, c.root, p)
	if err != nil {
		return buf, fmt.Errorf("encoding %v: %w", c.root.typ, err)
	}
	return out, nil
}

// Decode overwrites the value with the one that data encodes. The result shares
// no memory with data or with the old value. What it allocates is in proportion
// to len(data), whatever lengths data claims. A nil bind leaves Targets nil.
func (c *Codec) Decode(data []byte, p unsafe.Pointer, bind Binder) error {
	var err error
	if c.root.flat != nil {
		err = c.root.flat.decodeAll(data, p, bind)
	} else {
		err = decodeTree(data, c.root, p, bind)
	}
	if err != nil {
		return fmt.Errorf("decoding %v: %w", c.root.typ, err)
	}
	return nil
}

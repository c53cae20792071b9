// Package element describes element types by their layout in memory. Ranks compare
// layouts field by field, and a caller without Go types can make its own.
package element

import (
	"fmt"
	"hash/fnv"
	"reflect"
	"regexp"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// MaxSize is the largest element, in bytes: one frame.
const MaxSize = transport.MaxPayload

// Layout is an element type. It is immutable, and within a process one type has
// one Layout, so pointers to them can be compared.
type Layout struct {
	name, fields string
	size         int
	number       kernel.Number
	hash         uint64
	// combining is set in a layout of accumulators.
	combining *kernel.Kernel
	// witness is a nil pointer to the Go type, if there is one, which a type assertion
	// recognises in one comparison.
	witness any
	err     error
}

// New returns the layout of an element that has a name, a size in bytes and the
// given fields, spelled as by [Fields]. number says what built-in ops see in it.
func New(name, fields string, size int, number kernel.Number) *Layout {
	digest := fnv.New64a()
	fmt.Fprintln(digest, name, fields, size)
	l := &Layout{name: name, fields: fields, size: size, number: number, hash: digest.Sum64()}
	if size > MaxSize {
		l.err = fmt.Errorf("element type %s has %d bytes: the limit is %d", name, size, MaxSize)
	}
	return l
}

// Accumulators returns a layout whose elements are k's accumulators, and which every built-in op
// combines as k does, without widening or finishing. Ranks compare only its name and size, so the
// name should tell the type and the op. Each call makes a new Layout: callers keep it.
func Accumulators(name string, k *kernel.Kernel) *Layout {
	l := New(name, fmt.Sprintf("[%d]uint8", k.AccSize), k.AccSize, kernel.Number{})
	l.combining = &kernel.Kernel{ElemSize: k.AccSize, AccSize: k.AccSize, Combine: k.Combine}
	return l
}

// String returns the type's name, such as "float32" or "main.particle".
func (l *Layout) String() string { return l.name }

// Fields spells the type out, down to its numbers.
func (l *Layout) Fields() string { return l.fields }

// Size returns the size of an element in bytes.
func (l *Layout) Size() int { return l.size }

// floatType matches a floating-point type in a spelling. A field's name is followed by its
// type, so it never matches.
var floatType = regexp.MustCompile(`(^|[ \]])(b?float|complex)\d+($|;| })`)

// HasFloats reports whether any part of an element is a floating-point number.
// Accumulators may be, so they count.
func (l *Layout) HasFloats() bool { return l.combining != nil || floatType.MatchString(l.fields) }

// Hash is equal on two ranks if the name, size and fields are.
func (l *Layout) Hash() uint64 { return l.hash }

// Err returns why the type cannot travel between ranks, or nil.
func (l *Layout) Err() error { return l.err }

// Kernel returns the arithmetic of a built-in op on such elements.
func (l *Layout) Kernel(op kernel.Op) (*kernel.Kernel, error) {
	if l.combining != nil {
		return l.combining, nil
	}
	return l.number.Kernel(l.name, op)
}

// GoType returns the type of a layout that [Of] has returned.
func (l *Layout) GoType() reflect.Type { return reflect.TypeOf(l.witness).Elem() }

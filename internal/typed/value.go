package typed

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
)

// ValueLayout returns what ranks compare of a value's type: its name, and all that its
// encoding depends on. One type has one layout, whose size is 0.
func ValueLayout(t reflect.Type) *element.Layout { return codec.Describe(t) }

// AppendValue appends the encoding of *v to buf.
func AppendValue[T any](buf []byte, v *T) ([]byte, error) {
	c, err := codec.For(reflect.TypeFor[T]())
	if err != nil {
		return buf, err
	}
	return c.Append(buf, unsafe.Pointer(v))
}

var labels sync.Map // engine.Label to its address

// Label returns the one address of a label, by which plans are cached.
func Label(l engine.Label) *engine.Label {
	known, ok := labels.Load(l)
	if !ok {
		known, _ = labels.LoadOrStore(l, new(l))
	}
	return known.(*engine.Label)
}

package codec

import (
	"reflect"
	"sync"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/kernel"
)

var descriptions sync.Map // reflect.Type to *element.Layout

// Describe returns a type's name, and all that its encoding depends on.
func Describe(t reflect.Type) *element.Layout {
	d, ok := descriptions.Load(t)
	if !ok {
		// The size is left out, since it counts fields that do not travel.
		d, _ = descriptions.LoadOrStore(t, element.New(t.String(), element.Spell(t, opaque), 0, kernel.Number{}))
	}
	return d.(*element.Layout)
}

// opaque names the parts of a value whose fields say nothing of what travels: a proxy,
// a type with its own encoding, and an error, which is told from other interfaces.
func opaque(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[error](), t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[Ref]():
		return t.String()
	case kernel.HasPointers(t) && marshals(t):
		return "marshaled " + t.String()
	default:
		return ""
	}
}

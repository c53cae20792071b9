package objgroup

import (
	"reflect"
	"sync"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
)

var descriptions sync.Map // reflect.Type to wire.Element

// describe returns what ranks compare of a message type: its name, and all that its
// encoding depends on.
func describe(message reflect.Type) wire.Element {
	d, ok := descriptions.Load(message)
	if !ok {
		// The size is left out, since it counts fields that do not travel.
		d = wire.ElementOf(element.New(message.String(), element.Spell(message, opaque), 0, kernel.Number{}))
		descriptions.Store(message, d)
	}
	return d.(wire.Element)
}

// opaque names the parts of a message whose fields say nothing of what travels: a proxy,
// and a type with its own encoding.
func opaque(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[codec.Ref]():
		return t.String()
	case codec.Marshals(t):
		return "marshaled " + t.String()
	default:
		return ""
	}
}

package runtime

import (
	"reflect"

	"github.com/tutti/tutti/internal/codec"
)

// Register lets a T, or a pointer to one, travel inside an interface: in a field of a
// message or value, or as the whole of one. Both the sender and the receiver must have
// called it, in any order and any number of times, as from an init function. Ranks know
// the type by its package, name and fields.
//
// The built-in numbers, bool, string and error, slices of those, []any and
// map[string]any need no registering.
func Register[T any]() { codec.Register(reflect.TypeFor[T]()) }

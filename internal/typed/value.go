package typed

import (
	"reflect"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/element"
)

// ValueLayout returns what ranks compare of a value's type: its name, and all that its
// encoding depends on. One type has one layout, whose size is 0.
func ValueLayout(t reflect.Type) *element.Layout { return codec.Describe(t) }

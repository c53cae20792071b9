package element

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
)

// bySize holds the layouts made so far, by their size modulo its length. Its lists
// are replaced under adding, and never changed.
var (
	bySize [64]atomic.Pointer[[]*Layout]
	adding sync.Mutex
)

// Of returns the layout of T.
func Of[T any]() *Layout {
	var witness *T
	list := &bySize[unsafe.Sizeof(*witness)%uintptr(len(bySize))]
	if all := list.Load(); all != nil {
		for _, l := range *all {
			if Is[T](l) {
				return l
			}
		}
	}
	return add(list, witness)
}

// Is reports whether a layout is that of T.
func Is[T any](l *Layout) bool {
	_, same := l.witness.(*T)
	return same
}

func add(list *atomic.Pointer[[]*Layout], witness any) *Layout {
	adding.Lock()
	defer adding.Unlock()
	var all []*Layout
	if before := list.Load(); before != nil {
		all = *before
	}
	if i := slices.IndexFunc(all, func(l *Layout) bool { return l.witness == witness }); i >= 0 {
		return all[i]
	}
	t := reflect.TypeOf(witness).Elem()
	l := New(t.String(), Fields(t), int(t.Size()), kernel.NumberOf(t))
	l.witness = witness
	if kernel.HasPointers(t) {
		l.err = fmt.Errorf("element type %v contains pointers, which mean nothing on another rank", t)
	}
	all = append(slices.Clip(all), l)
	list.Store(&all)
	return l
}

// Fields spells a type out as Go would without named types, such as
// "struct { X float64; ID [2]int32 }". A type that recurs is given by its name.
func Fields(t reflect.Type) string { return Spell(t, func(reflect.Type) string { return "" }) }

// Spell is [Fields], except for the parts to which opaque gives a spelling of their own.
func Spell(t reflect.Type, opaque func(reflect.Type) string) string {
	return speller{opaque, map[reflect.Type]bool{}}.spell(t)
}

type speller struct {
	opaque func(reflect.Type) string
	seen   map[reflect.Type]bool
}

func (s speller) spell(t reflect.Type) string {
	if text := s.opaque(t); text != "" {
		return text
	}
	if t.Name() != "" && t.Kind() >= reflect.Array && t.Kind() != reflect.String {
		if s.seen[t] {
			return t.String()
		}
		s.seen[t] = true
	}
	if number := kernel.TypeOf(t); number == kernel.Float16 || number == kernel.BFloat16 {
		return number.String()
	}
	switch t.Kind() {
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), s.spell(t.Elem()))
	case reflect.Slice:
		return "[]" + s.spell(t.Elem())
	case reflect.Pointer:
		return "*" + s.spell(t.Elem())
	case reflect.Map:
		return "map[" + s.spell(t.Key()) + "]" + s.spell(t.Elem())
	case reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			fields = append(fields, field.Name+" "+s.spell(field.Type))
		}
		return "struct { " + strings.Join(fields, "; ") + " }"
	default:
		return t.Kind().String()
	}
}

package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

var (
	errCyclic  = errors.New("the value is cyclic")
	errTooDeep = fmt.Errorf("the value nests deeper than %d levels", MaxDepth)
)

// shallow is the depth to which a value is followed without looking for cycles.
const shallow = 32

// writer encodes a value that is not flat.
type writer struct {
	buf   []byte
	depth int
	path  map[visit]bool // the values that enclose the current one
	types []*concrete    // those named so far
}

type visit struct {
	n       *node
	address unsafe.Pointer
	len     int
}

// extend returns n more bytes of the encoding. It doubles the buffer, which append
// would grow in many small steps.
func (w *writer) extend(n int) []byte {
	start := len(w.buf)
	if n > cap(w.buf)-start {
		w.buf = slices.Grow(w.buf, max(n, start, 64))
	}
	w.buf = w.buf[:start+n]
	return w.buf[start:]
}

func (w *writer) word(n int) { putWord(w.extend(wordSize), uint64(n)) }

func (w *writer) text(s string) {
	w.word(len(s))
	copy(w.extend(len(s)), s)
}

func (w *writer) present(is bool) bool {
	flag := w.extend(1)
	if flag[0] = 0; is {
		flag[0] = 1
	}
	return is
}

func (w *writer) value(n *node, p unsafe.Pointer) error {
	switch {
	case n.flat != nil:
		n.flat.encode(w.extend(n.flat.measure(p)), p)
	case n.marshaler:
		data, err := reflect.NewAt(n.typ, p).Interface().(marshaler).MarshalBinary()
		if err != nil {
			return fmt.Errorf("%v.MarshalBinary: %w", n.typ, err)
		}
		w.word(len(data))
		copy(w.extend(len(data)), data)
	case n.typ == errorType:
		if err := *(*error)(p); w.present(err != nil) {
			w.text(textOf(err))
		}
	case n.nilable() && !w.present(*(*unsafe.Pointer)(p) != nil):
	default:
		return w.nested(n, p)
	}
	return nil
}

func textOf(err error) string {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		return fmt.Sprint(err) // which survives a method that panics on nil
	}
	return err.Error()
}

func (w *writer) nested(n *node, p unsafe.Pointer) error {
	w.depth++
	defer func() { w.depth-- }()
	if w.depth > MaxDepth {
		return errTooDeep
	}
	if w.depth > shallow && n.nilable() && n.kind != reflect.Interface {
		here := visit{n, *(*unsafe.Pointer)(p), n.count(p)}
		if w.path[here] {
			return errCyclic
		}
		if w.path == nil {
			w.path = map[visit]bool{}
		}
		w.path[here] = true
		defer delete(w.path, here)
	}
	switch n.kind {
	case reflect.Interface:
		return w.boxed(n, reflect.NewAt(n.typ, p).Elem().Elem())
	case reflect.Map:
		return w.entries(n, reflect.NewAt(n.typ, p).Elem())
	case reflect.Slice:
		w.word(n.count(p))
	}
	for i := range n.count(p) {
		if err := w.value(n.part(p, i)); err != nil {
			return n.locate(err, i)
		}
	}
	return nil
}

// boxed writes v, which an interface holds.
func (w *writer) boxed(n *node, v reflect.Value) error {
	c, err := concreteOf(v.Type(), n.typ)
	if err != nil {
		return &unsendable{cause: err}
	}
	number := slices.Index(w.types, c)
	if number >= 0 {
		w.word(number)
	} else {
		w.word(len(w.types))
		w.text(c.name)
		putWord(w.extend(wordSize), c.hash)
		w.types = append(w.types, c)
	}
	addressable := reflect.New(c.root.typ)
	addressable.Elem().Set(v)
	return w.value(c.root, addressable.UnsafePointer())
}

// unsendable is the error of an interface whose value cannot travel.
type unsendable struct {
	field string // the innermost that leads to it, if any
	cause error
}

func (e *unsendable) Error() string {
	if e.field == "" {
		return e.cause.Error()
	}
	return e.field + ": " + e.cause.Error()
}

// locate has an error in part i of n name its field.
func (n *node) locate(err error, i int) error {
	if e, ok := errors.AsType[*unsendable](err); ok && e.field == "" && n.kind == reflect.Struct {
		e.field = n.typ.String() + "." + n.typ.Field(i).Name
	}
	return err
}

func (w *writer) entries(n *node, m reflect.Value) error {
	total := m.Len()
	w.word(total)
	if total == 0 {
		return nil
	}
	b, start, done := n.newEntries(min(total, batch)), len(w.buf), 0
	return n.access.drain(m, b, func(count int) error {
		for j, part := range n.parts {
			if part.flat != nil {
				part.flat.fetch(b[j].UnsafePointer(), count)
			}
		}
		err := b.each(n, count, w.value)
		// A sixteenth of the entries foretells the rest, which spares the buffer its largest moves.
		if done += count; done == total/16/batch*batch {
			w.buf = slices.Grow(w.buf, (len(w.buf)-start)/done*(total-done)/8*9)
		}
		return err
	})
}

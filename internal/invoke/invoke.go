// Package invoke calls a handler whose message type is known only by reflection.
//
// reflect.Value.Call takes longer than a message does between cores. On amd64 and
// arm64 the handler is instead called as a function of a fixed type whose
// arguments Go's calling convention puts in the same places; see
// src/cmd/compile/abi-internal.md in Go's source. Reflection serves wherever a
// trial of that convention fails.
package invoke

import (
	"context"
	"math"
	"reflect"
	"runtime"
	"sync"
	"unsafe"
)

// Func calls a func(*O, context.Context, M) error with an *O and an *M. The
// caller keeps the M unchanged until it returns, which keeps its referents alive.
type Func func(object unsafe.Pointer, ctx context.Context, message unsafe.Pointer) error

// New returns the caller of a func(*O, context.Context, M) error.
func New(f reflect.Value) Func {
	if conventionHolds() {
		if call := direct(f); call != nil {
			return call
		}
	}
	return reflective(f)
}

func reflective(f reflect.Value) Func {
	object, message := f.Type().In(0).Elem(), f.Type().In(2)
	return func(o unsafe.Pointer, ctx context.Context, m unsafe.Pointer) error {
		results := f.Call([]reflect.Value{reflect.NewAt(object, o), reflect.ValueOf(&ctx).Elem(), reflect.NewAt(message, m).Elem()})
		err, _ := reflect.TypeAssert[error](results[0])
		return err
	}
}

// The registers that are left for the message after the object and the context.
var integerRegisters, floatRegisters = func() (int, int) {
	if runtime.GOARCH == "arm64" {
		return 13, 16
	}
	return 6, 15
}()

// part is a piece of a value that takes one register.
type part struct{ offset, size uintptr }

func (p part) load(value unsafe.Pointer) uint64 {
	switch at := unsafe.Add(value, p.offset); p.size {
	case 8:
		return *(*uint64)(at)
	case 4:
		return uint64(*(*uint32)(at))
	case 2:
		return uint64(*(*uint16)(at))
	default:
		return uint64(*(*uint8)(at))
	}
}

type parts struct{ integers, floats []part }

// add lists the parts of a value, and reports whether registers can hold it.
func (p *parts) add(t reflect.Type, offset uintptr) bool {
	switch size := t.Size(); t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if !p.add(field.Type, offset+field.Offset) {
				return false
			}
		}
	case reflect.Array:
		return t.Len() == 0 || t.Len() == 1 && p.add(t.Elem(), offset)
	case reflect.Float32, reflect.Float64:
		p.floats = append(p.floats, part{offset, size})
	case reflect.Complex64, reflect.Complex128:
		p.floats = append(p.floats, part{offset, size / 2}, part{offset + size/2, size / 2})
	default: // one word or less, or the words of a string, slice or interface
		for at := uintptr(0); at < size; at += 8 {
			p.integers = append(p.integers, part{offset + at, min(size, 8)})
		}
	}
	return len(p.integers) <= integerRegisters && len(p.floats) <= floatRegisters
}

// as gives a function another type.
func as[F any](f reflect.Value) F {
	boxed := f.Interface()
	return *(*F)(unsafe.Pointer(&(*[2]unsafe.Pointer)(unsafe.Pointer(&boxed))[1]))
}

// direct returns nil for a message so large that reflection costs little more.
func direct(f reflect.Value) Func {
	var p parts
	switch message := f.Type().In(2); {
	case !p.add(message, 0):
		return onStackIfSmall(f, message.Size())
	case len(p.floats) == 0 && len(p.integers) <= 4:
		return inFewRegisters(f, p.integers)
	default:
		return inRegisters(f, p)
	}
}

func onStackIfSmall(f reflect.Value, size uintptr) Func {
	switch {
	case size <= 128:
		return onStack[[16]uint64](f, size)
	case size <= 1024:
		return onStack[[128]uint64](f, size)
	default:
		return nil
	}
}

// inRegisters fills more registers than the handler reads.
func inRegisters(f reflect.Value, p parts) Func {
	call := as[func(o unsafe.Pointer, ctx context.Context,
		i0, i1, i2, i3, i4, i5, i6, i7, i8, i9, i10, i11, i12 uint64,
		f0, f1, f2, f3, f4, f5, f6, f7, f8, f9, f10, f11, f12, f13, f14, f15 float64) error](f)
	return func(o unsafe.Pointer, ctx context.Context, message unsafe.Pointer) error {
		var i [13]uint64
		var x [16]float64
		for n, part := range p.integers {
			i[n] = part.load(message)
		}
		for n, part := range p.floats {
			x[n] = math.Float64frombits(part.load(message))
		}
		return call(o, ctx, i[0], i[1], i[2], i[3], i[4], i[5], i[6], i[7], i[8], i[9], i[10], i[11], i[12],
			x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12], x[13], x[14], x[15])
	}
}

// inFewRegisters is inRegisters for the usual message, at a fraction of the cost.
func inFewRegisters(f reflect.Value, words []part) Func {
	call := as[func(o unsafe.Pointer, ctx context.Context, i0, i1, i2, i3 uint64) error](f)
	return func(o unsafe.Pointer, ctx context.Context, message unsafe.Pointer) error {
		var i [4]uint64
		for n, word := range words {
			i[n] = word.load(message)
		}
		return call(o, ctx, i[0], i[1], i[2], i[3])
	}
}

// onStack passes an array that begins with the message.
func onStack[Frame any](f reflect.Value, size uintptr) Func {
	call := as[func(unsafe.Pointer, context.Context, Frame) error](f)
	return func(o unsafe.Pointer, ctx context.Context, message unsafe.Pointer) error {
		var frame Frame
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&frame)), size), unsafe.Slice((*byte)(message), size))
		return call(o, ctx, frame)
	}
}

// conventionHolds tries messages without pointers that just fit the registers,
// and just do not.
var conventionHolds = sync.OnceValue(func() bool {
	type three struct{ a, b, c int32 }
	type six struct{ a, b three }
	type five struct{ a, b, c, d, e float32 }
	type fifteen struct{ a, b, c five }
	ints, floats := six{three{1, 2, 3}, three{4, 5, 6}}, fifteen{five{1, 2, 3, 4, 5}, five{a: 6}, five{e: 7}}
	switch runtime.GOARCH {
	case "amd64", "arm64":
		return arrives(ints) && arrives(floats) && arrives([3]int16{1, 2, 3}) && arrives(struct {
			a six
			b int8
		}{ints, 7}) && arrives(struct {
			a, b six
			c, d int8
		}{ints, ints, 8, 9}) && arrives(struct {
			a fifteen
			b float64
		}{floats, 8})
	default:
		return false
	}
})

func arrives[M comparable](message M) bool {
	var same bool
	f := func(got *bool, _ context.Context, m M) error { *got = m == message; return nil }
	return direct(reflect.ValueOf(f))(unsafe.Pointer(&same), context.Background(), unsafe.Pointer(&message)) == nil && same
}

package runtime

import (
	"context"
	"reflect"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/method"
	"github.com/tutti/tutti/internal/typed"
)

// SendValue is [Send] for one value of any type that an object group's message may have.
// A value without pointers travels as a slice of one element.
func SendValue[T any](ctx context.Context, c *Comm, to, tag int, v T) error {
	t, coding, err := valueTransfer[T](c, "SendValue")
	if err != nil {
		return err
	}
	src := memory.Of(unsafe.Slice(&v, 1))
	if coding != nil {
		encoded, err := method.Encode(coding, unsafe.Pointer(&v))
		if err != nil {
			return c.core().BadArgument(t.Call, err)
		}
		defer encoded.Release()
		src = memory.Of(encoded.Bytes)
	}
	sending(&t, to, tag, src)
	_, err = c.transfer(ctx, &t)
	return err
}

// RecvValue is [Recv] for a message from [SendValue]. Its Count is 1.
func RecvValue[T any](ctx context.Context, c *Comm, from, tag int) (v T, status Status, err error) {
	t, coding, err := valueTransfer[T](c, "RecvValue")
	if err != nil {
		return v, status, err
	}
	if coding == nil {
		receiving(&t, from, tag, memory.Of(unsafe.Slice(&v, 1)))
		t.Exactly = true
		status, err = c.transfer(ctx, &t)
		return v, status, err
	}
	var encoded *pool.Long
	receiving(&t, from, tag, engine.Memory{})
	t.Grow = func(size int) engine.Memory {
		encoded = pool.GetLong(size)
		return memory.Of(encoded.Bytes)
	}
	status, err = c.transfer(ctx, &t)
	defer encoded.Release()
	if status = asValues(status); err != nil || from == NoRank {
		return v, status, err
	}
	err = engine.DecodeValue(c.core(), t.Call, status.Source, encoded.Bytes, &v)
	return v, status, err
}

// valueTransfer returns no codec for a type that is an element.
func valueTransfer[T any](c *Comm, call string) (engine.Transfer, *codec.Codec, error) {
	t := transferOf[T](call)
	if t.Type.Err() == nil {
		return t, nil, nil
	}
	coding, err := codec.For(reflect.TypeFor[T]())
	if err != nil {
		return t, nil, c.core().BadArgument(call, err)
	}
	t.Type = encodedLayout(t.Type)
	return t, coding, nil
}

var encodedLayouts sync.Map // *element.Layout to the same

// encodedLayout returns the layout of the bytes that encode a value which is no element.
func encodedLayout(of *element.Layout) *element.Layout {
	l, ok := encodedLayouts.Load(of)
	if !ok {
		value := typed.ValueLayout(of.GoType())
		l, _ = encodedLayouts.LoadOrStore(of, element.New(value.String(), value.Fields(), 1, kernel.Number{}))
	}
	return l.(*element.Layout)
}

// asValues counts the bytes of an encoded value as one.
func asValues(s Status) Status {
	s.Count = min(s.Count, 1)
	return s
}

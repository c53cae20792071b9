// Package method finds the handlers among a type's methods, and calls them with encoded
// messages. Object groups and collections share it.
package method

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/invoke"
)

// Handler is one method, on one rank. Only the goroutine that runs handlers may call it with a
// message.
type Handler struct {
	// Index is its number among all ranks' handlers.
	Index  int
	method reflect.Method
	code   uintptr // the method's entry point, by which it is recognised

	// The codecs are made on first use: not every method is meant as a handler.
	once              sync.Once
	messages, replies *codec.Codec
	refused           error

	// message is the argument of the next call, and lies at at. Handlers never nest.
	message reflect.Value
	at      unsafe.Pointer
	call    invoke.Func
	// These are for Answer. As a Value of its interface type, ctx spares reflection a conversion.
	ctx   context.Context
	reply reflect.Value
}

// Set is a type's handlers, in the order of their names.
type Set struct {
	object reflect.Type
	All    []*Handler
}

var (
	contextType = reflect.TypeFor[context.Context]()
	errorType   = reflect.TypeFor[error]()
)

// Of returns the handlers of a pointer to the type.
func Of(object reflect.Type) Set {
	s := Set{object: object}
	for m := range reflect.PointerTo(object).Methods() {
		if t := m.Type; t.NumIn() == 3 && t.In(1) == contextType && !t.IsVariadic() && (t.NumOut() == 1 || t.NumOut() == 2) && t.Out(t.NumOut()-1) == errorType {
			s.All = append(s.All, &Handler{Index: len(s.All), method: m, code: m.Func.Pointer()})
		}
	}
	return s
}

// Named returns the handler of a name.
func (s *Set) Named(name string) (*Handler, error) {
	for _, h := range s.All {
		if h.method.Name == name {
			return h, nil
		}
	}
	return nil, fmt.Errorf("%v has no exported method %s(context.Context, M) error", reflect.PointerTo(s.object), name)
}

// Identify returns the position in All of the handler that f, a function, stands for.
func Identify[F any](s *Set, f F) (int, error) {
	value := *(**uintptr)(unsafe.Pointer(&f)) // a func value points to its entry point
	if value == nil {
		return 0, errors.New("the handler is nil, or Method found none of that name and message type")
	}
	for i, h := range s.All {
		if h.code == *value {
			return i, nil
		}
	}
	return 0, fmt.Errorf("%s is not a handler that other ranks can identify: "+
		"name an exported method by its method expression, as in (*%s).Name, not a closure; "+
		"inside generic code, use objgroup.Method", runtime.FuncForPC(*value).Name(), s.object.Name())
}

// Name returns one such as "solver.Summed".
func (h *Handler) Name() string { return h.method.Type.In(0).Elem().Name() + "." + h.method.Name }

// Message returns the type of its message.
func (h *Handler) Message() reflect.Type { return h.method.Type.In(2) }

// Describe returns what ranks must agree on.
func (h *Handler) Describe() wire.Element {
	t := h.Message()
	if h.method.Type.NumOut() == 2 {
		t = reflect.StructOf([]reflect.StructField{{Name: "Message", Type: t}, {Name: "Reply", Type: h.method.Type.Out(0)}})
	}
	return wire.ElementOf(codec.Describe(t))
}

// Codec returns that of its messages, or why they or its replies cannot travel.
func (h *Handler) Codec() (*codec.Codec, error) {
	h.once.Do(func() {
		if h.messages, h.refused = codec.For(h.Message()); h.refused == nil && h.method.Type.NumOut() == 2 {
			h.replies, h.refused = codec.For(h.method.Type.Out(0))
		}
	})
	return h.messages, h.refused
}

// Replies returns the codec of its replies, once Codec has succeeded.
func (h *Handler) Replies() *codec.Codec { return h.replies }

func (h *Handler) prepare() error {
	if _, err := h.Codec(); err != nil {
		return err
	}
	if h.replies != nil {
		return fmt.Errorf("%s is for Call", h.method.Name)
	}
	h.message = reflect.New(h.Message()).Elem()
	h.at, h.call = h.message.Addr().UnsafePointer(), invoke.New(h.method.Func)
	return nil
}

// Handle calls the method of an object with the message that a payload encodes.
func (h *Handler) Handle(ctx context.Context, object unsafe.Pointer, payload []byte, bind codec.Binder) error {
	if h.call == nil {
		if err := h.prepare(); err != nil {
			return err
		}
	}
	if size, raw := h.messages.Raw(); raw && size == len(payload) {
		copy(unsafe.Slice((*byte)(h.at), size), payload)
		return h.call(object, ctx, h.at)
	}
	if err := h.messages.Decode(payload, h.at, bind); err != nil {
		return err
	}
	err := h.call(object, ctx, h.at)
	h.message.SetZero()
	return err
}

// HandleEach is Handle for count messages, one after another.
func (h *Handler) HandleEach(ctx context.Context, object unsafe.Pointer, count int, payload []byte, bind codec.Binder) (err error) {
	if h.call == nil {
		if err := h.prepare(); err != nil {
			return err
		}
	}
	defer h.message.SetZero()
	for ; count > 0 && err == nil; count-- {
		if payload, err = h.messages.DecodeFirst(payload, h.at, bind); err == nil {
			err = h.call(object, ctx, h.at)
		}
	}
	if err == nil && len(payload) > 0 {
		return ErrBatch
	}
	return err
}

// ErrBatch is the error of a batch that does not hold what it says.
var ErrBatch = errors.New("malformed batch of messages")

// Answer is Handle for a method that replies.
func (h *Handler) Answer(ctx context.Context, object reflect.Value, payload []byte, bind codec.Binder) (*pool.Long, error) {
	if !h.reply.IsValid() {
		if _, err := h.Codec(); err != nil {
			return nil, err
		}
		if h.replies == nil {
			return nil, fmt.Errorf("%s gives no reply", h.method.Name)
		}
		h.message, h.reply = reflect.New(h.Message()).Elem(), reflect.New(h.method.Type.Out(0)).Elem()
		h.at = h.message.Addr().UnsafePointer()
	}
	h.ctx = ctx
	defer func() {
		h.ctx = nil
		h.message.SetZero()
		h.reply.SetZero()
	}()
	if err := h.messages.Decode(payload, h.at, bind); err != nil {
		return nil, err
	}
	results := h.method.Func.Call([]reflect.Value{object, reflect.ValueOf(&h.ctx).Elem(), h.message})
	if err, _ := reflect.TypeAssert[error](results[1]); err != nil {
		return nil, err
	}
	h.reply.Set(results[0])
	return Encode(h.replies, h.reply.Addr().UnsafePointer())
}

// Encode returns the encoding of the value at p, which the caller releases.
func Encode(c *codec.Codec, p unsafe.Pointer) (encoded *pool.Long, err error) {
	size, _ := c.Size(p)
	encoded = pool.GetLong(size)
	if encoded.Bytes, err = c.Append(encoded.Bytes[:0], p); err != nil {
		return nil, err
	}
	return encoded, nil
}

package objgroup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/invoke"
	"github.com/tutti/tutti/internal/typed"
)

// handler is one method of a rank's object.
type handler[O any] struct {
	group  *group[O]
	index  int
	method reflect.Method
	code   uintptr // the method's entry point, by which it is recognised

	// The codec is made on first use: not every method is meant as a handler.
	once    sync.Once
	made    *codec.Codec
	replies *codec.Codec // nil unless the method is for Call
	refused error
	// unbatch is set once this rank has made a stream for the method.
	unbatch atomic.Pointer[unbatcher]

	// message is the argument of the next call, and lies at at. Handlers never nest.
	message reflect.Value
	at      unsafe.Pointer
	call    invoke.Func
	// refers says that the message has pointers, so it is cleared after the call.
	refers bool

	// spare is a *result that no reduction is using, or nil.
	spare unsafe.Pointer
}

func (h *handler[O]) codec() (*codec.Codec, error) {
	h.once.Do(func() {
		t := h.method.Type
		if h.made, h.refused = codec.For(t.In(2)); h.refused == nil && t.NumOut() == 2 {
			h.replies, h.refused = codec.For(t.Out(0))
		}
	})
	return h.made, h.refused
}

var (
	contextType = reflect.TypeFor[context.Context]()
	errorType   = reflect.TypeFor[error]()
)

func isHandler(m reflect.Method) bool {
	t := m.Type
	return t.NumIn() == 3 && t.In(1) == contextType && !t.IsVariadic() && (t.NumOut() == 1 || t.NumOut() == 2) && t.Out(t.NumOut()-1) == errorType
}

// travelling returns the type that ranks must agree on for a handler.
func travelling(t reflect.Type) reflect.Type {
	if t.NumOut() == 1 {
		return t.In(2)
	}
	return reflect.StructOf([]reflect.StructField{{Name: "Message", Type: t.In(2)}, {Name: "Reply", Type: t.Out(0)}})
}

// findHandlers returns the object's handlers for the engine, in the order of their names.
func (g *group[O]) findHandlers() (methods []active.Method) {
	object := reflect.TypeFor[O]()
	for m := range reflect.PointerTo(object).Methods() {
		if !isHandler(m) {
			continue
		}
		h := &handler[O]{group: g, index: len(g.handlers), method: m, code: m.Func.Pointer()}
		g.handlers = append(g.handlers, h)
		methods = append(methods, active.Method{Name: object.Name() + "." + m.Name, Message: wire.ElementOf(typed.ValueLayout(travelling(m.Type))), Handler: h})
	}
	return methods
}

func (g *group[O]) named(name string) (*handler[O], error) {
	for _, h := range g.handlers {
		if h.method.Name == name {
			return h, nil
		}
	}
	return nil, fmt.Errorf("%v has no exported method %s(context.Context, M) error", reflect.TypeFor[*O](), name)
}

// identify returns the handler that f, a function, stands for.
func identify[O, F any](p Proxy[O], call string, f F) (*handler[O], error) {
	g, err := p.group(call)
	if err != nil {
		return nil, err
	}
	value := *(**uintptr)(unsafe.Pointer(&f)) // a func value points to its entry point
	if value == nil {
		return nil, g.refuse(call, errors.New("the handler is nil, or Method found none of that name and message type"))
	}
	code := *value
	for _, h := range g.handlers {
		if h.code == code {
			return h, nil
		}
	}
	return nil, g.refuse(call, fmt.Errorf("%s is not a handler that other ranks can identify: "+
		"name an exported method by its method expression, as in (*%s).Name, not a closure; "+
		"inside generic code, use objgroup.Method", goruntime.FuncForPC(code).Name(), reflect.TypeFor[O]().Name()))
}

// Method returns the handler of O that has the given name and message type, or
// nil. It is for generic code, where Go turns a method expression into a closure
// that other ranks cannot identify. It uses reflection, so keep its result.
func Method[O, M any](name string) func(*O, context.Context, M) error {
	m, ok := reflect.TypeFor[*O]().MethodByName(name)
	if !ok {
		return nil
	}
	f, _ := reflect.TypeAssert[func(*O, context.Context, M) error](m.Func)
	return f
}

// prepare readies the handler for a message that wants no reply.
func (h *handler[O]) prepare() (*codec.Codec, error) {
	c, err := h.codec()
	switch {
	case err != nil || h.call != nil:
	case h.replies != nil:
		err = fmt.Errorf("%s is for Call", h.method.Name)
	default:
		_, raw := c.Raw()
		h.message = reflect.New(h.method.Type.In(2)).Elem()
		h.at, h.call, h.refers = h.message.Addr().UnsafePointer(), invoke.New(h.method.Func), !raw
	}
	return c, err
}

// Handle implements active.Handler.
func (h *handler[O]) Handle(ctx context.Context, payload []byte) (err error) {
	if h.call == nil {
		if _, err := h.prepare(); err != nil {
			return err
		}
	}
	c := h.made
	if size, raw := c.Raw(); raw && size == len(payload) {
		copy(unsafe.Slice((*byte)(h.at), size), payload)
	} else if err := c.Decode(payload, h.at, h.group); err != nil {
		return err
	}
	err = h.call(unsafe.Pointer(h.group.local), ctx, h.at)
	if h.refers {
		h.message.SetZero()
	}
	return err
}

// Prepare implements active.Handler.
func (h *handler[O]) Prepare() { h.group.stock.Refill() }

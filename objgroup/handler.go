package objgroup

import (
	"context"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/method"
)

// handler is one method of a rank's object.
type handler[O any] struct {
	*method.Handler
	group *group[O]
	// unbatch, unless nil, is the quick way through a batch, which a stream of this rank has left.
	unbatch atomic.Pointer[unbatcher]
}

// findHandlers returns the object's handlers for the engine, in the order of their names.
func (g *group[O]) findHandlers() (methods []active.Method) {
	g.methods = method.Of(reflect.TypeFor[O]())
	for _, m := range g.methods.All {
		h := &handler[O]{Handler: m, group: g}
		g.handlers = append(g.handlers, h)
		methods = append(methods, active.Method{Name: m.Name(), Message: m.Describe(), Handler: h})
	}
	return methods
}

// identify returns the handler that f, a function, stands for.
func identify[O, F any](p Proxy[O], call string, f F) (*handler[O], error) {
	g, err := p.group(call)
	if err != nil {
		return nil, err
	}
	i, err := method.Identify(&g.methods, f)
	if err != nil {
		return nil, g.refuse(call, err)
	}
	return g.handlers[i], nil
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

// Handle implements active.Handler.
func (h *handler[O]) Handle(ctx context.Context, payload []byte) error {
	return h.Handler.Handle(ctx, unsafe.Pointer(h.group.local), payload, h.group)
}

// HandleBatch implements active.Handler.
func (h *handler[O]) HandleBatch(ctx context.Context, count int, payload []byte) error {
	if unbatch := h.unbatch.Load(); unbatch != nil && *unbatch != nil {
		return (*unbatch)(ctx, count, payload)
	}
	return h.HandleEach(ctx, unsafe.Pointer(h.group.local), count, payload, h.group)
}

// Answer implements active.Handler.
func (h *handler[O]) Answer(ctx context.Context, payload []byte) (*pool.Long, error) {
	return h.Handler.Answer(ctx, reflect.ValueOf(h.group.local), payload, h.group)
}

// Prepare implements active.Handler.
func (h *handler[O]) Prepare() { h.group.stock.Refill() }

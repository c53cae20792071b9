// Package objgroup addresses objects across ranks, as DARMA/vt does: a group has
// one object on each rank, and messages and reductions end in its methods.
//
// A handler is an exported method with the signature
//
//	func (o *O) Name(ctx context.Context, msg M) error
//
// and is named by its method expression, (*O).Name. There is nothing to register.
//
// Handlers run only where the program asks: in [runtime.Comm.Epoch] once its
// function has returned, in [runtime.Comm.Until], [runtime.Comm.Poll], [Call]
// and [Stream.Send], and at the end of [runtime.Run].
// They run on that goroutine, one at a time, so objects need no
// locks. A handler may send and start reductions, but may not wait for other ranks.
package objgroup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/method"
	"github.com/tutti/tutti/runtime"
)

// nameLimit is the longest name of a group, in bytes.
const nameLimit = 1024

// Proxy stands for all objects of a group. It is cheap to copy, and can travel
// inside a message to any rank of the group.
type Proxy[O any] struct {
	// ref.Object() is a *group[O]; the codec knows a Ref and sets it on arrival.
	ref codec.Ref
}

// group is one rank's state of a group.
type group[O any] struct {
	name     string
	local    *O
	comm     *runtime.Comm
	object   *active.Object
	methods  method.Set
	handlers []*handler[O] // in the same order
	stock    codec.Stock
}

// Option adjusts a group.
type Option struct{ required []string }

// Requires has [New] check that the named methods are handlers whose messages
// can travel, instead of leaving that to their first use.
func Requires(methods ...string) Option { return Option{methods} }

// New makes a group of which local is this rank's object. It is collective, and
// all ranks give the same name, which errors use, and an O of the same name.
//
// Ranks may be built from different sources. A message to a rank that lacks its
// handler, or whose message type differs in name or in any field, fails its epoch
// with [runtime.ErrMismatch]. No other difference matters.
func New[O any](ctx context.Context, c *runtime.Comm, name string, local *O, opts ...Option) (Proxy[O], error) {
	g := &group[O]{name: name, local: local, comm: c}
	methods := g.findHandlers()
	err := (*engine.Comm)(c).NewObject(ctx, active.Group{
		Name: name, Type: fmt.Sprintf("%.200v", reflect.TypeFor[O]()), Methods: methods, Invalid: g.check(opts),
		Adopt: func(o *active.Object) unsafe.Pointer {
			g.object = o
			return unsafe.Pointer(g)
		},
		Renumber: func(i, index int) { g.handlers[i].Index = index },
	})
	if err != nil {
		return Proxy[O]{}, err
	}
	return Proxy[O]{codec.Ref{ID: g.object.ID(), Target: unsafe.Pointer(g)}}, nil
}

func (g *group[O]) check(opts []Option) error {
	if g.local == nil {
		return fmt.Errorf("the object of group %q is nil", g.name)
	}
	if len(g.name) > nameLimit {
		return fmt.Errorf("the group's name has %d bytes: the limit is %d", len(g.name), nameLimit)
	}
	var errs []error
	for _, opt := range opts {
		for _, name := range opt.required {
			h, err := g.methods.Named(name)
			if err == nil {
				_, err = h.Codec()
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (p Proxy[O]) group(call string) (*group[O], error) {
	if g := p.ref.Object(); g != nil {
		return (*group[O])(g), nil
	}
	if err := p.ref.Unresolved(); err != nil {
		return nil, fault.New(fault.ErrArgument, call, nil, "%v", err)
	}
	return nil, fault.New(fault.ErrArgument, call, nil,
		"the %v is zero, or its group is destroyed or has no object on this rank", reflect.TypeFor[Proxy[O]]())
}

func (g *group[O]) refuse(call string, cause error) error {
	return (*engine.Comm)(g.comm).BadArgument(call, cause)
}

// Local returns this rank's object, or nil if it has none.
func (p Proxy[O]) Local() *O {
	if g := p.ref.Object(); g != nil {
		return (*group[O])(g).local
	}
	return nil
}

// Comm returns the communicator in which the group's ranks count, or nil if this
// rank has no object.
func (p Proxy[O]) Comm() *runtime.Comm {
	if g := p.ref.Object(); g != nil {
		return (*group[O])(g).comm
	}
	return nil
}

// Destroy ends the group, as closing its communicator does. It is collective, on the
// communicator that made the group, unless that is closed. A message that is handled after it fails its epoch.
func (p Proxy[O]) Destroy(ctx context.Context) error {
	g, err := p.group("objgroup.Destroy")
	if err != nil {
		return err
	}
	return g.object.Destroy(ctx)
}

// Bind implements codec.Binder, for the proxies inside a message.
func (g *group[O]) Bind(id uint64) unsafe.Pointer { return g.object.Resolve(id) }

// Stock offers the codec memory for the slices inside a message.
func (g *group[O]) Stock() *codec.Stock { return &g.stock }

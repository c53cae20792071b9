// Package collection spreads many objects, called elements, over ranks. Elements are
// addressed by index wherever they are, and can move between ranks at any moment.
//
// Handlers, epochs and errors are those of package objgroup. A message or broadcast reaches
// an element exactly once. Those from one rank or element to one element are handled in the
// order sent. Ranks pass messages on, and move elements, where they run handlers.
//
// An element may have these methods:
//
//	Load() float64                  // its cost, instead of the time in its handlers
//	Pinned() bool                   // whether Balance must leave it where it is
//	BeforeMove(context.Context) error // called on the rank that it leaves
//	AfterMove(context.Context) error  // called on the rank that it reaches, before any handler
package collection

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/balance"
	"github.com/tutti/tutti/internal/codec"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/roaming"
	"github.com/tutti/tutti/runtime"
)

// Proxy stands for all elements of a collection, whose indices have type I. It is cheap
// to copy, and can travel inside a message or an element to any rank of the collection.
type Proxy[I comparable, E any] struct {
	// ref.Object() is a *node[I, E]; the codec knows a Ref and sets it on arrival.
	ref codec.Ref
}

// Option adjusts a collection.
type Option func(*settings)

type settings struct {
	balancer balance.Balancer
	traffic  bool
	loads    string
}

func (s settings) with(opts []Option) settings {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// Using names the balancer, for a collection or for one call of Balance. Without it,
// Balance chooses by size.
func Using(b balance.Balancer) Option { return func(s *settings) { s.balancer = b } }

// CountTraffic has a collection count the bytes that its elements send each other, for
// balancers that weigh them and for load files. It is for New and Load.
func CountTraffic() Option { return func(s *settings) { s.traffic = true } }

// WriteLoads has every Balance add a phase to the load files STEM.RANK.json, in the format
// of DARMA/vt. It is for New and Load.
func WriteLoads(stem string) Option { return func(s *settings) { s.loads = stem } }

// New makes a collection. It is collective, and each rank gives the elements that start on
// it, perhaps none. I is an integer, a string, or an array or struct of those. E is any type
// that a message may have. All ranks give the same name, and have the same handlers.
func New[I comparable, E any](ctx context.Context, c *runtime.Comm, name string, local map[I]*E, opts ...Option) (Proxy[I, E], error) {
	defer (*engine.Comm)(c).Whole("collection.New").End()
	n, err := open[I, E](ctx, c, "collection.New", name, len(local), opts)
	if err != nil {
		return Proxy[I, E]{}, err
	}
	return n.populate(ctx, "collection.New", local)
}

func (n *node[I, E]) proxy() Proxy[I, E] {
	return Proxy[I, E]{codec.Ref{ID: n.object.ID(), Target: unsafe.Pointer(n)}}
}

func (p Proxy[I, E]) node(call string) (*node[I, E], error) {
	if n := p.ref.Object(); n != nil {
		return (*node[I, E])(n), nil
	}
	if err := p.ref.Unresolved(); err != nil {
		return nil, fault.New(fault.ErrArgument, call, nil, "%v", err)
	}
	return nil, fault.New(fault.ErrArgument, call, nil, "the %v is zero, or its collection is destroyed or has no part on this rank", reflect.TypeFor[Proxy[I, E]]())
}

// Comm returns the communicator in which the collection's ranks count, or nil for a zero proxy.
func (p Proxy[I, E]) Comm() *runtime.Comm {
	if n := p.ref.Object(); n != nil {
		return (*node[I, E])(n).comm
	}
	return nil
}

// Local yields the elements now on this rank, in no particular order. If the loop runs
// handlers, it skips the elements that have left meanwhile. It panics for a proxy from a
// checkpoint whose collection is not there, which must not pass for an empty one.
func (p Proxy[I, E]) Local() iter.Seq2[I, *E] {
	return func(yield func(I, *E) bool) {
		n, err := p.node("Local")
		if err != nil && p.ref.Unresolved() != nil {
			panic(err)
		} else if err != nil {
			return
		}
		for _, s := range n.slots() {
			n.mu.Lock()
			here := s.Here()
			n.mu.Unlock()
			if here && !yield(s.Key, s.Value.element) {
				return
			}
		}
	}
}

func (n *node[I, E]) slots() []*roaming.Slot[I, resident[E]] {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.AppendSeq(make([]*roaming.Slot[I, resident[E]], 0, n.machine.Len()), n.machine.Slots())
}

// Migrate moves an element to a rank, from any rank or handler. It keeps its place among the
// caller's messages to the element, and is done when the epoch of ctx is. Until the element
// leaves, it handles messages where it is. Of several wishes, the last counts.
func (p Proxy[I, E]) Migrate(ctx context.Context, i I, rank int) error {
	const call = "collection.Migrate"
	n, err := p.node(call)
	if err != nil {
		return err
	}
	if err := n.object.CheckRank(call, rank); err != nil {
		return err
	}
	return n.send(ctx, call, &i, roaming.MigrateTo-rank, nil, nil)
}

// Remove drops an element, as Migrate moves it. A message that comes later fails its epoch.
func (p Proxy[I, E]) Remove(ctx context.Context, i I) error {
	const call = "collection.Remove"
	n, err := p.node(call)
	if err != nil {
		return err
	}
	return n.send(ctx, call, &i, roaming.Remove, nil, nil)
}

// Insert adds an element on this rank. Messages to it may be sent before, in the same epoch.
// An index that exists on another rank fails the epoch.
func (p Proxy[I, E]) Insert(ctx context.Context, i I, e *E) error {
	const call = "collection.Insert"
	n, err := p.node(call)
	if err != nil {
		return err
	}
	defer n.core().Whole(call).End()
	if e == nil {
		return n.refuse(call, fmt.Errorf("element %v is nil", i))
	}
	epoch, err := n.object.Admit(ctx, call)
	if err != nil {
		return err
	}
	n.mu.Lock()
	inserted := n.machine.Insert(epoch, i, resident[E]{element: e})
	if inserted {
		n.report(epoch).Elements++
	}
	n.mu.Unlock()
	if !inserted {
		return n.refuse(call, fmt.Errorf("collection %q has element %v already", n.name, i))
	}
	return n.object.AwaitRoom(ctx, call, n.Home(i), 0)
}

// Destroy ends the collection, as closing its communicator does. It is collective, and is
// called between epochs.
func (p Proxy[I, E]) Destroy(ctx context.Context) error {
	n, err := p.node("collection.Destroy")
	if err != nil {
		return err
	}
	defer n.core().Whole("collection.Destroy").End()
	if !n.core().Closed() {
		if err := n.settle(ctx, "collection.Destroy"); err != nil {
			return err
		}
	}
	err = n.object.Destroy(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.machine = roaming.New(n, n.rank, n.ranks, 0)
	return err
}

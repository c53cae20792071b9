package collection

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/roaming"
)

// visit is the context of an element's handler or hook.
type visit[I comparable, E any] struct {
	context.Context
	node *node[I, E]
	slot *roaming.Slot[I, resident[E]]
}

type visitKey struct{}

// visitor is a visit of any type.
type visitor interface{ collection() peer }

func (v *visit[I, E]) collection() peer { return v.node }

func (v *visit[I, E]) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// Self returns, in an element's handler or hook, its collection and its index. Elsewhere it
// returns zero values, and calls on that proxy fail.
func Self[I comparable, E any](ctx context.Context) (p Proxy[I, E], i I) {
	v, ok := ctx.(*visit[I, E])
	if !ok && ctx != nil {
		v, ok = ctx.Value(visitKey{}).(*visit[I, E])
	}
	if !ok {
		return p, i
	}
	return v.node.proxy(), v.slot.Key
}

// call runs the program's code for an element, without the lock, and adds the time to its load. An error or a panic fails the epoch.
func (n *node[I, E]) call(epoch *active.Epoch, s *roaming.Slot[I, resident[E]], name func() string, f func(context.Context) error) (ok bool) {
	v := &visit[I, E]{n.ctx, n, s}
	if epoch != n.epoch {
		v.Context = epoch.Context()
	}
	var err error
	var took time.Duration
	n.mu.Unlock()
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fault.Panic(recovered)
		}
		n.mu.Lock()
		if s.Value.seconds += took.Seconds(); err != nil {
			epoch.Fail(n.failure(fault.ErrPeerFailed, "handler %s of collection %q failed for element %v on rank %d", name(), n.name, s.Key, n.core().Team().Members()[n.rank]).Because(err))
		}
	}()
	if !n.timed {
		err = f(v)
		return err == nil
	}
	began := time.Since(n.began)
	err = f(v)
	took = time.Since(n.began) - began
	return err == nil
}

// Deliver implements roaming.Host.
func (n *node[I, E]) Deliver(epoch *active.Epoch, s *roaming.Slot[I, resident[E]], l *roaming.Letter) {
	payload, wanted := l.Payload, true
	if l.Origin == roaming.Published {
		payload, wanted = n.resultFor(s, l)
	}
	if h := n.methods.All[l.Method]; wanted && !epoch.Failed() {
		n.call(epoch, s, h.Name, func(ctx context.Context) error {
			return h.Handle(ctx, unsafe.Pointer(s.Value.element), payload, n.core())
		})
	}
}

// baggage is what precedes an element in a cargo.
type baggage struct {
	Seconds float64
	Notes   *notes
}

// Pack implements roaming.Host.
func (n *node[I, E]) Pack(epoch *active.Epoch, s *roaming.Slot[I, resident[E]], cargo []byte) ([]byte, bool) {
	r := &s.Value
	if n.object.Tracing() {
		defer n.trace("migrate away", s.Key)()
	}
	hooked, ok := any(r.element).(interface{ BeforeMove(context.Context) error })
	if ok && !n.call(epoch, s, func() string { return "BeforeMove" }, hooked.BeforeMove) {
		return nil, false
	}
	if cargo == nil {
		cargo, n.cargo = n.cargo, nil
	}
	const spare = 1 << 10 // for the baggage, and for what Tell appends
	size, _ := n.codecs.element.Size(unsafe.Pointer(r.element))
	cargo, _ = n.codecs.baggage.Append(slices.Grow(cargo, size+spare), unsafe.Pointer(&baggage{r.seconds, r.notes})) // its types cannot fail
	cargo, err := n.codecs.element.Append(cargo, unsafe.Pointer(r.element))
	if err != nil {
		epoch.Fail(n.failure(fault.ErrArgument, "element %v of collection %q cannot move", s.Key, n.name).Because(err))
		n.Arrived(epoch, s)
	}
	return cargo, err == nil
}

// Unpack implements roaming.Host.
func (n *node[I, E]) Unpack(cargo []byte, r *resident[E]) []byte {
	var b baggage
	r.element = new(E)
	cargo, err := n.codecs.baggage.DecodeFirst(cargo, unsafe.Pointer(&b), nil)
	if r.seconds, r.notes = b.Seconds, b.Notes; err == nil {
		cargo, err = n.codecs.element.DecodeFirst(cargo, unsafe.Pointer(r.element), n.core())
	}
	if err != nil {
		n.object.FailJob(n.failure(fault.ErrMismatch, "an element of collection %q was lost on its way", n.name).Because(err))
	}
	return cargo
}

// Arrived implements roaming.Host.
func (n *node[I, E]) Arrived(epoch *active.Epoch, s *roaming.Slot[I, resident[E]]) {
	if n.object.Tracing() {
		defer n.trace("migrate here", s.Key)()
	}
	if hooked, ok := any(s.Value.element).(interface{ AfterMove(context.Context) error }); ok {
		n.call(epoch, s, func() string { return "AfterMove" }, hooked.AfterMove)
	}
}

func (n *node[I, E]) trace(name string, i I) (end func()) {
	return n.object.Span(name, fmt.Sprintf("element %v of %s", i, n.name))
}

// Dropped implements roaming.Host.
func (n *node[I, E]) Dropped(epoch *active.Epoch, s *roaming.Slot[I, resident[E]], duplicate bool) {
	if duplicate {
		epoch.Fail(n.failure(fault.ErrArgument, "element %v was inserted into collection %q, which has it already", s.Key, n.name))
	}
	n.withdraw(epoch, &s.Value)
}

// Hold implements roaming.Host.
func (n *node[I, E]) Hold(epoch *active.Epoch, bytes int) { epoch.Hold(bytes) }

// Park implements roaming.Host.
func (n *node[I, E]) Park(epoch *active.Epoch, i I, drop func()) (leave func()) {
	return n.object.Park(epoch, func() *fault.Error {
		return n.failure(fault.ErrArgument, "a message came for element %v of collection %q, which does not exist", i, n.name)
	}, new(n.asHandler(drop))).Leave
}

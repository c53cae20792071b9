package collection

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/typed"
)

// Allreduce contributes src, which is copied, for element from, which is on this rank. Once every
// element has contributed, each has h called with the result, wherever it is by then.
//
// Contributions match by handler and [collective.Key], and then by each element's order. The
// result's bits depend on them alone: floats are added as by [collective.StableSum], and a Func op
// or a product of floats goes through the indices in ascending order.
func Allreduce[I comparable, E, T any](ctx context.Context, p Proxy[I, E], from I, h func(*E, context.Context, []T) error, src []T,
	op collective.Op, opts ...collective.Option,
) error {
	return contribute(ctx, p, "collection.Allreduce", from, spec[I]{}, h, src, op, opts)
}

// Reduce is [Allreduce] with the call of h on element to alone.
func Reduce[I comparable, E, T any](ctx context.Context, p Proxy[I, E], from, to I, h func(*E, context.Context, []T) error, src []T,
	op collective.Op, opts ...collective.Option,
) error {
	return contribute(ctx, p, "collection.Reduce", from, spec[I]{Rooted: true, To: to}, h, src, op, opts)
}

// stream is the reductions of one handler and key, and turn is one of them.
type stream struct {
	Method int
	Key    uint64
}

type turn struct {
	stream
	Number uint64
}

// spec is what the contributions to a reduction must agree on.
type spec[I comparable] struct {
	Op        kernel.Op
	Length    int
	Algorithm string
	Rooted    bool
	To        I
}

func (s spec[I]) String() string {
	text := fmt.Sprintf("%v of length %d", s.Op, s.Length)
	if s.Op == plan.Custom {
		text = fmt.Sprintf("Func of length %d", s.Length)
	}
	if s.Algorithm != "" {
		text += " using " + s.Algorithm
	}
	if s.Rooted {
		text += fmt.Sprintf(" to element %v", s.To)
	}
	return text
}

// arithmetic is how a reduction combines.
type arithmetic struct {
	kernel.Kernel
	number kernel.Number // zero for a Func
	// layout is that of an accumulator, or nil if the order of the operands matters.
	layout *element.Layout
	// identity is an accumulator that changes nothing, or nil if zeros are one.
	identity []byte
}

type arithmeticKey struct {
	element reflect.Type
	op      kernel.Op
}

var arithmetics sync.Map // arithmeticKey to *arithmetic

// arithmeticOf returns that of a built-in op.
func arithmeticOf(t reflect.Type, op kernel.Op) (*arithmetic, error) {
	if a, ok := arithmetics.Load(arithmeticKey{t, op}); ok {
		return a.(*arithmetic), nil
	}
	number := kernel.NumberOf(t)
	k, err := number.Kernel(t.String(), op)
	if err != nil {
		return nil, err
	}
	stable, sums := map[kernel.Op]kernel.Op{kernel.Sum: kernel.StableSum, kernel.StableSum: kernel.StableSum, kernel.Avg: kernel.StableAvg}[op]
	if sums {
		if k, err = number.Kernel(t.String(), stable); err != nil {
			return nil, err
		}
	}
	a := &arithmetic{Kernel: *k, number: number}
	if op != kernel.Prod || number.Type < kernel.Float16 {
		a.layout = element.Accumulators(fmt.Sprint(op, " of ", t), k)
	}
	if !sums {
		a.identity = a.widen(nil, memory.Start(number.Identity(op)), 1)
	}
	known, _ := arithmetics.LoadOrStore(arithmeticKey{t, op}, a)
	return known.(*arithmetic), nil
}

// widen appends the accumulators of n elements.
func (a *arithmetic) widen(sums []byte, elements unsafe.Pointer, n int) []byte {
	if a.Widen == nil || n == 0 {
		return append(sums, unsafe.Slice((*byte)(elements), n*a.ElemSize)...)
	}
	end := len(sums)
	sums = slices.Grow(sums, n*a.AccSize)[:end+n*a.AccSize]
	a.Widen(memory.Start(sums[end:]), elements, n)
	return sums
}

func (a *arithmetic) add(sums, more []byte, n int) {
	if n > 0 {
		a.Combine(memory.Start(sums), memory.Start(sums), memory.Start(sums), memory.Start(more), n)
	}
}

func (a *arithmetic) finish(sums []byte, n, inputs int) []byte {
	elements := sums
	if a.Finish != nil && n > 0 {
		elements = make([]byte, n*a.ElemSize)
		a.Finish(memory.Start(elements), memory.Start(sums), n, inputs)
	}
	a.number.Canonicalize(elements) // which NaN wins depends on the order
	return elements
}

// partial is what a rank's elements have contributed to a reduction.
type partial[I comparable] struct {
	spec spec[I]
	*arithmetic
	algorithm schedule.Algorithm
	// sums are combined, or else those of each of the indices in turn.
	sums    []byte
	indices []I
}

func contribute[I comparable, E, T any](ctx context.Context, p Proxy[I, E], name string, from I, s spec[I],
	f func(*E, context.Context, []T) error, src []T, op collective.Op, opts []collective.Option,
) error {
	n, h, _, err := identify(p, name, f)
	if err != nil {
		return err
	}
	defer n.core().Whole(name).End()
	call := engine.Call{Spec: engine.Spec{Collective: schedule.Allreduce}}
	typed.Slices(&call, n.core(), src, src, typed.Op(op))
	own, t := partial[I]{spec: s}, turn{stream: stream{Method: h.Index}}
	own.spec.Op, own.spec.Length = call.Op, len(src)
	if own.algorithm, t.Key = typed.Merge(opts); own.algorithm != nil {
		own.spec.Algorithm = own.algorithm.Name()
	}
	if call.Combiner != nil {
		own.arithmetic = &arithmetic{Kernel: kernel.Kernel{ElemSize: call.Type.Size(), AccSize: call.Type.Size(), Combine: call.Combiner.Combine}}
	} else {
		own.arithmetic, err = arithmeticOf(reflect.TypeFor[T](), call.Op)
	}
	if err := errors.Join(call.Invalid, call.Type.Err(), err); err != nil {
		return n.refuse(name, err)
	}
	epoch, err := n.object.Admit(ctx, name)
	if err != nil {
		return err
	}
	return n.contribute(epoch, name, from, t, &own, call.Src.Base)
}

func (n *node[I, E]) contribute(epoch *active.Epoch, call string, from I, t turn, own *partial[I], src unsafe.Pointer) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.machine.Find(from)
	if s == nil {
		return n.refuse(call, fmt.Errorf("element %v of collection %q is not on this rank", from, n.name))
	}
	notes := s.Value.note()
	earlier := notes.Awaited.of(t.stream)
	t.Number = max(n.started[t.stream], earlier.End)
	entry := count[I]{turn: t, Spec: own.spec, Inputs: 1, Live: 1, Holder: n.rank, Target: from == own.spec.To}
	sum := n.partials[t]
	if sum != nil && sum.spec != own.spec {
		err := n.disagreement(t, sum.spec, own.spec)
		epoch.Fail(err)
		return err.In(call)
	}
	if earlier.empty() {
		earlier.turn = t
	}
	notes.Awaited.set(turns{earlier.turn, t.Number + 1})
	if sum == nil {
		sum, entry.Ranks = new(*own), 1
		put(&n.partials, t, sum)
	}
	if length := own.spec.Length; sum.layout == nil {
		sum.sums, sum.indices = sum.widen(sum.sums, src, length), append(sum.indices, from)
	} else if entry.Ranks == 1 {
		sum.sums = sum.widen(nil, src, length)
	} else {
		n.widened = sum.widen(n.widened[:0], src, length)
		sum.add(sum.sums, n.widened, length)
	}
	n.enterCount(epoch, &n.report(epoch).Counts, entry)
	return nil
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (n *node[I, E]) describe(t turn) string {
	return fmt.Sprintf("the reduction for %s of collection %q with key %d", n.methods.All[t.Method].Name(), n.name, t.Key)
}

func (n *node[I, E]) disagreement(t turn, a, b spec[I]) *fault.Error {
	return n.failure(fault.ErrMismatch, "elements disagree on %s: one gave %v, another %v", n.describe(t), a, b)
}

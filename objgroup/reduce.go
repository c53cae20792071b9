package objgroup

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/typed"
)

// Allreduce starts [collective.Allreduce] under the epoch of ctx, and has every
// rank's object handle its dst with h. It does not wait. dst and src are the
// library's until h receives dst or the epoch returns.
//
// Reductions match across ranks by group, handler and [collective.Key], then by
// the order started, and complete in that order. One that some rank never starts
// fails the epoch.
func Allreduce[O, T any](ctx context.Context, p Proxy[O], h func(*O, context.Context, []T) error, dst, src []T,
	op collective.Op, opts ...collective.Option,
) error {
	return reduceSlices(ctx, p, schedule.Allreduce, h, dst, src, op, p.Comm().Rank(), opts)
}

// AllreduceData is [Allreduce] for any container.
func AllreduceData[O, T any, H datahandler.Handler[T]](ctx context.Context, p Proxy[O], h func(*O, context.Context, H) error, dst, src H,
	op collective.Op, opts ...collective.Option,
) error {
	return reduceHandlers[O, T](ctx, p, schedule.Allreduce, h, dst, src, op, p.Comm().Rank(), opts)
}

// Reduce is [Allreduce] with the result, and the call of h, on root alone.
// Elsewhere dst is ignored, and src is the library's until the epoch returns.
func Reduce[O, T any](ctx context.Context, p Proxy[O], h func(*O, context.Context, []T) error, dst, src []T,
	op collective.Op, root int, opts ...collective.Option,
) error {
	return reduceSlices(ctx, p, schedule.Reduce, h, dst, src, op, root, opts)
}

// ReduceData is [Reduce] for any container.
func ReduceData[O, T any, H datahandler.Handler[T]](ctx context.Context, p Proxy[O], h func(*O, context.Context, H) error, dst, src H,
	op collective.Op, root int, opts ...collective.Option,
) error {
	return reduceHandlers[O, T](ctx, p, schedule.Reduce, h, dst, src, op, root, opts)
}

// result is the call of a reduction's handler.
type result[O, R any] struct {
	object  *O
	handler func(*O, context.Context, R) error
	dst     R
	spare   *unsafe.Pointer
}

func (r *result[O, R]) Run(ctx context.Context) error {
	object, handler, dst := r.object, r.handler, r.dst
	r.dst = *new(R)
	atomic.StorePointer(r.spare, unsafe.Pointer(r))
	return handler(object, ctx, dst)
}

func reduceSlices[O, T any](ctx context.Context, p Proxy[O], kind schedule.Collective, h func(*O, context.Context, []T) error,
	dst, src []T, op collective.Op, root int, opts []collective.Option,
) error {
	var r active.Reduction
	g, err := aim(&r, p, kind, h, dst, root, opts)
	if err != nil {
		return err
	}
	typed.Slices(&r.Call, (*engine.Comm)(g.comm), typed.OnRoot(g.comm.Rank(), root, dst), src, typed.Op(op))
	return g.object.Reduce(ctx, &r)
}

func reduceHandlers[O, T any, H datahandler.Handler[T]](ctx context.Context, p Proxy[O], kind schedule.Collective, h func(*O, context.Context, H) error,
	dst, src H, op collective.Op, root int, opts []collective.Option,
) error {
	var r active.Reduction
	g, err := aim(&r, p, kind, h, dst, root, opts)
	if err != nil {
		return err
	}
	c := (*engine.Comm)(g.comm)
	typed.Handlers[T](&r.Call, c, typed.OnRoot[datahandler.Handler[T]](c.Rank(), root, dst), src, typed.Op(op))
	if run := typed.Offload(&r.Call, c, true); run != nil {
		r.Offload = c.OnStream(run)
	}
	return g.object.Reduce(ctx, &r)
}

// aim sets all of a reduction but its buffers and op. Only root gets a result, and in
// an allreduce every rank is that.
func aim[O, R any](r *active.Reduction, p Proxy[O], kind schedule.Collective, f func(*O, context.Context, R) error,
	dst R, root int, opts []collective.Option,
) (*group[O], error) {
	h, err := identify(p, plan.LabelOf(kind).Call, f)
	if err != nil {
		return nil, err
	}
	g := h.group
	r.Collective, r.Method = kind, h.Index
	if kind.Rooted() {
		r.Root = root
	}
	r.Algorithm, r.Key = typed.Merge(opts)
	if g.comm.Rank() == root {
		done := (*result[O, R])(atomic.SwapPointer(&h.spare, nil)) // a handler has one type of message
		if done == nil {
			done = new(result[O, R])
		}
		done.object, done.handler, done.dst, done.spare = g.local, f, dst, &h.spare
		r.Done = done
	}
	return g, nil
}

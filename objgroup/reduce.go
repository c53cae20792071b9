package objgroup

import (
	"context"
	"unsafe"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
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
	if len(opts) == 0 && len(dst) == len(src) {
		if m, err := identify(p, "", h); err == nil && m.group.object.TryAllreduce(ctx, m.Index, typed.Op(op).Code(), element.Of[T](), len(src),
			unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)),
			func(spare progress.Handler) progress.Handler { return renewResult(spare, m.group.local, h, dst) }) {
			return nil
		}
	}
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
}

func (r *result[O, R]) Run(ctx context.Context) error {
	object, handler, dst := r.object, r.handler, r.dst
	r.object, r.dst = nil, *new(R)
	return handler(object, ctx, dst)
}

// renewResult returns the call of a handler, in the memory of a spare if that is of its type.
func renewResult[O, R any](spare progress.Handler, object *O, f func(*O, context.Context, R) error, dst R) progress.Handler {
	r, ok := spare.(*result[O, R])
	if !ok {
		r = new(result[O, R])
	}
	r.object, r.handler, r.dst = object, f, dst
	return r
}

// start begins a reduction. Only root gets a result, and in an allreduce every rank is that.
func start[O, R any](ctx context.Context, g *group[O], r *active.Reduction, f func(*O, context.Context, R) error, dst R, root int) error {
	if g.comm.Rank() != root {
		return g.object.Reduce(ctx, r, nil)
	}
	return g.object.Reduce(ctx, r, func(spare progress.Handler) progress.Handler { return renewResult(spare, g.local, f, dst) })
}

func reduceSlices[O, T any](ctx context.Context, p Proxy[O], kind schedule.Collective, h func(*O, context.Context, []T) error,
	dst, src []T, op collective.Op, root int, opts []collective.Option,
) error {
	var r active.Reduction
	g, err := aim(&r, p, kind, h, root, opts)
	if err != nil {
		return err
	}
	typed.Slices(&r.Call, (*engine.Comm)(g.comm), typed.OnRoot(g.comm.Rank(), root, dst), src, typed.Op(op))
	return start(ctx, g, &r, h, dst, root)
}

func reduceHandlers[O, T any, H datahandler.Handler[T]](ctx context.Context, p Proxy[O], kind schedule.Collective, h func(*O, context.Context, H) error,
	dst, src H, op collective.Op, root int, opts []collective.Option,
) error {
	var r active.Reduction
	g, err := aim(&r, p, kind, h, root, opts)
	if err != nil {
		return err
	}
	c := (*engine.Comm)(g.comm)
	typed.Handlers[T](&r.Call, c, typed.OnRoot[datahandler.Handler[T]](c.Rank(), root, dst), src, typed.Op(op))
	if run := typed.Offload(&r.Call, c, true); run != nil {
		r.Offload = c.OnStream(run)
	}
	return start(ctx, g, &r, h, dst, root)
}

// aim sets all of a reduction but its buffers and op.
func aim[O, R any](r *active.Reduction, p Proxy[O], kind schedule.Collective, f func(*O, context.Context, R) error,
	root int, opts []collective.Option,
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
	return g, nil
}

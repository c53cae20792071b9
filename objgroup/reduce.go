package objgroup

import (
	"context"
	"sync"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/engine"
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
	return reduceSlices(ctx, p, schedule.Allreduce, h, dst, src, op, 0, opts)
}

// AllreduceData is [Allreduce] for any container.
func AllreduceData[O, T any, H datahandler.Handler[T]](ctx context.Context, p Proxy[O], h func(*O, context.Context, H) error, dst, src H,
	op collective.Op, opts ...collective.Option,
) error {
	return reduceHandlers[O, T](ctx, p, schedule.Allreduce, h, dst, src, op, 0, opts)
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
	pool    *sync.Pool
}

func (r *result[O, R]) Run(ctx context.Context) error {
	call := *r
	*r = result[O, R]{}
	call.pool.Put(r)
	return call.handler(call.object, ctx, call.dst)
}

func reduceSlices[O, T any](ctx context.Context, p Proxy[O], kind schedule.Collective, h func(*O, context.Context, []T) error,
	dst, src []T, op collective.Op, root int, opts []collective.Option,
) error {
	var r engine.Reduction
	g, err := aim(&r, p, kind, h, dst, root, opts)
	if err != nil {
		return err
	}
	if r.Done == nil {
		dst = nil
	}
	typed.Slices(&r.Call, (*engine.Comm)(g.comm), dst, src, typed.Op(op))
	return g.object.Reduce(ctx, &r)
}

func reduceHandlers[O, T any, H datahandler.Handler[T]](ctx context.Context, p Proxy[O], kind schedule.Collective, h func(*O, context.Context, H) error,
	dst, src H, op collective.Op, root int, opts []collective.Option,
) error {
	var r engine.Reduction
	g, err := aim(&r, p, kind, h, dst, root, opts)
	if err != nil {
		return err
	}
	var result datahandler.Handler[T]
	if r.Done != nil {
		result = dst
	}
	typed.Handlers[T](&r.Call, (*engine.Comm)(g.comm), result, src, typed.Op(op))
	r.Offload = typed.Offload(&r.Call, (*engine.Comm)(g.comm))
	return g.object.Reduce(ctx, &r)
}

// aim sets all of a reduction but its buffers and op. Done stays nil on a rank that
// gets no result.
func aim[O, R any](r *engine.Reduction, p Proxy[O], kind schedule.Collective, f func(*O, context.Context, R) error,
	dst R, root int, opts []collective.Option,
) (*group[O], error) {
	h, err := identify(p, engine.CallName(kind), f)
	if err != nil {
		return nil, err
	}
	g := h.group
	r.Collective, r.Root, r.Method = kind, root, h.index
	r.Algorithm, r.Key = typed.Merge(opts)
	if kind == schedule.Allreduce || g.comm.Rank() == root {
		done, ok := h.results.Get().(*result[O, R])
		if !ok {
			done = new(result[O, R])
		}
		*done = result[O, R]{g.local, f, dst, &h.results}
		r.Done = done
	}
	return g, nil
}

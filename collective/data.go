package collective

import (
	"context"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// AllreduceData is [Allreduce] for any container.
func AllreduceData[T any](ctx context.Context, c *runtime.Comm, dst, src datahandler.Handler[T], op Op, opts ...Option) error {
	return onHandlers(ctx, c, schedule.Allreduce, dst, src, op, 0, opts)
}

// ReduceData is [Reduce] for any container.
func ReduceData[T any](ctx context.Context, c *runtime.Comm, dst, src datahandler.Handler[T], op Op, root int, opts ...Option) error {
	return onHandlers(ctx, c, schedule.Reduce, typed.OnRoot(c.Rank(), root, dst), src, op, root, opts)
}

// ReduceScatterData is [ReduceScatter] for any container.
func ReduceScatterData[T any](ctx context.Context, c *runtime.Comm, dst, src datahandler.Handler[T], op Op, opts ...Option) error {
	return onHandlers(ctx, c, schedule.ReduceScatter, dst, src, op, 0, opts)
}

// BroadcastData is [Broadcast] for any container.
func BroadcastData[T any](ctx context.Context, c *runtime.Comm, buf datahandler.Handler[T], root int, opts ...Option) error {
	return onHandlers(ctx, c, schedule.Broadcast, buf, nil, Op{}, root, opts)
}

// AllgatherData is [Allgather] for any container.
func AllgatherData[T any](ctx context.Context, c *runtime.Comm, dst, src datahandler.Handler[T], opts ...Option) error {
	return onHandlers(ctx, c, schedule.Allgather, dst, src, Op{}, 0, opts)
}

// AlltoallData is [Alltoall] for any container.
func AlltoallData[T any](ctx context.Context, c *runtime.Comm, dst, src datahandler.Handler[T], opts ...Option) error {
	return onHandlers(ctx, c, schedule.Alltoall, dst, src, Op{}, 0, opts)
}

func onHandlers[T any](ctx context.Context, c *runtime.Comm, kind schedule.Collective, dst, src datahandler.Handler[T], op Op, root int, opts []Option) error {
	if dst, ok := typed.Contiguous(dst); ok {
		if src, ok := typed.Contiguous(src); ok {
			return onSlices(ctx, c, kind, dst, src, op, root, opts)
		}
	}
	if dst, ok := dst.(*datahandler.View[T]); ok && kind == schedule.Allreduce {
		if src, ok := src.(*datahandler.View[T]); ok {
			if ran, err := allreduceShortViews(ctx, c, dst, src, op, opts); ran {
				return err
			}
		}
	}
	var call engine.Call
	aim(&call, kind, root, opts)
	typed.Handlers(&call, (*engine.Comm)(c), dst, src, typed.Op(op))
	if ctx == nil {
		call.Invalid = fault.ErrNilContext
	}
	if run := typed.Offload(&call, (*engine.Comm)(c)); run != nil {
		defer (*engine.Comm)(c).Whole(call.Name()).End()
		return run(ctx, (*engine.Comm)(c))
	}
	return (*engine.Comm)(c).Collective(ctx, &call)
}

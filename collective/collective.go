// Package collective has the blocking operations in which all ranks of a
// communicator take part. [runtime.Comm.Go] runs any of them in the background.
//
// All ranks call the same collectives in the same order, with the same length,
// element type, op, root and algorithm. Ranks that differ get an error that
// names both values. An element is any type without pointers.
//
// src is left unchanged, unless the call is in place: dst and src are the same
// or, where their lengths differ, the shorter is the rank's own block of the
// longer. Any other overlap is an error.
//
// Every rank receives the same bits, and they depend only on the inputs, the
// number of ranks and which ranks share a host.
package collective

import (
	"context"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// Allreduce combines the ranks' src, element by element, into dst on every rank.
func Allreduce[T any](ctx context.Context, c *runtime.Comm, dst, src []T, op Op, opts ...Option) error {
	return onSlices(ctx, c, schedule.Allreduce, dst, src, op, 0, opts)
}

// Reduce is [Allreduce] with the result on root alone. Elsewhere dst is ignored.
func Reduce[T any](ctx context.Context, c *runtime.Comm, dst, src []T, op Op, root int, opts ...Option) error {
	return onSlices(ctx, c, schedule.Reduce, typed.OnRoot(c.Rank(), root, dst), src, op, root, opts)
}

// ReduceScatter is [Allreduce] with block i of the result on rank i alone.
// src is c.Size() times as long as dst.
func ReduceScatter[T any](ctx context.Context, c *runtime.Comm, dst, src []T, op Op, opts ...Option) error {
	return onSlices(ctx, c, schedule.ReduceScatter, dst, src, op, 0, opts)
}

// Scan combines src of ranks 0 to i into dst on rank i.
func Scan[T any](ctx context.Context, c *runtime.Comm, dst, src []T, op Op, opts ...Option) error {
	return onSlices(ctx, c, schedule.Scan, dst, src, op, 0, opts)
}

// ExclusiveScan combines src of ranks 0 to i-1 into dst on rank i. On rank 0 it
// leaves dst as it is.
func ExclusiveScan[T any](ctx context.Context, c *runtime.Comm, dst, src []T, op Op, opts ...Option) error {
	return onSlices(ctx, c, schedule.ExclusiveScan, dst, src, op, 0, opts)
}

// Broadcast copies buf from root to every other rank.
func Broadcast[T any](ctx context.Context, c *runtime.Comm, buf []T, root int, opts ...Option) error {
	return onSlices(ctx, c, schedule.Broadcast, buf, nil, Op{}, root, opts)
}

// Allgather copies src of rank i to block i of dst on every rank. dst is c.Size()
// times as long as src.
func Allgather[T any](ctx context.Context, c *runtime.Comm, dst, src []T, opts ...Option) error {
	return onSlices(ctx, c, schedule.Allgather, dst, src, Op{}, 0, opts)
}

// Gather is [Allgather] with the result on root alone. Elsewhere dst is ignored.
func Gather[T any](ctx context.Context, c *runtime.Comm, dst, src []T, root int, opts ...Option) error {
	return onSlices(ctx, c, schedule.Gather, typed.OnRoot(c.Rank(), root, dst), src, Op{}, root, opts)
}

// Scatter copies block i of root's src to dst on rank i. On root, src is
// c.Size() times as long as dst. Elsewhere it is ignored.
func Scatter[T any](ctx context.Context, c *runtime.Comm, dst, src []T, root int, opts ...Option) error {
	return onSlices(ctx, c, schedule.Scatter, dst, typed.OnRoot(c.Rank(), root, src), Op{}, root, opts)
}

// Alltoall copies block j of src on rank i to block i of dst on rank j. Both
// consist of c.Size() blocks of one length.
func Alltoall[T any](ctx context.Context, c *runtime.Comm, dst, src []T, opts ...Option) error {
	return onSlices(ctx, c, schedule.Alltoall, dst, src, Op{}, 0, opts)
}

// Barrier returns once every rank has called it.
func Barrier(ctx context.Context, c *runtime.Comm, opts ...Option) error {
	if len(opts) == 0 {
		if ran, err := coll.Repeat[struct{}](ctx, (*engine.Comm)(c).Channel(), schedule.Barrier, 0, 0, nil, nil); ran {
			return err
		}
	}
	var call engine.Call
	aim(&call, schedule.Barrier, 0, opts)
	return (*engine.Comm)(c).Collective(ctx, &call)
}

func aim(call *engine.Call, kind schedule.Collective, root int, opts []Option) {
	call.Collective, call.Root = kind, root
	if len(opts) > 0 {
		call.Algorithm, _ = typed.Merge(opts)
	}
}

func onSlices[T any](ctx context.Context, c *runtime.Comm, kind schedule.Collective, dst, src []T, op Op, root int, opts []Option) error {
	if len(opts) == 0 {
		if ran, err := coll.Repeat(ctx, (*engine.Comm)(c).Channel(), kind, typed.Op(op).Code(), root, dst, src); ran {
			return err
		}
	}
	var call engine.Call
	aim(&call, kind, root, opts)
	typed.Slices(&call, (*engine.Comm)(c), dst, src, typed.Op(op))
	return (*engine.Comm)(c).Collective(ctx, &call)
}

package collective

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// AllgatherV is [Allgather] for a src of any length on each rank. It returns all
// of them in rank order, and their lengths.
//
// Like the other uneven collectives, it puts its result in dst's array if that
// has the capacity, and otherwise in a new one. dst may be nil, and must not
// overlap src.
func AllgatherV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, opts ...Option) (all []T, counts []int, err error) {
	u := newUneven(c, schedule.AllgatherV, 0)
	for rank := range u.send {
		u.send[rank] = len(src)
	}
	if err := u.exchangeCounts(ctx, c, schedule.Allgather, u.recv, u.send[:1], nil); err != nil {
		return nil, nil, err
	}
	return transfer(ctx, c, u, dst, src, opts)
}

// GatherV is [AllgatherV] with the result on root alone. Elsewhere it is empty.
func GatherV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, root int, opts ...Option) (all []T, counts []int, err error) {
	u := newUneven(c, schedule.GatherV, root)
	u.send[0] = len(src)
	if err := u.exchangeCounts(ctx, c, schedule.Gather, typed.OnRoot(c.Rank(), root, u.recv), u.send[:1], nil); err != nil {
		return nil, nil, err
	}
	u.send[0], u.send[root] = 0, len(src)
	if all, counts, err = transfer(ctx, c, u, dst, src, opts); c.Rank() != root {
		counts = nil
	}
	return all, counts, err
}

// ScatterV cuts root's src into consecutive blocks of counts[i] elements, and
// returns block i on rank i. Elsewhere src and counts are ignored.
func ScatterV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, counts []int, root int, opts ...Option) ([]T, error) {
	u := newUneven(c, schedule.ScatterV, root)
	var invalid error
	if c.Rank() == root {
		u.send, invalid = counts, checkCounts(counts, c.Size(), len(src))
	} else {
		src = nil
	}
	if err := u.exchangeCounts(ctx, c, schedule.Scatter, u.recv[:1], typed.OnRoot(c.Rank(), root, u.send), invalid); err != nil {
		return nil, err
	}
	u.recv[0], u.recv[root] = 0, u.recv[0]
	dst, _, err := transfer(ctx, c, u, dst, src, opts)
	return dst, err
}

// AlltoallV cuts src into consecutive blocks of counts[i] elements, and sends
// block i to rank i. It returns the blocks received in rank order, and their
// lengths.
func AlltoallV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, counts []int, opts ...Option) (received []T, receivedCounts []int, err error) {
	u := newUneven(c, schedule.AlltoallV, 0)
	u.send = counts
	if err := u.exchangeCounts(ctx, c, schedule.Alltoall, u.recv, u.send, checkCounts(counts, c.Size(), len(src))); err != nil {
		return nil, nil, err
	}
	return transfer(ctx, c, u, dst, src, opts)
}

// uneven is a collective whose ranks first tell each other their counts.
type uneven struct {
	kind       schedule.Collective
	root       int
	send, recv []int
}

func newUneven(c *runtime.Comm, kind schedule.Collective, root int) uneven {
	size := max(c.Size(), 1) // a nil communicator is refused with the counts
	counts := make([]int, 2*size)
	return uneven{kind: kind, root: root, send: counts[:size], recv: counts[size:]}
}

func checkCounts(counts []int, ranks, length int) error {
	if len(counts) != ranks {
		return fmt.Errorf("there are %d counts for %d ranks", len(counts), ranks)
	}
	if slices.Min(counts) < 0 || slices.Max(counts) > length || sum(counts) != length {
		return fmt.Errorf("counts %v do not cut up a src of length %d", counts, length)
	}
	return nil
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (u uneven) exchangeCounts(ctx context.Context, c *runtime.Comm, kind schedule.Collective, dst, src []int, invalid error) error {
	call := engine.Call{Spec: engine.Spec{Collective: kind, Root: u.root, Label: plan.LabelOf(u.kind)}, Invalid: invalid}
	if invalid == nil && c != nil {
		typed.Slices(&call, (*engine.Comm)(c), dst, src, typed.Op{})
	}
	return (*engine.Comm)(c).Collective(ctx, &call)
}

func transfer[T any](ctx context.Context, c *runtime.Comm, u uneven, dst, src []T, opts []Option) ([]T, []int, error) {
	total := sum(u.recv)
	dst = slices.Grow(dst[:0], total)[:total]
	call := engine.Call{Counts: plan.Counts{Send: u.send, Recv: u.recv}}
	aim(&call, u.kind, u.root, opts)
	typed.Slices(&call, (*engine.Comm)(c), dst, src, typed.Op{})
	if err := (*engine.Comm)(c).Collective(ctx, &call); err != nil {
		return nil, nil, err
	}
	return dst, u.recv, nil
}

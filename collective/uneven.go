package collective

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/coll"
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
	var u uneven
	u.begin(c, schedule.AllgatherV, 0)
	for rank := range u.Counts.Send {
		u.Counts.Send[rank] = len(src)
	}
	if known, ok := typed.CountsOf(opts); ok {
		u.expect(c, known, len(src))
	} else {
		u.Exchange, u.Learnt, u.Told = schedule.Allgather, u.Counts.Recv, u.Counts.Send[:1]
	}
	return transfer(ctx, c, &u, dst, src, opts)
}

// GatherV is [AllgatherV] with the result on root alone. Elsewhere it is empty.
func GatherV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, root int, opts ...Option) (all []T, counts []int, err error) {
	var u uneven
	u.begin(c, schedule.GatherV, root)
	sent := u.ofRoot(u.Counts.Send)
	sent[0] = len(src)
	if known, ok := typed.CountsOf(opts); ok {
		if u.Counted = true; c.Rank() == root {
			u.expect(c, known, len(src))
		}
	} else {
		u.Exchange, u.Learnt, u.Told = schedule.Gather, typed.OnRoot(c.Rank(), root, u.Counts.Recv), sent
	}
	if all, counts, err = transfer(ctx, c, &u, dst, src, opts); c.Rank() != root {
		counts = nil
	}
	return all, counts, err
}

// ScatterV cuts root's src into consecutive blocks of counts[i] elements, and
// returns block i on rank i. Elsewhere src and counts are ignored.
func ScatterV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, counts []int, root int, opts ...Option) ([]T, error) {
	var u uneven
	u.begin(c, schedule.ScatterV, root)
	if c.Rank() == root {
		u.Counts.Send, u.invalid = counts, checkCounts(counts, c.Size(), len(src))
	} else {
		src = nil
	}
	if known, ok := typed.CountsOf(opts); ok {
		if u.accept(c, known) {
			u.ofRoot(u.Counts.Recv)[0] = known[c.Rank()]
			if c.Rank() == root {
				u.compare(counts[root], known[root])
			}
		}
	} else {
		u.Exchange, u.Learnt, u.Told = schedule.Scatter, u.ofRoot(u.Counts.Recv), typed.OnRoot(c.Rank(), root, u.Counts.Send)
	}
	dst, _, err := transfer(ctx, c, &u, dst, src, opts)
	return dst, err
}

// AlltoallV cuts src into consecutive blocks of counts[i] elements, and sends
// block i to rank i. It returns the blocks received in rank order, and their
// lengths.
func AlltoallV[T any](ctx context.Context, c *runtime.Comm, dst, src []T, counts []int, opts ...Option) (received []T, receivedCounts []int, err error) {
	var u uneven
	u.begin(c, schedule.AlltoallV, 0)
	u.Counts.Send, u.invalid = counts, checkCounts(counts, c.Size(), len(src))
	if known, ok := typed.CountsOf(opts); ok {
		if c != nil && u.invalid == nil {
			u.expect(c, known, counts[c.Rank()])
		}
	} else {
		u.Exchange, u.Learnt, u.Told = schedule.Alltoall, u.Counts.Recv, u.Counts.Send
	}
	return transfer(ctx, c, &u, dst, src, opts)
}

// uneven is a collective whose ranks first tell each other their counts, unless they know them.
type uneven struct {
	coll.Uneven
	invalid error
}

func (u *uneven) begin(c *runtime.Comm, kind schedule.Collective, root int) {
	size := max(c.Size(), 1) // a nil communicator is refused with the counts
	counts := make([]int, 2*size)
	u.Collective, u.Root, u.Counts.Send, u.Counts.Recv = kind, root, counts[:size], counts[size:]
}

// ofRoot returns root's place among counts. A root that is out of range gets any, since
// the call is refused.
func (u *uneven) ofRoot(counts []int) []int { return counts[min(max(u.Root, 0), len(counts)-1):][:1] }

// mostCounted bounds the sum of the option Counts, far above any machine's memory.
const mostCounted = 1 << 44

// accept takes the option Counts, and reports whether the call is still valid.
func (u *uneven) accept(c *runtime.Comm, known []int) bool {
	u.Counted = true
	switch {
	case c == nil || u.invalid != nil:
		return false
	case len(known) != c.Size():
		u.invalid = fmt.Errorf("option Counts has %d counts for %d ranks", len(known), c.Size())
	case slices.Min(known) < 0 || int64(slices.Max(known)) > mostCounted/int64(len(known)):
		u.invalid = fmt.Errorf("option Counts has counts from %d to %d, which cannot be lengths", slices.Min(known), slices.Max(known))
	}
	return u.invalid == nil
}

// expect is accept for a rank that receives from all, and sends own elements to itself.
func (u *uneven) expect(c *runtime.Comm, known []int, own int) {
	if u.accept(c, known) {
		copy(u.Counts.Recv, known)
		u.compare(own, known[c.Rank()])
	}
}

// compare checks the one count that no message carries: a rank's for itself.
func (u *uneven) compare(sent, expected int) {
	if sent != expected {
		u.invalid = coll.Miscount{Sent: sent, Expected: expected}
	}
}

func checkCounts(counts []int, ranks, length int) error {
	if len(counts) != ranks {
		return fmt.Errorf("there are %d counts for %d ranks", len(counts), ranks)
	}
	if ranks > 0 && (slices.Min(counts) < 0 || slices.Max(counts) > length || sum(counts) != length) {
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

// prepare returns the place of the result, and the call that fills it.
func prepare[T any](c *engine.Comm, u *uneven, dst, src []T) ([]T, engine.Call) {
	call := engine.Call{
		Spec:   engine.Spec{Collective: u.Collective, Root: u.Root, Counted: u.Counted},
		Counts: u.Counts, Invalid: u.invalid,
	}
	if u.invalid == nil {
		total := sum(u.Counts.Recv)
		dst = slices.Grow(dst[:0], total)[:total]
		typed.Slices(&call, c, dst, src, typed.Op{})
	}
	return dst, call
}

func transfer[T any](ctx context.Context, c *runtime.Comm, u *uneven, dst, src []T, opts []Option) ([]T, []int, error) {
	if algorithm, _ := typed.Merge(opts); algorithm == nil && u.invalid == nil {
		if result, ran, err := coll.RunUneven(ctx, (*engine.Comm)(c).Channel(), &u.Uneven, dst, src); err != nil {
			return nil, nil, err
		} else if ran {
			return result, u.Counts.Recv, nil
		}
	}
	return transferChecked(ctx, c, u, dst, src, opts)
}

func transferChecked[T any](ctx context.Context, c *runtime.Comm, u *uneven, dst, src []T, opts []Option) ([]T, []int, error) {
	defer (*engine.Comm)(c).Whole(plan.LabelOf(u.Collective).Call).End()
	if !u.Counted {
		s := steps{comm: (*engine.Comm)(c), label: plan.LabelOf(u.Collective), root: u.Root, invalid: u.invalid}
		if err := step(ctx, s, u.Exchange, u.Learnt, u.Told, Op{}); err != nil {
			return nil, nil, err
		}
	}
	dst, call := prepare((*engine.Comm)(c), u, dst, src)
	aim(&call, u.Collective, u.Root, opts)
	if a := call.Algorithm; u.Counted && a != nil && a != schedule.Direct {
		// Where blocks are passed along, two wrong counts could add up to a right one.
		call.Invalid = fmt.Errorf("option Counts needs algorithm %s, not %s", schedule.Direct.Name(), a.Name())
	}
	if err := (*engine.Comm)(c).Collective(ctx, &call); err != nil {
		return nil, nil, err
	}
	return dst, u.Counts.Recv, nil
}

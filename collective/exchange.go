package collective

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// Exchange sends out[r] to rank r, and returns what came, by sender. No rank needs to know
// who will send to it. All ranks call it, also those with nothing to send. An empty slice
// arrives as an empty slice. The slices of out may overlap, and the results are new.
//
// A rank sends one message to each partner, and at most 2⌈log2 c.Size()⌉ that pass on
// who sends how much to whom.
func Exchange[T any](ctx context.Context, c *runtime.Comm, out map[int][]T) (map[int][]T, error) {
	defer (*engine.Comm)(c).Whole("Exchange").End()
	layout := element.Of[T]()
	x := exchange{steps: steps{
		comm: (*engine.Comm)(c), label: typed.Label(engine.Label{Call: "Exchange", Element: layout}), invalid: layout.Err(),
	}, rank: c.Rank(), size: c.Size()}
	own := make([]notice, 0, len(out))
	for to, block := range out {
		if to < 0 || to >= x.size {
			x.invalid = fmt.Errorf("rank %d is out of range for %d ranks", to, x.size)
		}
		own = append(own, notice{from: int32(x.rank), to: int32(to), count: len(block)})
	}
	if x.invalid != nil || c == nil {
		return nil, x.agree(ctx)
	}
	due, err := x.route(ctx, slices.Clone(own))
	if err != nil {
		return nil, err
	}

	to, from := x.messages(own), x.messages(due)
	var blocks [][]T
	var sends, receives []int
	for _, n := range to {
		blocks, sends = append(blocks, out[int(n.to)]), append(sends, int(n.to), n.count)
	}
	total := 0
	for _, n := range from {
		receives, total = append(receives, int(n.from), n.count), total+n.count
	}
	received := make([]T, total)
	if err := x.transfer(ctx, blocksRound, layout, memory.Of(received), typed.Joined(blocks), plan.WithPartners(sends, receives)); err != nil {
		return nil, err
	}

	in := make(map[int][]T, len(due))
	for _, n := range due {
		in[int(n.from)] = []T{}
	}
	for _, n := range from {
		in[int(n.from)], received = received[:n.count:n.count], received[n.count:]
	}
	if block := out[x.rank]; len(block) > 0 {
		in[x.rank] = slices.Clone(block)
	}
	return in, nil
}

// notice tells a rank of a block that it will get.
type notice struct {
	from, to int32
	count    int
}

// bundle is the first message of a round. It has a fixed length, so that its receiver can
// expect it, and is short enough to ride in a ring.
type bundle struct {
	// total counts the notices of the round. Those that do not fit follow in one message.
	total int
	first [15]notice
}

// These follow the rounds that pass on bundles, in the numbering of plan.Spec.Round.
const (
	surplusRound = math.MaxUint8 - iota
	blocksRound
)

type exchange struct {
	steps
	rank, size int
}

// distance returns how many ranks up, around the ring, a notice has to go.
func (x *exchange) distance(n notice) int { return (int(n.to) - int(n.from) + x.size) % x.size }

// route returns the notices for this rank. As in Bruck's alltoall, round k moves a notice
// 2^k ranks up if its distance has that bit. Each rank thereby hears from all, so a fault on
// one fails the call everywhere.
func (x *exchange) route(ctx context.Context, held []notice) ([]notice, error) {
	var leaving []notice
	bundles, layout := make([]bundle, 2), element.Of[bundle]()
	out, in := &bundles[0], &bundles[1]
	for round, stride := uint8(1), 1; stride < x.size; round, stride = round+1, 2*stride {
		to, from := (x.rank+stride)%x.size, (x.rank-stride+x.size)%x.size
		leaving = leaving[:0]
		held = slices.DeleteFunc(held, func(n notice) bool {
			leaves := x.distance(n)&stride != 0
			if leaves {
				leaving = append(leaving, n)
			}
			return leaves
		})
		out.total = len(leaving)
		surplus := leaving[copy(out.first[:], leaving):]
		if err := x.transfer(ctx, round, layout, memory.Of(bundles[1:]), memory.Of(bundles[:1]), partners(to, 1, from, 1)); err != nil {
			return nil, err
		}
		// Calls are numbered, so a rank makes this one even if it has no message in it.
		start := len(held)
		held = slices.Grow(held, in.total)[:start+in.total]
		rest := held[start+copy(held[start:], in.first[:]):]
		counts := partners(to, len(surplus), from, len(rest))
		if err := x.transfer(ctx, surplusRound, element.Of[notice](), memory.Of(rest), memory.Of(surplus), counts); err != nil {
			return nil, err
		}
	}
	return held, nil
}

// partners returns the counts of at most one send and one receive.
func partners(to, sent, from, received int) plan.Counts {
	pairs := []int{to, sent, from, received}
	return plan.WithPartners(pairs[:2*min(sent, 1)], pairs[2:][:2*min(received, 1)])
}

// messages returns the notices of blocks that have to travel, by distance. Senders and
// receivers keep to that order, so the nearest message that is left can always go.
func (x *exchange) messages(notices []notice) []notice {
	travelling := slices.DeleteFunc(slices.Clone(notices), func(n notice) bool { return n.count == 0 || n.from == n.to })
	slices.SortFunc(travelling, func(a, b notice) int { return cmp.Compare(x.distance(a), x.distance(b)) })
	return travelling
}

func (x *exchange) transfer(ctx context.Context, round uint8, layout *element.Layout, dst, src engine.Memory, counts plan.Counts) error {
	spec := engine.Spec{Collective: schedule.AlltoallV, Round: round, Type: layout}
	return x.run(ctx, &engine.Call{Spec: spec, Dst: dst, Src: src, Counts: counts})
}

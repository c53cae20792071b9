package schedule

import (
	"fmt"
	"math/bits"
)

// Radix returns recursive multiplying: ⌈log_k p⌉ rounds, in each of which groups of k
// ranks exchange all n bytes, so that a rank sends k-1 messages in the time of one
// latency. The last round's groups may be smaller. Ranks that fill no group first hand
// their input to a neighbour and last get the result from it, which adds two rounds.
//
// It serves allreduce and barrier, in rank order, and is named as in "radix(k=4)". If k
// is a power of two, so are all groups, and it evaluates the canonical tree.
func Radix(k int) Algorithm { return radix{k} }

type radix struct{ k int }

func (a radix) Name() string { return fmt.Sprintf("radix(k=%d)", a.k) }

func (a radix) String() string { return a.Name() }

func (a radix) Schedule(p Params) (Schedule, error) { return scheduleStaged(a, p) }

func (a radix) With(parameter string, value int) (Algorithm, error) {
	if parameter != "k" {
		return nil, fmt.Errorf("there is no parameter %q, only k", parameter)
	}
	_, err := radix{value}.stages()
	return radix{value}, err
}

func (a radix) stages() (*flat, error) {
	if a.k < 2 {
		return nil, fmt.Errorf("k is %d: it must be at least 2", a.k)
	}
	return &flat{name: a.Name(), allreduce: a.allreduce, barrier: emptyAllreduce(a.allreduce)}, nil
}

// fold seats over half of the ranks: a power of k, times the size of the last groups.
func (a radix) fold(size int) fold {
	if size > a.k && bits.OnesCount(uint(a.k)) == 1 {
		return newFold(size, 0)
	}
	power := 1
	for power <= size/a.k {
		power *= a.k
	}
	return fold{seats: size - size%power, pairs: size % power}
}

func (a radix) allreduce(g group, out, in run) {
	f := a.fold(g.size)
	if g.delegate(f, out, in) {
		return
	}
	held, acc, seat := in, g.accumulator(out, in), f.seat(g.rank)
	if mate, paired := f.mate(g.rank); paired {
		g.absorb(mate, acc, held)
		held = acc
	}
	scratch, end := g.work, g.work
	for d := 1; d < f.seats; d *= min(a.k, f.seats/d) {
		size := min(a.k, f.seats/d)
		if d*size == f.seats {
			acc = out
		}
		g.work = scratch // every round has the same
		place := seat / d % size
		round := group{g.builder, place, size, func(i int) int { return g.member(f.holder(seat + (i-place)*d)) }}
		e := newEvaluation(round, acc, held)
		e.visit(e.all(), func(peer int) { round.send(peer, held) })
		e.reduce(e.all(), result)
		held, end = acc, max(end, g.work)
	}
	g.work = end
	g.unfold(f, out)
}

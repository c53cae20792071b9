package profile

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// Blame divides the time that all ranks have waited among its first causes.
type Blame struct {
	// Caused is by rank.
	Caused []time.Duration
	// Mutual is the time in which ranks waited for each other, as they do while data is under way.
	Mutual time.Duration
}

// replay goes back through the waits. Each passes its cost to the waits that held its peer up
// since the two were in step, as far as those make up its length. The rest is the peer's fault.
type replay struct {
	sieve Sieve
	ranks []Waits
	// costs are those of the kept waits that have yet to be passed on, and caused and mutual
	// where the others have ended, in nanoseconds.
	costs  [][]float64
	caused []float64
	mutual float64
}

type waitIndex struct{ rank, wait int32 }

// passes bounds how often a cost may move to a wait that ends later. That happens when clocks
// differ, and for ever in a cycle.
const passes = 32

// Assign finds the first causes of the waits of all ranks.
func Assign(ranks []Waits) Blame {
	r := replay{ranks: ranks, costs: make([][]float64, len(ranks)), caused: make([]float64, len(ranks))}
	var order []waitIndex
	for rank := range ranks {
		r.sieve = r.sieve.join(ranks[rank].Sieve)
		for i := range ranks[rank].Kept {
			order = append(order, waitIndex{int32(rank), int32(i)})
		}
	}
	end := func(i waitIndex) time.Duration { return ranks[i.rank].Kept[i.wait].End }
	slices.SortFunc(order, func(a, b waitIndex) int { return cmp.Compare(end(b), end(a)) })
	r.weigh()
	for pass, moved := 0, true; moved; pass++ {
		moved = false
		for _, i := range order {
			cost := r.costs[i.rank][i.wait]
			r.costs[i.rank][i.wait] = 0
			if pass == passes || cost < 1 {
				r.mutual += cost
			} else {
				r.passOn(int(i.rank), ranks[i.rank].Kept[i.wait], cost)
				moved = true
			}
		}
	}
	blame := Blame{Caused: make([]time.Duration, len(ranks)), Mutual: time.Duration(r.mutual)}
	for rank, cost := range r.caused {
		blame.Caused[rank] = time.Duration(cost)
	}
	return blame
}

// weigh gives a long wait its length. The time of all others is shared among the sample: the
// second half of each window, whose first half is there to explain it.
func (r *replay) weigh() {
	s, short, sampled := r.sieve, 0.0, 0.0
	sample := func(w Wait) float64 { return float64(s.seen(w.Begin, w.End, s.Window/2)) }
	for rank := range r.ranks {
		short += float64(r.ranks[rank].shorter(s.Long))
		for _, w := range r.ranks[rank].Kept {
			if w.length() < s.Long {
				sampled += sample(w)
			}
		}
	}
	for rank := range r.ranks {
		r.costs[rank] = make([]float64, len(r.ranks[rank].Kept))
		for i, w := range r.ranks[rank].Kept {
			if w.length() >= s.Long {
				r.costs[rank][i] = float64(w.length())
			} else if sampled > 0 {
				r.costs[rank][i] = sample(w) * short / sampled
			}
		}
	}
}

func (r *replay) passOn(rank int, w Wait, cost float64) {
	theirs := r.ranks[w.Peer].Kept
	first := sort.Search(len(theirs), func(i int) bool { return theirs[i].End > w.Since })
	theirs = theirs[first:]
	theirs = theirs[:sort.Search(len(theirs), func(i int) bool { return theirs[i].Begin >= w.End })]
	overlap := func(v Wait) time.Duration {
		from := w.Since
		if v.Peer == rank { // an earlier wait for this rank has only brought the two into step
			from = w.Begin
		}
		return max(min(v.End, w.End)-max(v.Begin, from), 0)
	}
	var held, heldInWindows time.Duration
	for _, v := range theirs {
		held += overlap(v)
		heldInWindows += r.sieve.seen(max(v.Begin, w.Begin), min(v.End, w.End), 0)
	}
	if held == 0 {
		r.caused[w.Peer] += cost
		return
	}
	excused := float64(held) / float64(w.length())
	if seen := r.sieve.seen(w.Begin, w.End, 0); seen > 0 { // between windows, short waits are missing
		excused = max(excused, float64(heldInWindows)/float64(seen))
	}
	excused = min(excused, 1)
	r.caused[w.Peer] += cost * (1 - excused)
	for i, v := range theirs {
		if share := cost * excused * float64(overlap(v)) / float64(held); v.Peer == rank {
			r.mutual += share
		} else {
			r.costs[w.Peer][first+i] += share
		}
	}
}

package schedule

import "fmt"

// A due is n consecutive elements of a result: those from element on, of the
// inputs of the ranks in from.
type due struct {
	n, element int
	from       subtree
}

// dues lists what the rank's Dst must hold in the end, in order.
func (t *tracer) dues(r *tracedRank) []due {
	switch r.Collective {
	case Barrier:
		return nil
	case Broadcast:
		return []due{{r.Count, 0, subtree{r.Root, r.Root + 1}}}
	case ReduceScatter:
		return []due{{r.Count, r.Rank * r.Count, subtree{0, r.Size}}}
	case Allreduce, Reduce, Scan, ExclusiveScan:
		if _, n := r.Lengths(); r.Inputs() > 0 {
			return []due{{n, 0, subtree{0, r.Inputs()}}}
		}
		return nil
	}
	all := make([]due, r.Size)
	for from := range all {
		all[from] = due{r.blockLength(from, r.Rank), 0, subtree{from, from + 1}}
		switch r.Collective {
		case Scatter, Alltoall:
			all[from].element = r.Rank * r.Count
		case ScatterV, AlltoallV:
			all[from].element = sum(t.ranks[from].SendCounts[:r.Rank])
		}
	}
	return all
}

// verify compares the rank's Dst with what is due, and returns its contents.
func (t *tracer) verify(r *tracedRank) (result []stretch, err error) {
	offset := 0
	for _, want := range t.dues(r) {
		value, err := r.read(Place{Dst, offset}, want.n)
		if err != nil {
			return nil, err
		}
		for _, s := range value {
			got := subtree{s.term.lo, s.term.hi + 1}
			if got != want.from || s.term.count != got.hi-got.lo || s.element != want.element+s.offset {
				return nil, fmt.Errorf("dst[%d] holds element %d of %v, not element %d of %v",
					offset+s.offset, s.element, got, want.element+s.offset, want.from)
			}
		}
		result, offset = append(result, value...), offset+want.n
	}
	return result, nil
}

func (s subtree) String() string {
	if s.leaf() {
		return fmt.Sprintf("rank %d", s.lo)
	}
	return fmt.Sprintf("ranks %d to %d", s.lo, s.hi-1)
}

func commonTree(result []stretch) string {
	if len(result) == 0 {
		return ""
	}
	for _, s := range result {
		if s.term != result[0].term {
			return ""
		}
	}
	return result[0].term.String()
}

// divergence describes the first element of an allreduce that a rank associates unlike
// rank 0, if any. The two results may be cut differently.
func divergence(first, own []stretch, rank int) string {
	for len(first) > 0 && len(own) > 0 {
		a, b := first[0], own[0]
		if a.term.sorted != b.term.sorted {
			return fmt.Sprintf("dst[%d] is %v on rank 0, but %v on rank %d", max(a.offset, b.offset), a.term, b.term, rank)
		}
		if a.end() <= b.end() {
			first = first[1:]
		}
		if b.end() <= a.end() {
			own = own[1:]
		}
	}
	return ""
}

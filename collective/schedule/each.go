package schedule

import (
	"fmt"
	"iter"
)

// Each yields the schedules of all ranks in order, and stops after an error. It
// ignores p.Rank. The counts of one rank do not determine those of the others, so
// it also ignores p.SendCounts and p.RecvCounts: an uneven collective gets blocks
// of several lengths, from none to twice p.Count and one more.
func Each(a Algorithm, p Params) iter.Seq2[Schedule, error] {
	return func(yield func(Schedule, error) bool) {
		schedule, err := prepare(a, p)
		if err != nil {
			yield(Schedule{}, err)
			return
		}
		for rank := range p.Size {
			s, err := schedule(p.forRank(rank))
			if err != nil && rank > 0 {
				err = fmt.Errorf("rank %d: %w", rank, err)
			}
			if !yield(s, err) || err != nil {
				return
			}
		}
	}
}

func prepare(a Algorithm, p Params) (func(Params) (Schedule, error), error) {
	// The counts are validated once there is a size to make them for.
	even := Params{Size: p.Size, Root: p.Root, Count: p.Count, Hosts: p.Hosts}
	if err := even.validate(); err != nil {
		return nil, err
	}
	p = p.forRank(0)
	if h, ok := a.(hierarchical); ok {
		return h.prepare(p)
	}
	return a.Schedule, p.validate()
}

// forRank returns the parameters that Each gives to a rank.
func (p Params) forRank(rank int) Params {
	p.Rank, p.SendCounts, p.RecvCounts = rank, nil, nil
	if p.Collective.Uneven() {
		p.SendCounts, p.RecvCounts = make([]int, p.Size), make([]int, p.Size)
		for peer := range p.Size {
			p.SendCounts[peer], p.RecvCounts[peer] = p.blockLength(rank, peer), p.blockLength(peer, rank)
		}
	}
	return p
}

// blockLength returns how many elements of one rank's input another must get in a
// collective that only moves blocks, under the parameters of forRank.
func (p Params) blockLength(from, to int) int {
	switch c := p.Collective; {
	case (c == Gather || c == GatherV) && to != p.Root, (c == Scatter || c == ScatterV) && from != p.Root:
		return 0
	case !c.Uneven():
		return p.Count
	case c == AllgatherV:
		to = 0
	}
	return [...]int{p.Count, 0, 2*p.Count + 1, p.Count / 2, 1}[(from+2*to)%5]
}

package diagnose

import (
	"maps"
	"slices"
)

// Knots returns the sets of ranks that hold all the others up: each member waits, however
// indirectly, for every other member and for nobody else. A rank without a report or without
// a wait is a knot of its own. Ranks that are Gone belong to none. Members ascend.
func (rs Reports) Knots() (knots [][]int) {
	s := knotSearch{reports: rs, visits: map[int]*visit{}}
	for _, rank := range slices.Sorted(maps.Keys(rs)) {
		if !rs[rank].Gone() && s.visits[rank] == nil {
			s.visit(rank)
		}
	}
	return s.knots
}

// everyone stands between the waits for any rank and all ranks, which keeps the edges few.
const everyone = -1

// Awaited returns the ranks that a rank's waits name, those that are Gone too.
func (rs Reports) Awaited(rank int) (ranks []int) {
	for _, next := range rs.edges(rank) {
		if next == everyone {
			return rs.edges(everyone)
		}
		ranks = append(ranks, next)
	}
	return ranks
}

func (rs Reports) edges(rank int) (ranks []int) {
	if rank == everyone {
		return slices.Sorted(maps.Keys(rs))
	}
	if r := rs[rank]; r != nil {
		for _, b := range r.Waits {
			if b.Any && b.For == nil {
				ranks = append(ranks, everyone)
			} else if !b.Closing {
				ranks = append(ranks, b.For...)
			}
		}
	}
	return ranks
}

// knotSearch is Tarjan's, for the strongly connected components that no edge leaves.
type knotSearch struct {
	reports Reports
	visits  map[int]*visit
	open    []int
	knots   [][]int
}

type visit struct {
	lowest         int
	closed, leaves bool
}

func (s *knotSearch) visit(rank int) {
	order, depth := len(s.visits), len(s.open)
	v := &visit{lowest: order}
	s.visits[rank], s.open = v, append(s.open, rank)
	for _, next := range s.reports.edges(rank) {
		if r := s.reports[next]; r != nil && r.Gone() {
			continue
		}
		if s.visits[next] == nil {
			s.visit(next)
		}
		if w := s.visits[next]; w.closed {
			v.leaves = true
		} else {
			v.lowest, v.leaves = min(v.lowest, w.lowest), v.leaves || w.leaves
		}
	}
	if v.lowest < order {
		return
	}
	members := slices.Sorted(slices.Values(s.open[depth:]))
	for _, member := range members {
		s.visits[member].closed = true
	}
	if s.open = s.open[:depth]; !v.leaves {
		s.knots = append(s.knots, slices.DeleteFunc(members, func(rank int) bool { return rank == everyone }))
	}
}

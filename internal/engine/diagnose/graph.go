package diagnose

import (
	"iter"
	"slices"
)

// graph holds the edges of the ranks that have answered.
type graph map[int][]Edge

// targets yields the ranks that an edge of one of the given number of ranks leads to.
func (e *Edge) targets(from, ranks int) iter.Seq[int] {
	if !e.Any || len(e.To) > 0 {
		return slices.Values(e.To)
	}
	return func(yield func(int) bool) {
		for rank := range ranks {
			if rank != from && !yield(rank) {
				return
			}
		}
	}
}

// followedBy yields the edges of a rank that the search of self follows.
func (g graph) followedBy(self, rank int, doubtful bool) iter.Seq[*Edge] {
	return func(yield func(*Edge) bool) {
		for i := range g[rank] {
			e := &g[rank][i]
			if (doubtful || !e.Doubtful) && (!e.Room || priority(rank) <= priority(self)) && !yield(e) {
				return
			}
		}
	}
}

// free reports whether a rank has answered, and has no edge that self follows.
func (g graph) free(self, rank int) bool {
	for range g.followedBy(self, rank, true) {
		return false
	}
	_, known := g[rank]
	return known
}

// explore returns the ranks to ask next, and whether any way leads back to self.
func (g graph) explore(self, ranks int) (unknown []int, closes bool) {
	visited := map[int]bool{self: true}
	for queue := []int{self}; len(queue) > 0; queue = queue[1:] {
		for e := range g.followedBy(self, queue[0], true) {
			for _, rank := range g.worthVisiting(self, queue[0], e, ranks) {
				_, known := g[rank]
				switch closes = closes || rank == self; {
				case visited[rank]:
				case known:
					queue = append(queue, rank)
				default:
					unknown = append(unknown, rank)
				}
				visited[rank] = true
			}
		}
	}
	return unknown, closes
}

// worthVisiting returns an edge's targets. Of those that any one would do, a single
// free one settles the matter, and a few silent ones put it off.
func (g graph) worthVisiting(self, from int, e *Edge, ranks int) (worth []int) {
	if !e.Any {
		return e.To
	}
	silent := 0
	for rank := range e.targets(from, ranks) {
		if g.free(self, rank) {
			return nil
		}
		worth = append(worth, rank)
		if _, known := g[rank]; !known {
			silent++
		}
		if silent == askedAtOnce {
			break
		}
	}
	return worth
}

// stuck returns the ranks that have a wait which only other such ranks could end.
func (g graph) stuck(self, ranks int, doubtful bool) map[int]bool {
	stuck := map[int]bool{}
	for rank := range g {
		stuck[rank] = true
	}
	for changed := true; changed; {
		changed = false
		for rank := range stuck {
			blocked := false
			for e := range g.followedBy(self, rank, doubtful) {
				blocked = blocked || e.blocked(rank, ranks, stuck)
			}
			if !blocked {
				delete(stuck, rank)
				changed = true
			}
		}
	}
	return stuck
}

func (e *Edge) blocked(from, ranks int, stuck map[int]bool) bool {
	for rank := range e.targets(from, ranks) {
		if stuck[rank] != e.Any {
			return !e.Any
		}
	}
	return e.Any
}

// cycles returns the ranks that self waits for and that are stuck waiting for self.
func (g graph) cycles(self, ranks int, doubtful bool) map[int]bool {
	stuck, awaitedBy := g.stuck(self, ranks, doubtful), map[int][]int{}
	for rank := range stuck {
		for e := range g.followedBy(self, rank, doubtful) {
			if !e.blocked(rank, ranks, stuck) {
				continue
			}
			for target := range e.targets(rank, ranks) {
				awaitedBy[target] = append(awaitedBy[target], rank)
			}
		}
	}
	behind, found := map[int]bool{}, map[int]bool{}
	for queue := []int{self}; len(queue) > 0 && stuck[self]; queue = queue[1:] {
		for _, rank := range awaitedBy[queue[0]] {
			if !behind[rank] {
				behind[rank], queue = true, append(queue, rank)
			}
		}
	}
	for e := range g.followedBy(self, self, doubtful) {
		if behind[e.To[0]] {
			found[e.To[0]] = true
		}
	}
	return found
}

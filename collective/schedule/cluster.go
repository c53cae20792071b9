package schedule

import (
	"cmp"
	"slices"
)

// A cluster cuts the traffic between two or more hosts into lanes, each carried by
// one rank of every host. There is either one lane, carried by the leaders, or as
// many as the largest host has ranks; on a smaller host, a rank then carries
// several consecutive ones. A rank's index is its number within its host.
type cluster struct {
	within, between     *flat
	members             [][]int
	lanes               int
	rootHost, rootIndex int
	// byLane lists the ranks by the lane in which their block travels, then by
	// host. Only the collectives that have blocks fill it in.
	byLane []laneEntry
	// natural is set if byLane is in rank order, so that blocks need no packing.
	natural bool
}

type laneEntry struct{ lane, host, rank int }

func compareLanes(a, b laneEntry) int { return cmp.Or(a.lane-b.lane, a.host-b.host, a.rank-b.rank) }

func newCluster(p Params, members [][]int, within, between *flat) *cluster {
	c := &cluster{within: within, between: between, members: members, lanes: 1}
	if within.splits && p.Collective != Barrier {
		for _, ranks := range members {
			c.lanes = max(c.lanes, len(ranks))
		}
	}
	switch p.Collective {
	case Reduce, Broadcast:
		c.rootHost = p.Hosts[p.Root]
		c.rootIndex, _ = slices.BinarySearch(members[c.rootHost], p.Root)
	case ReduceScatter, Allgather:
		for host, ranks := range members {
			for index, rank := range ranks {
				c.byLane = append(c.byLane, laneEntry{c.ownLane(host, index), host, rank})
			}
		}
		slices.SortFunc(c.byLane, compareLanes)
		c.natural = slices.IsSortedFunc(c.byLane, func(a, b laneEntry) int { return a.rank - b.rank })
	}
	return c
}

// leader returns the index of the rank that carries a host's only lane.
func (c *cluster) leader(host int) int {
	if host == c.rootHost {
		return c.rootIndex
	}
	return 0
}

// ownLane returns the lane in which a rank's block travels.
func (c *cluster) ownLane(host, index int) int { return index * c.lanes / len(c.members[host]) }

// firstLane says which lanes a rank carries: from its own first to the next rank's.
func (c *cluster) firstLane(host, index int) int {
	if c.lanes == 1 {
		return min(1, max(0, index-c.leader(host)))
	}
	return c.ownLane(host, index)
}

// carrier returns the rank that carries a lane on a host.
func (c *cluster) carrier(host, lane int) int {
	ranks := c.members[host]
	if c.lanes == 1 {
		return ranks[c.leader(host)]
	}
	return ranks[((lane+1)*len(ranks)-1)/c.lanes]
}

// A site is one rank's view of a cluster.
type site struct {
	*cluster
	host int
	// local is the ranks of the host. It runs stages only if it has several.
	local group
}

func (c *cluster) site(p Params) site {
	host := p.Hosts[p.Rank]
	ranks := c.members[host]
	index, _ := slices.BinarySearch(ranks, p.Rank)
	member := func(index int) int { return ranks[index] }
	return site{c, host, group{newBuilder(p), index, len(ranks), member}}
}

// led reports whether a leader acts for other ranks of this host.
func (s site) led() bool { return s.local.size > 1 && s.lanes == 1 }

// shared reports whether several ranks of this host carry lanes.
func (s site) shared() bool { return s.local.size > 1 && s.lanes > 1 }

// carried merges lanes into one part for each rank of the host.
func (s site) carried(lanes cuts) cuts {
	return func(index int) int { return lanes(s.firstLane(s.host, index)) }
}

// ifOwn returns r for the lane of the rank's block, and nothing for the others.
func (s site) ifOwn(lane int, r run) run {
	if lane != s.ownLane(s.host, s.local.rank) {
		return r.span(0, 0)
	}
	return r
}

// collect reduces in over the host. The result is indexed like in, and valid in
// the lanes that this rank carries.
func (s site) collect(in run, lanes cuts) run {
	if s.local.size == 1 {
		return in
	}
	carried, index := s.carried(lanes), s.local.rank
	partial := s.local.window(carried(index), carried(index+1))
	if s.led() {
		s.within.reduce(s.local, partial.part(carried, index), in, s.leader(s.host))
	} else {
		s.within.reduceScatter(s.local, partial.part(carried, index), in, carried)
	}
	return partial
}

// spread gives every rank of the host the lanes of buf that the others carry.
func (s site) spread(buf run, lanes cuts) {
	if s.led() {
		s.within.broadcast(s.local, buf, s.leader(s.host))
	} else if s.shared() {
		carried := s.carried(lanes)
		s.within.allgather(s.local, buf, buf.part(carried, s.local.rank), carried)
	}
}

// across runs a stage between the hosts in each lane that this rank carries.
func (s site) across(stage func(g group, lane int)) {
	b := s.local.builder
	start := len(b.steps)
	var perLane [][]Step
	for lane := s.firstLane(s.host, s.local.rank); lane < s.firstLane(s.host, s.local.rank+1); lane++ {
		laneStart := len(b.steps)
		stage(group{b, s.host, len(s.members), func(host int) int { return s.carrier(host, lane) }}, lane)
		perLane = append(perLane, b.steps[laneStart:])
	}
	if len(perLane) > 1 && !s.between.irregular {
		copy(b.steps[start:], interleave(perLane))
	}
}

// interleave takes one message of each lane in turn, so that no lane waits for
// another to finish. The lanes of a host differ in lengths and peers but not in
// their sequence of sends and receives, so messages still match in order.
func interleave(lanes [][]Step) (steps []Step) {
	for done := false; !done; {
		done = true
		for i, lane := range lanes {
			n := slices.IndexFunc(lane, func(s Step) bool { return s.Action != Copy && s.Action != Combine }) + 1
			if n == 0 {
				n = len(lane)
			}
			steps, lanes[i] = append(steps, lane[:n]...), lane[n:]
			done = done && n == len(lane)
		}
	}
	return steps
}

// A blockOrder arranges one block for each rank so that every lane is a run, and
// within it every host.
type blockOrder struct {
	entries []laneEntry
	count   int
}

func (s site) blockOrder(count int) blockOrder { return blockOrder{s.byLane, count} }

func (o blockOrder) offset(lane, host int) int {
	position, _ := slices.BinarySearchFunc(o.entries, laneEntry{lane: lane, host: host}, compareLanes)
	return position * o.count
}

// lanes cuts all blocks into lanes.
func (o blockOrder) lanes(lane int) int { return o.offset(lane, 0) }

// hosts cuts one lane into hosts.
func (o blockOrder) hosts(lane int) cuts {
	return func(host int) int { return o.offset(lane, host) - o.lanes(lane) }
}

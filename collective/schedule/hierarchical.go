package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Hierarchical takes the rounds of one algorithm within each host and those of
// another between the hosts of [Params].Hosts, so that a host sends others only
// as many bytes as one rank of between would. Hosts may hold any numbers of ranks,
// in any order. Where a built-in argument has no schedule for a stage, [Tree]
// stands in.
//
// If within moves whole vectors ([Tree], [Star], [RecursiveDoubling]), one leader
// on each host runs between: the form for short vectors. If it splits them
// ([Direct], [Rabenseifner], [Ring], [Circulant]), every rank carries a share
// between the hosts: the form for long ones.
//
// Either argument may be a program's own. As between, it runs the collective itself;
// reduce-scatter and allgather then need equal hosts. As within, it takes the form with
// a leader, and runs its reduce, or else its allreduce, and its broadcast.
//
// From 1 MiB for each doubling of the hosts, an allreduce goes in parts, so that the work
// within a host overlaps with the traffic between hosts.
//
// It serves allreduce, reduce, reduce-scatter, broadcast, allgather and barrier.
// If both arguments evaluate the canonical tree, reductions evaluate it
// within each host and then over the hosts, in both forms. That keeps rank
// order if the ranks of each host are consecutive. Results of equal arguments are
// equal, and are named as in "direct+rabenseifner".
func Hierarchical(within, between Algorithm) Algorithm { return hierarchical{within, between} }

type hierarchical struct{ within, between Algorithm }

func (h hierarchical) Name() string { return h.within.Name() + "+" + h.between.Name() }

func (h hierarchical) String() string { return h.Name() }

// Parts returns the arguments of [Hierarchical].
func (h hierarchical) Parts() (within, between Algorithm) { return h.within, h.between }

func (h hierarchical) Schedule(p Params) (Schedule, error) {
	schedule, err := h.prepare(p)
	if err != nil {
		return Schedule{}, err
	}
	return schedule(p)
}

// prepare does the work that is common to all ranks, which grows with their number.
func (h hierarchical) prepare(p Params) (func(Params) (Schedule, error), error) {
	if err := p.validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", h.Name(), err)
	}
	within, withinErr := stagesOf(h.within, func() *flat { return inlinedWithin(h.within, p.Collective) })
	between, betweenErr := stagesOf(h.between, func() *flat { return inlinedBetween(h.between) })
	members, hostsErr := membersByHost(p.Hosts)
	if err := cmp.Or(withinErr, betweenErr, hostsErr); err != nil {
		return nil, fmt.Errorf("%s: %w", h.Name(), err)
	}
	build, ok := siteBuilders[p.Collective]
	switch {
	case !ok:
		return nil, unsupported(h, p.Collective)
	case len(members) <= 1 && within.inlined:
		return h.within.Schedule, nil
	case len(members) <= 1:
		return within.Schedule, nil
	}
	c := newCluster(p, members, within, between)
	steps := func(p Params) *builder {
		s := c.site(p)
		dst, src := buffers(p)
		build(s, dst, src)
		return s.local.builder
	}
	all := c.survey(p, steps)
	ordered := !p.Collective.Reduces() || slices.IsSorted(p.Hosts) && !within.rotates && !between.rotates && !all.unordered
	return func(p Params) (Schedule, error) {
		if all.err != nil {
			return Schedule{}, fmt.Errorf("%s: %w", h.Name(), all.err)
		}
		b := steps(p)
		if b.unordered && ordered && p.Collective.Reduces() {
			b.fail(errors.New("its stages differ in their claim of rank order"))
		}
		if b.err != nil {
			return Schedule{}, fmt.Errorf("%s: %w", h.Name(), b.err)
		}
		return Schedule{Steps: b.steps, RankOrder: ordered, RanksMayDiffer: all.ranksMayDiffer}, nil
	}, nil
}

// stagesOf returns every stage that a hierarchy needs of an argument.
func stagesOf(a Algorithm, inlined func() *flat) (*flat, error) {
	switch a := a.(type) {
	case hierarchical:
		return nil, errors.New("a hierarchy is made of two flat algorithms")
	case staged:
		stages, err := a.stages()
		if err != nil {
			return nil, err
		}
		return stages.completed(), nil
	}
	return inlined(), nil
}

// survey builds the steps of a leader on each size of host, so that all ranks learn
// what a program's algorithms say of stages in which they take no part.
func (c *cluster) survey(p Params, steps func(Params) *builder) (all outcome) {
	if !c.within.inlined && !c.between.inlined {
		return all
	}
	sizes := map[int]bool{}
	for host, ranks := range c.members {
		if !sizes[len(ranks)] {
			sizes[len(ranks)], p.Rank = true, ranks[c.leader(host)]
			b := steps(p)
			all = outcome{all.unordered || b.unordered, all.ranksMayDiffer || b.ranksMayDiffer, cmp.Or(all.err, b.err)}
		}
	}
	if c.between.inlined && len(sizes) > 1 && (p.Collective == ReduceScatter || p.Collective == Allgather) {
		all.err = fmt.Errorf("%v by %s between hosts of unequal size: %w", p.Collective, c.between.name, ErrUnsupported)
	}
	return all
}

// completed returns a copy of a that has every stage that a hierarchy needs.
func (a flat) completed() *flat {
	if a.allreduce == nil {
		a.allreduce = tree.allreduce
	}
	if a.reduceScatter == nil {
		a.reduceScatter, a.allgather = tree.reduceScatter, tree.allgather
	}
	if a.reduce == nil {
		a.reduce, a.broadcast = tree.reduce, tree.broadcast
	}
	if a.gather == nil {
		a.gather, a.scatter = tree.gather, tree.scatter
	}
	if a.barrier == nil {
		a.barrier = tree.barrier
	}
	return &a
}

// membersByHost lists the ranks of each host in ascending order.
func membersByHost(hosts []int) (members [][]int, err error) {
	for rank, host := range hosts {
		if host < 0 || host > len(members) {
			return nil, fmt.Errorf("rank %d is on host %d: number hosts from 0, in order of first appearance", rank, host)
		}
		if host == len(members) {
			members = append(members, nil)
		}
		members[host] = append(members[host], rank)
	}
	return members, nil
}

var siteBuilders = map[Collective]func(s site, dst, src run){
	Allreduce:     site.allreduce,
	Reduce:        site.reduce,
	ReduceScatter: site.reduceScatter,
	Broadcast:     site.broadcast,
	Allgather:     site.allgather,
	Barrier:       site.barrier,
}

// stages returns in how many parts an allreduce of n elements goes. Each part takes all the
// rounds between the hosts again, and only its first overlaps with other work.
func (s site) stages(n int) int {
	const most, bytesPerRound = 4, 512 << 10
	if !slices.ContainsFunc(s.members, func(ranks []int) bool { return len(ranks) > 1 }) {
		return 1
	}
	shortest := bytesPerRound * bits.Len(uint(len(s.members)-1)) / max(s.local.elemSize, 1)
	return min(max(n/max(shortest, 1), 1), most)
}

// allreduce collects one part, and spreads another, while the part between them is on its
// way to the other hosts.
func (s site) allreduce(dst, src run) {
	b := s.local.builder
	stages := s.stages(src.n)
	parts := b.shares(src.n, stages)
	var crossing []Step // what is left of the previous part's
	spreadPrevious := func() {}
	for stage := range stages {
		out, in := dst.part(parts, stage), src.part(parts, stage)
		lanes := b.shares(in.n, s.lanes)
		partial := s.collect(in, lanes)
		b.steps = append(b.steps, crossing...)
		crossing = b.afterFirstSends(func() {
			s.across(func(g group, lane int) {
				s.between.allreduce(g, out.part(lanes, lane), partial.part(lanes, lane))
			})
		})
		spreadPrevious()
		spreadPrevious = func() { s.spread(out, lanes) }
	}
	b.steps = append(b.steps, crossing...)
	spreadPrevious()
}

func (s site) barrier(dst, src run) {
	s.collect(src, blocks(0))
	s.across(func(g group, _ int) { s.between.barrier(g) })
	s.spread(dst, blocks(0))
}

func (s site) reduce(dst, src run) {
	lanes := s.local.shares(src.n, s.lanes)
	partial := s.collect(src, lanes)
	total, onRootHost := partial, s.host == s.rootHost
	if onRootHost && s.local.rank == s.rootIndex {
		total = dst
	}
	s.across(func(g group, lane int) {
		s.between.reduce(g, total.part(lanes, lane), partial.part(lanes, lane), s.rootHost)
	})
	if onRootHost && s.shared() {
		carried := s.carried(lanes)
		directGather(s.local, dst, total.part(carried, s.local.rank), carried, s.rootIndex)
	}
}

func (s site) broadcast(buf, _ run) {
	lanes := s.local.shares(buf.n, s.lanes)
	cross := func(g group, lane int) { s.between.broadcast(g, buf.part(lanes, lane), s.rootHost) }
	if s.host != s.rootHost || !s.shared() {
		s.across(cross)
		s.spread(buf, lanes)
		return
	}
	// The other hosts wait for the shares, so these cross before they spread here.
	// An allgather would write to the root's buffer, which others may be reading.
	g, carried := s.local, s.carried(lanes)
	own := buf.part(carried, g.rank)
	directScatter(g, own, buf, carried, s.rootIndex)
	s.across(cross)
	for peer := range g.peers() {
		if peer != s.rootIndex {
			g.send(peer, own)
		}
	}
	if g.rank != s.rootIndex {
		directGather(g, buf, own, carried, g.rank)
	}
}

func (s site) reduceScatter(dst, src run) {
	order, block := s.blockOrder(dst.n), blocks(dst.n)
	packed := src
	if !s.natural {
		packed = s.local.alloc(src.n)
		for i, e := range s.byLane {
			s.local.copy(packed.part(block, i), src.part(block, e.rank))
		}
	}
	partial, ours := s.collect(packed, order.lanes), dst
	if s.led() && s.local.rank == s.leader(s.host) {
		ours = s.local.alloc(block(s.local.size))
	}
	s.across(func(g group, lane int) {
		s.between.reduceScatter(g, s.ifOwn(lane, ours), partial.part(order.lanes, lane), order.hosts(lane))
	})
	if s.led() {
		s.within.scatter(s.local, dst, ours, block, s.leader(s.host))
	}
}

func (s site) allgather(dst, src run) {
	order, block := s.blockOrder(src.n), blocks(src.n)
	packed, ours := dst, src
	if !s.natural {
		packed = s.local.alloc(dst.n)
	}
	if s.led() {
		ours = packed.part(order.hosts(0), s.host)
		s.within.gather(s.local, ours, src, block, s.leader(s.host))
	}
	s.across(func(g group, lane int) {
		s.between.allgather(g, packed.part(order.lanes, lane), s.ifOwn(lane, ours), order.hosts(lane))
	})
	s.spread(packed, order.lanes)
	if !s.natural {
		for i, e := range s.byLane {
			s.local.copy(dst.part(block, e.rank), packed.part(block, i))
		}
	}
}

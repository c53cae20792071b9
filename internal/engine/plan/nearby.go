package plan

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/kernel"
)

// Ranks that are bound to one cache, or else to one NUMA node or socket, are a group. The automatic
// choice keeps a call's first rounds within the groups, in two ways that leave its bits alone:
//
//   - Where the order of operands cannot show, the algorithm numbers a host's ranks group by group.
//   - A long reduction on one host runs a hierarchy over the groups. Where the order can show, it runs over
//     aligned blocks of 2^k ranks, each within a group, since those are subtrees of the one tree.

// groupRanks is the smallest mean size of group that is worth the rounds of a hierarchy.
const groupRanks = 4

// seating is how an algorithm sees a team. Its zero value is the team as it is.
type seating struct {
	// ranks has the rank in each seat. A host's ranks only swap seats with each other.
	ranks []int
	// groups, unless nil, gives each seat's, and stands in for the hosts.
	groups []int
}

// seatings are a team's, for when the order of operands cannot show and for when it can.
type seatings struct{ free, ordered seating }

// nearby adapts an automatic choice to where the ranks run.
func (pl *Planner) nearby(s *Spec, p *Program, a schedule.Algorithm) (schedule.Algorithm, seating) {
	reduces := s.Collective == schedule.Allreduce || s.Collective == schedule.Reduce
	if !p.Automatic || pl.machine.Places == nil || pl.machine.AnyCrowded ||
		!reduces && s.Collective != schedule.Broadcast && s.Collective != schedule.Barrier {
		return a, seating{}
	}
	if pl.seatings == nil {
		pl.seatings = seat(pl.team, pl.machine.Places)
	}
	seats := pl.seatings.free
	if reduces && s.showsOrder() {
		seats = pl.seatings.ordered
	}
	if !reduces || a != schedule.Direct || seats.groups == nil {
		return a, seating{ranks: seats.ranks}
	}
	return pick(slices.Max(seats.groups) == 1 && s.Collective == schedule.Allreduce, sharesOfTwo, shares), seats
}

// showsOrder reports whether any bit of a reduction, even of a NaN, may depend on its operands' order.
func (s *Spec) showsOrder() bool {
	return s.Op == Custom || s.Type != nil && s.Type.HasFloats() && s.Op != kernel.StableSum && s.Op != kernel.StableAvg
}

// seat takes the place of each rank of the world.
func seat(t *team.Team, places []machine.Place) *seatings {
	place := func(rank int) machine.Place { return places[t.Members()[rank]] }
	byHost := make([][]int, t.HostCount())
	for rank, host := range t.Hosts() {
		byHost[host] = append(byHost[host], rank)
	}
	ranks := make([]int, t.Size())
	for _, seats := range byHost {
		for i, rank := range slices.SortedStableFunc(slices.Values(seats), func(a, b int) int { return place(a).Compare(place(b)) }) {
			ranks[seats[i]] = rank
		}
	}
	s := new(seatings)
	if !slices.IsSorted(ranks) {
		s.free.ranks = ranks
	}
	if t.HostCount() > 1 {
		return s
	}
	s.free.groups = runs(t.Size(), func(seat int) bool { return place(ranks[seat]) != place(ranks[seat-1]) })
	bounds := t.Size()
	for rank := 1; rank < t.Size(); rank++ {
		if place(rank) != place(rank-1) {
			bounds |= rank
		}
	}
	if block := bounds & -bounds; s.free.groups != nil {
		s.ordered.groups = runs(t.Size(), func(rank int) bool { return rank%block == 0 })
	}
	return s
}

// runs numbers consecutive groups, given where a further one begins. It returns nil unless they are worth a hierarchy.
func runs(size int, begins func(seat int) bool) []int {
	groups, last := make([]int, size), 0
	for seat := 1; seat < size; seat++ {
		if begins(seat) {
			last++
		}
		groups[seat] = last
	}
	if last == 0 || size < groupRanks*(last+1) {
		return nil
	}
	return groups
}

// schedule returns a rank's steps, with ranks again for their peers.
func (s seating) schedule(a schedule.Algorithm, p schedule.Params) (schedule.Schedule, error) {
	if s.groups != nil {
		p.Hosts = s.groups
	}
	if s.ranks == nil {
		return a.Schedule(p)
	}
	p.Rank, p.Root = slices.Index(s.ranks, p.Rank), slices.Index(s.ranks, p.Root)
	seated, err := a.Schedule(p)
	for i := range seated.Steps {
		if step := &seated.Steps[i]; step.Action != schedule.Copy && step.Action != schedule.Combine {
			step.Peer = s.ranks[step.Peer]
		}
	}
	seated.RankOrder = seated.RankOrder && !p.Collective.Reduces()
	return seated, err
}

package plan

import (
	"math"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/tuning"
)

// Choice is the program's say in the automatic choice. All ranks have the same.
type Choice struct {
	// Allreduce, unless nil, serves every allreduce that names no algorithm.
	Allreduce schedule.Algorithm
	Tuning    *tuning.Table
}

const (
	// Up to this size a message costs its latency more than its bytes.
	shortWithinHost = 4 << 10

	// meshRanks is the most ranks whose messages to all others cost less than the
	// turn on a core that they save.
	meshRanks = 12
	// starRanks is the most with which one rank may talk in one round.
	starRanks = 64
	// halvingRanks is the most ranks of a host that do better by halving, where
	// their number allows it, than by two rounds among all.
	halvingRanks = 16
)

var (
	leaders        = schedule.Hierarchical(schedule.Tree, schedule.RecursiveDoubling)
	crowdedLeaders = schedule.Hierarchical(schedule.Star, schedule.RecursiveDoubling)
	shares         = schedule.Hierarchical(schedule.Direct, schedule.Rabenseifner)
	sharesOfTwo    = schedule.Hierarchical(schedule.Direct, schedule.RecursiveDoubling)

	// builtin holds the algorithms that the library may choose by itself.
	builtin = append(schedule.Builtin(), leaders, crowdedLeaders, shares, sharesOfTwo)
)

// choose returns a call's algorithm, and how many elements of the vector, or of
// each block, go through it at a time. It depends only on what all ranks share.
func (pl *Planner) choose(s *Spec, p *Program, params schedule.Params) (schedule.Algorithm, int) {
	t := pl.team
	bytes := s.Count * p.Kernel.ElemSize
	a := s.Algorithm
	if a == nil && !s.Internal() && s.Collective == schedule.Allreduce {
		a = pl.choice.Allreduce
	}
	if a == nil && !s.Internal() && !s.Counted {
		a = pl.choice.Tuning.Lookup(s.Collective, pl.team.Size(), t.HostCount(), bytes)
		// A table cannot know whether the op commutes or the hosts are in order.
		if s.Op == Custom && t.HostCount() > 1 && !t.HostsInOrder() {
			a = nil
		}
	}
	p.Automatic = a == nil
	if a == nil {
		layout := layout{ranks: pl.team.Size(), hosts: t.HostCount(), crowded: pl.machine.AnyCrowded}
		layout.nested = t.HostCount() > 1 && t.HostCount() < pl.team.Size() && (s.Op != Custom || t.HostsInOrder())
		layout.cache, layout.link, layout.rare = pl.machine.CoreCache, pl.machine.Link, s.Rare
		a = layout.automatic(s.Collective, bytes)
	}
	if s.Collective.Uneven() {
		return a, math.MaxInt
	}
	return a, Segment(a, params, max(p.Kernel.ElemSize, p.Kernel.AccSize), pl.machine)
}

// layout is what the automatic choice depends on, besides the call.
type layout struct {
	ranks, hosts int
	// nested says that hierarchical algorithms apply.
	nested  bool
	crowded bool
	// rare says that the call is too rare to be worth a ring for every pair of ranks.
	rare  bool
	cache int // of one core
	link  machine.Link
}

// automatic chooses, for reductions, only among algorithms that evaluate the
// communicator's one tree, so that a result does not depend on the length.
func (l layout) automatic(kind schedule.Collective, bytes int) schedule.Algorithm {
	if l.nested && (kind == schedule.ReduceScatter || kind == schedule.Allgather) {
		bytes *= l.ranks // a leader would carry every block
	}
	short := bytes <= shortWithinHost || l.hosts > 1 && bytes <= l.link.Short()
	// Where ranks take turns on the cores, each round costs a turn of them all.
	turnTaking := l.hosts == 1 && l.crowded && l.ranks > 2 && l.ranks <= starRanks && !l.rare
	switch kind {
	case schedule.Allreduce, schedule.Reduce, schedule.ReduceScatter, schedule.Barrier, schedule.Broadcast, schedule.Allgather:
		switch {
		case l.nested && !short && l.hosts == 2 && kind == schedule.Allreduce:
			// Two ranks that take turns on a core gain nothing by a share each.
			return pick(l.crowded && l.ranks <= 2*l.hosts, crowdedLeaders, sharesOfTwo)
		case l.nested && !short:
			return shares
		case l.nested && l.crowded:
			return crowdedLeaders
		case l.nested:
			return leaders
		}
	}
	switch kind {
	case schedule.Allreduce, schedule.Barrier:
		return l.allreduce(bytes, short, turnTaking)
	case schedule.Reduce:
		return pick(short || l.ranks == 2 && (bytes <= l.cache/64 || l.hosts == 1 && bytes >= l.cache), pick(turnTaking, schedule.Star, schedule.Tree), pick(l.hosts == 1, schedule.Direct, schedule.Rabenseifner))
	case schedule.Broadcast:
		return pick(turnTaking || l.ranks == 2, schedule.Direct, pick(short || l.hosts == 1, schedule.Tree, schedule.Rabenseifner))
	case schedule.Scan, schedule.ExclusiveScan:
		return pick(short || l.ranks < 4, schedule.RecursiveDoubling, schedule.Direct)
	}
	// The rest have a block for each rank. With few ranks, or long blocks, one
	// message to each rank beats passing blocks along.
	if !l.rare && (l.ranks <= 8 || turnTaking || bytes > 256) {
		return schedule.Direct
	}
	switch kind {
	case schedule.ReduceScatter:
		return schedule.Rabenseifner
	case schedule.Allgather:
		return schedule.Circulant
	case schedule.Gather, schedule.Scatter:
		return schedule.Tree
	case schedule.Alltoall:
		return schedule.Bruck
	default:
		return schedule.Direct
	}
}

func (l layout) allreduce(bytes int, short, turnTaking bool) schedule.Algorithm {
	// A few copies of a small vector cost less than a round.
	small := l.cache / 32
	switch {
	case turnTaking && l.ranks <= 4 && bytes <= 2*small:
		return schedule.RecursiveDoubling // its two rounds cost no more turns than one among all
	case turnTaking && l.ranks <= meshRanks && bytes*l.ranks <= small:
		return schedule.Mesh
	case turnTaking && bytes <= small:
		return schedule.Star
	case turnTaking && l.ranks != 4 && l.ranks < 8 && bytes <= 4*small:
		return schedule.RecursiveDoubling
	case short && l.hosts == 1 && l.crowded && l.ranks > starRanks:
		return schedule.Tree // the fewest messages, which all cost the same few cores
	case short, l.ranks == 2 && (l.hosts == 2 && bytes <= l.link.OneRound() || l.hosts == 1 && bytes <= small): // one round, and no more bytes than two
		return schedule.RecursiveDoubling
	case l.hosts > 1, bytes <= small, l.ranks <= halvingRanks && l.ranks&(l.ranks-1) == 0, l.crowded && l.ranks > starRanks:
		return schedule.Rabenseifner
	default:
		return schedule.Direct
	}
}

func pick(first bool, a, b schedule.Algorithm) schedule.Algorithm {
	if first {
		return a
	}
	return b
}

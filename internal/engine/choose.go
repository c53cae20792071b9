package engine

import (
	"math"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/tuning"
)

// Choice is the program's say in the automatic choice. All ranks have the same.
type Choice struct {
	// Allreduce, unless nil, serves every allreduce that names no algorithm.
	Allreduce schedule.Algorithm
	Tuning    *tuning.Table
}

const (
	// segmentLimit bounds the bytes of a segment, over all its blocks, and with
	// them the scratch memory of a call.
	segmentLimit = 2 << 20

	// pipelineChunk is the least that a long message is cut into.
	pipelineChunk = 32 << 10

	// Up to these sizes a message costs its latency more than its bytes.
	shortWithinHost  = 4 << 10
	shortAcrossHosts = 64 << 10

	// meshRanks is the most ranks whose messages to all others cost less than the
	// turn on a core that they save.
	meshRanks = 12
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
func (c *Comm) choose(s *Spec, p *program) (schedule.Algorithm, int) {
	e, t := c.engine, c.team
	bytes := s.Count * p.kernel.ElemSize
	a := s.Algorithm
	if a == nil && s.Label == "" && s.Collective == schedule.Allreduce {
		a = e.Allreduce
	}
	if a == nil && s.Label == "" {
		a = e.Tuning.Lookup(s.Collective, c.Size(), t.hostCount, bytes)
		// A table cannot know whether the op commutes or the hosts are in order.
		if s.Op == Custom && t.hostCount > 1 && !slices.IsSorted(t.hosts) {
			a = nil
		}
	}
	if p.automatic = a == nil; a == nil {
		layout := layout{ranks: c.Size(), hosts: t.hostCount, crowded: e.machine.anyCrowded}
		layout.nested = t.hostCount > 1 && t.hostCount < c.Size() && (s.Op != Custom || slices.IsSorted(t.hosts))
		layout.cache, layout.rare = e.machine.coreCache, s.Label == "Run" || s.Label == "Split"
		a = layout.automatic(s.Collective, bytes)
	}
	if s.Collective.Uneven() {
		return a, math.MaxInt
	}
	return a, max(c.segmentBytes(s.Collective, a, p)/max(p.kernel.ElemSize, p.kernel.AccSize, 1), 1)
}

// chunk returns the size of the frames in which the given bytes flow one way
// within a host. The receiver idles during the first, so a short flow has short ones.
func (m *machine) chunk(bytes int) int {
	if bytes <= 8*pipelineChunk {
		return pipelineChunk
	}
	return min(max(m.coreCache/8, pipelineChunk), transport.MaxPayload)
}

// segmentBytes makes each message about one chunk: large enough to hide the cost
// of a frame, and small enough that it is still cached when it is passed on.
func (c *Comm) segmentBytes(kind schedule.Collective, a schedule.Algorithm, p *program) int {
	chunk := c.engine.machine.chunk(math.MaxInt)
	if kind != schedule.Allreduce && (kind.Rooted() || kind.Reduces() && !p.blocks) && !c.engine.machine.anyCrowded {
		chunk = c.engine.machine.chunk(p.count * p.kernel.ElemSize)
	}
	if c.team.hostCount > 1 {
		chunk = 9 * transport.NetworkPayload // TCP acknowledges a burst at once; this one holds 512 KiB
	}
	if p.blocks {
		return min(chunk, max(segmentLimit/c.Size(), 1<<10))
	}
	if a == schedule.RecursiveDoubling || a == crowdedLeaders ||
		c.team.hostCount == 1 && (a == schedule.Tree || a == schedule.Star || kind == schedule.Broadcast) {
		return chunk // their messages are the whole segment
	}
	if c.team.hostCount > 1 {
		return min(chunk*c.team.hostCount, segmentLimit)
	}
	return min(chunk*c.Size(), segmentLimit)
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
}

// automatic chooses, for reductions, only among algorithms that evaluate the
// communicator's one tree, so that a result does not depend on the length.
func (l layout) automatic(kind schedule.Collective, bytes int) schedule.Algorithm {
	if l.nested && (kind == schedule.ReduceScatter || kind == schedule.Allgather) {
		bytes *= l.ranks // a leader would carry every block
	}
	short := bytes <= shortWithinHost || l.hosts > 1 && bytes <= shortAcrossHosts
	// Where ranks take turns on the cores, each round costs a turn of them all.
	flat := l.hosts == 1 && l.crowded && l.ranks > 2 && !l.rare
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
		return l.allreduce(bytes, short, flat)
	case schedule.Reduce:
		return pick(short || l.ranks == 2 && bytes <= l.cache/64, pick(flat, schedule.Star, schedule.Tree), pick(l.hosts == 1, schedule.Direct, schedule.Rabenseifner))
	case schedule.Broadcast:
		return pick(flat || l.ranks == 2, schedule.Direct, pick(short || l.hosts == 1, schedule.Tree, schedule.Rabenseifner))
	case schedule.Scan, schedule.ExclusiveScan:
		return pick(short || l.ranks < 4, schedule.RecursiveDoubling, schedule.Direct)
	}
	// The rest have a block for each rank. With few ranks, or long blocks, one
	// message to each rank beats passing blocks along.
	if !l.rare && (l.ranks <= 8 || flat || bytes > 256) {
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

func (l layout) allreduce(bytes int, short, flat bool) schedule.Algorithm {
	// A few copies of a small vector cost less than a round.
	small := l.cache / 32
	switch {
	case flat && l.ranks <= 4 && bytes <= 2*small:
		return schedule.RecursiveDoubling // its two rounds cost no more turns than one among all
	case flat && l.ranks <= meshRanks && bytes*l.ranks <= small:
		return schedule.Mesh
	case flat && bytes <= small:
		return schedule.Star
	case flat && l.ranks != 4 && l.ranks < 8 && bytes <= 4*small:
		return schedule.RecursiveDoubling
	case short, l.ranks == 2 && (l.hosts == 2 || bytes <= small): // one round, and no more bytes than two
		return schedule.RecursiveDoubling
	case l.hosts > 1, bytes <= small, l.ranks <= halvingRanks && l.ranks&(l.ranks-1) == 0:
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

// Package machine is what the ranks learn of their hardware when a Run starts.
package machine

import (
	"runtime"

	"github.com/tutti/tutti/internal/transport"
)

// Machine is one rank's conclusions.
type Machine struct {
	// Crowding is how many ranks of this rank's machine there are to a core, rounded up.
	Crowding int
	// SharedCache is this rank's share of the last-level cache that it runs on, in bytes.
	SharedCache int
	// HostMemory is this machine's memory, and Memory a rank's share, in bytes.
	HostMemory, Memory int

	// These are the same on all ranks, so that algorithms can depend on them.
	AnyCrowded bool
	CoreCache  int // the smallest private cache, in bytes
	Link       Link
	Places     []Place // by rank in the world; nil for goroutines
}

// Unsurveyed is safe on any machine.
var Unsurveyed = Machine{Crowding: 2, AnyCrowded: true, CoreCache: 256 << 10, Link: UsualLink, SharedCache: 1 << 20, HostMemory: 1 << 30, Memory: 1 << 30}

// Crowded reports whether this rank's machine has more ranks than cores.
func (m *Machine) Crowded() bool { return m.Crowding > 1 }

// OutgrowsCache reports whether a destination of this size, with its source,
// would only flush the caches.
func (m *Machine) OutgrowsCache(bytes int) bool { return 2*bytes >= m.SharedCache }

// QueueLimit returns the most bytes that a rank keeps for later, by default.
func (m *Machine) QueueLimit() int { return max(m.Memory/4*3, 1<<30) }

const (
	// SmallestChunk is the least that a long message is cut into, and that may be quicker to
	// write past the caches, in bytes.
	SmallestChunk = 32 << 10
	// flowFrames is how many frames are worth their fixed cost, to shorten the wait for the first.
	flowFrames = 4
)

// Chunk returns the size of frames that are still cached when they are passed on.
func (m *Machine) Chunk() int { return min(max(m.CoreCache/8, SmallestChunk), transport.MaxPayload) }

// FlowChunk returns the size of the frames in which that many bytes flow one way within a host. The
// receiver idles during the first, unless the ranks take turns on the cores anyway.
func (m *Machine) FlowChunk(bytes int) int {
	if m.AnyCrowded {
		return m.Chunk()
	}
	return min(max(bytes/flowFrames/SmallestChunk, 1)*SmallestChunk, m.Chunk())
}

// Rotation returns the bytes of buffers that a rank should go round: more than its peer's own
// cache holds, and well within the shared one.
func (m *Machine) Rotation() int {
	if m.Crowded() {
		return 0
	}
	return min(3*m.CoreCache, m.SharedCache/2)
}

// Survey is one process's account of itself. It has no pointers, so it can travel.
type Survey struct {
	cores             coreSet
	place             Place
	coreCache, memory int
}

// Look surveys the calling process.
func Look() Survey { return ownLayout().survey(usableCores(), memorySize()) }

func (l *layout) survey(cores coreSet, memory int) Survey {
	return Survey{cores: cores, place: l.place(&cores), coreCache: l.coreCache, memory: memory}
}

// OfGoroutines returns the machine of ranks that share this process.
func OfGoroutines(ranks int) Machine {
	return ownLayout().ofGoroutines(Look(), ranks, runtime.GOMAXPROCS(0))
}

func (l *layout) ofGoroutines(own Survey, ranks, threads int) Machine {
	m := own.sharedBy(ranks, min(own.cores.count(), threads))
	m.SharedCache = l.cacheShare(&own.cores, []tenants{{&own.cores, min(ranks, threads)}})
	return m
}

func (s *Survey) sharedBy(ranks, cores int) Machine {
	return Machine{
		Crowding: (ranks + cores - 1) / cores, HostMemory: s.memory, Memory: s.memory / ranks,
		AnyCrowded: ranks > cores, CoreCache: s.coreCache, Link: UsualLink,
	}
}

// OfProcesses returns the calling rank's machine, from all ranks' surveys and the number of
// the physical machine that each is on.
func OfProcesses(rank int, surveys []Survey, machines []int) Machine {
	return ownLayout().ofProcesses(rank, surveys, machines)
}

func (l *layout) ofProcesses(rank int, surveys []Survey, machines []int) Machine {
	ranks, cores := map[int]int{}, map[int]*coreSet{}
	var neighbours []tenants
	for other, id := range machines {
		if cores[id] == nil {
			cores[id] = new(coreSet)
		}
		cores[id].merge(&surveys[other].cores)
		if ranks[id]++; id == machines[rank] {
			neighbours = append(neighbours, tenants{&surveys[other].cores, 1})
		}
	}
	m := surveys[rank].sharedBy(ranks[machines[rank]], cores[machines[rank]].count())
	m.SharedCache, m.Places = l.cacheShare(&surveys[rank].cores, neighbours), make([]Place, len(machines))
	for other, id := range machines {
		m.CoreCache, m.Places[other] = min(m.CoreCache, surveys[other].coreCache), surveys[other].place
		m.AnyCrowded = m.AnyCrowded || ranks[id] > cores[id].count()
	}
	return m
}

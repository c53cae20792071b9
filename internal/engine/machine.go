package engine

import (
	"context"
	"math/bits"
	"runtime"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/cache"
	"github.com/tutti/tutti/internal/fault"
)

// machine is what the ranks learn of their hardware when a Run starts.
type machine struct {
	// crowded says that this rank's machine has more ranks than cores.
	crowded bool
	// spins is how often a wait polls before it does anything else.
	spins int
	// glances is the same for a sprint.
	glances int
	// sharedCache is this machine's last-level cache per rank, in bytes.
	sharedCache int

	// These are the same on all ranks, so that algorithms can depend on them.
	anyCrowded bool
	coreCache  int // the smallest private cache, in bytes
}

// outgrowsCache reports whether a destination of this size, with its source,
// would only flush the caches.
func (m *machine) outgrowsCache(bytes int) bool { return 2*bytes >= m.sharedCache }

// unsurveyed is safe on any machine.
var unsurveyed = machine{crowded: true, anyCrowded: true, coreCache: 256 << 10, sharedCache: 1 << 20}

type coreSet [16]uint64

func (s *coreSet) add(core int) { s[core/64] |= 1 << (core % 64) }

func firstCores() (cores coreSet) {
	for core := range min(runtime.NumCPU(), len(cores)*64) {
		cores.add(core)
	}
	return cores
}

// survey is one rank's account of itself.
type survey struct {
	cores     coreSet
	threads   int64 // GOMAXPROCS
	coreCache int64
	tuning    [64]byte
	tracing   bool
}

// surveyMachines is collective, and is called without the lock.
func (e *Engine) surveyMachines(ctx context.Context) error {
	caches := cache.Sizes()
	own := survey{cores: usableCores(), threads: int64(runtime.GOMAXPROCS(0)), coreCache: int64(caches.Core), tracing: e.Trace != nil}
	copy(own.tuning[:], e.Tuning.Digest())
	if e.Causes != nil {
		// The first goroutine rank speaks for all, since its main function may
		// change GOMAXPROCS before the last has begun.
		first, _ := e.Causes.LoadOrStore(survey{}, own)
		own, _ = first.(survey)
	}
	all := slices.Repeat([]survey{own}, len(e.Hosts))
	if e.Causes == nil {
		if err := exchange(ctx, e.closing, "Run", schedule.Allgather, 0, all, []survey{own}); err != nil {
			return err
		}
	}

	m := machine{coreCache: caches.Core}
	ranks, cores := map[int]int{}, map[int]coreSet{}
	for rank, s := range all {
		if s.tuning != all[0].tuning {
			return fault.New(fault.ErrMismatch, "Run", []int{0, rank},
				"rank 0 and rank %d have different tuning tables: give TUTTI_TUNING the same table on all ranks", rank)
		}
		if s.tracing != all[0].tracing {
			return fault.New(fault.ErrMismatch, "Run", []int{0, rank}, "TUTTI_TRACE is set on only one of ranks 0, %d", rank)
		}
		m.coreCache = min(m.coreCache, int(s.coreCache))
		union := cores[e.Machines[rank]]
		for i := range union {
			union[i] |= s.cores[i]
		}
		cores[e.Machines[rank]] = union
		ranks[e.Machines[rank]]++
	}
	for id, union := range cores {
		count := 0
		for _, word := range union {
			count += bits.OnesCount64(word)
		}
		if e.Causes != nil {
			count = min(count, int(own.threads))
		}
		m.anyCrowded = m.anyCrowded || ranks[id] > count
		if id == e.Machines[e.Rank] {
			m.crowded, m.sharedCache = ranks[id] > count, caches.Shared/min(ranks[id], count)
		}
	}
	if !m.crowded && e.remote == nil {
		m.spins, m.glances = spinPolls, spinGlances
	} else if e.remote == nil {
		m.glances = crowdedGlances
	}

	e.lock()
	defer e.unlock()
	e.machine = m
	return nil
}

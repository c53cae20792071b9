package runtime

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/pretend"
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport"
	"github.com/tutti/tutti/internal/transport/inproc"
)

func (r *run) asGoroutines() error {
	observed, err := observeGoroutines(r.config)
	if err != nil {
		return err
	}
	var cluster pretend.Cluster
	cluster, r.ctx = pretend.Take(r.ctx)
	remotes, release := r.place(cluster)
	returned, over := make([]atomic.Bool, r.ranks), make(chan struct{})
	var running atomic.Int64
	running.Store(int64(r.ranks))
	oneMachine := make([]int, r.ranks)
	for rank, e := range r.engines {
		s := r.settings(e)
		s.Remote, s.Delayed, s.Machines, s.Observer = remotes[rank], cluster.Seed != 0, oneMachine, observed.observer(rank, r.ranks)
		go r.play(e, s, nil, func(bool) {
			// The last rank frees the memory, since it may outlast Run.
			if returned[rank].Store(true); running.Add(-1) == 0 {
				release()
				close(over)
			}
		})
	}
	var overdue error
	if late := r.awaitRanks(over, returned); late != nil {
		overdue = fmt.Errorf("gave up on %s after the grace of %v", fault.Ranks(late), r.grace)
		observed.profiles = nil // those ranks may still write to theirs
	}
	return r.outcome(errors.Join(overdue, observed.finish(true)))
}

// place makes the engines. They have one host and no remote transports, unless a test pretends
// otherwise: a second set of in-process endpoints then stands in for MPI. release frees the
// hosts' shared memory.
func (r *run) place(cluster pretend.Cluster) (remotes []transport.Transport, release func()) {
	if cluster.Hosts == nil {
		cluster.Hosts = make([]int, r.ranks)
	}
	world, shared := team.World(cluster.Hosts), new(commons.Commons)
	heaps, files := make([]*sharedheap.Heap, r.ranks), make([]*os.File, world.HostCount())
	r.engines, remotes = make([]*engine.Engine, r.ranks), make([]transport.Transport, r.ranks)
	for first, host := range world.Hosts() {
		if r.engines[first] != nil {
			continue
		}
		openHeap := sync.OnceValues(func() (_ *os.File, err error) { // at the first Alloc
			files[host], err = sharedheap.NewFile()
			return files[host], err
		})
		neighbours := world.Neighbours(first)
		for i, local := range inproc.New(len(neighbours)) {
			rank := neighbours[i]
			local.UseHeap(openHeap)
			heaps[rank] = local.Heap()
			r.engines[rank] = engine.New(engine.Placement{Rank: rank, World: world, Local: cluster.Delay(local, rank), Commons: shared})
		}
	}
	if world.HostCount() > 1 {
		for rank, remote := range inproc.New(r.ranks) {
			remotes[rank] = cluster.Delay(remote, rank)
		}
	}
	return remotes, func() {
		for _, heap := range heaps {
			heap.Close()
		}
		for _, file := range files {
			_ = file.Close() // of nil too, and nothing is lost
		}
	}
}

// reportAfter is how long a failed Run may take to return its error before that is logged.
const reportAfter = 250 * time.Millisecond

// awaitRanks waits until over is closed, or returns the ranks that outlast the grace.
func (r *run) awaitRanks(over <-chan struct{}, returned []atomic.Bool) []int {
	late := func() (ranks []int) {
		for rank := range returned {
			if !returned[rank].Load() {
				ranks = append(ranks, rank)
			}
		}
		return ranks
	}
	var report, expiry <-chan time.Time
	for failed := r.failed; ; {
		select {
		case <-over:
			return nil
		case <-failed:
			if failed = nil; !r.shutdown {
				report, expiry = time.After(reportAfter), time.After(r.grace)
			}
		case <-report:
			r.log.Error("the job has failed; waiting for its ranks to return", "error", r.failure, "ranks", fault.Ranks(late()), "grace", r.grace)
		case <-expiry:
			return late()
		}
	}
}

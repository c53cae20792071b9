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
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/trace"
	"github.com/tutti/tutti/internal/transport/inproc"
)

func (r *run) asGoroutines() error {
	began := time.Now()
	hosts := make([]int, r.ranks)
	world, shared := team.World(hosts), new(commons.Commons)
	var heapFile *os.File // made by the first Alloc
	openHeap := sync.OnceValues(func() (_ *os.File, err error) {
		heapFile, err = sharedheap.NewFile()
		return heapFile, err
	})
	locals := inproc.New(r.ranks)
	for rank, local := range locals {
		local.UseHeap(openHeap)
		r.engines = append(r.engines, engine.New(engine.Placement{Rank: rank, World: world, Local: local, Commons: shared}))
	}
	returned, over := make([]atomic.Bool, r.ranks), make(chan struct{})
	var running atomic.Int64
	running.Store(int64(r.ranks))
	recorders := make([]*trace.Recorder, r.ranks)
	for rank, e := range r.engines {
		s := r.settings(e)
		s.Machines, recorders[rank] = hosts, s.Trace
		go r.play(e, s, nil, func(bool) {
			// The last rank frees the memory, since it may outlast Run.
			if returned[rank].Store(true); running.Add(-1) == 0 {
				for _, local := range locals {
					local.Heap().Close()
				}
				_ = heapFile.Close() // of nil too, and nothing is lost
				close(over)
			}
		})
	}
	var overdue error
	if late := r.awaitRanks(over, returned); late != nil {
		overdue = fmt.Errorf("gave up on %s after the grace of %v", fault.Ranks(late), r.grace)
		for _, rank := range late {
			if recorders[rank] != nil {
				recorders[rank] = new(trace.Recorder) // the rank may still write to its own
			}
		}
	}
	if r.tracePath == "" {
		return r.outcome(overdue)
	}
	events := make([][]byte, r.ranks)
	for rank, recorder := range recorders {
		events[rank] = recorder.Encode(rank, began)
	}
	return r.outcome(errors.Join(overdue, writeTrace(r.tracePath, events)))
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

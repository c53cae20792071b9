package runtime

import (
	"os"
	"sync"
	"time"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/team"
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
	defer func() { _ = heapFile.Close() }() // of nil too, and nothing is lost
	for rank, local := range inproc.New(r.ranks) {
		local.UseHeap(openHeap)
		defer local.Heap().Close()
		r.engines = append(r.engines, engine.New(engine.Placement{Rank: rank, World: world, Local: local, Commons: shared}))
	}
	var ranks sync.WaitGroup
	recorders := make([]*trace.Recorder, r.ranks)
	for rank, e := range r.engines {
		s := r.settings(e)
		s.Machines, recorders[rank] = hosts, s.Trace
		ranks.Add(1)
		go r.play(e, s, nil, ranks.Done)
	}
	ranks.Wait()
	if r.tracePath == "" {
		return r.outcome(nil)
	}
	events := make([][]byte, r.ranks)
	for rank, recorder := range recorders {
		events[rank] = recorder.Encode(rank, began)
	}
	return r.outcome(writeTrace(r.tracePath, events))
}

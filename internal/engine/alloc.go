package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/sharedheap"
)

// sharingGoroutines is the most goroutine ranks that share what they allocate. Each
// pair needs a mapping, and Linux allows their one process about 65,000.
const sharingGoroutines = 64

// Alloc returns zeroed memory for n elements that this host's ranks can read, or
// nil if ordinary memory would do as well.
func (c *Comm) Alloc(t *element.Layout, n int) (unsafe.Pointer, error) {
	const call = "Alloc"
	if c == nil {
		return nil, NilComm(call)
	}
	e, size, heap := c.engine, t.Size(), c.engine.network.Heap()
	switch err := locked(c, func() *fault.Error { return e.loop.Unusable(call) }); {
	case err != nil:
		return nil, err
	case t.Err() != nil:
		return nil, c.BadArgument(call, t.Err())
	case n < 0 || size > 0 && n > min(math.MaxInt, sharedheap.ArenaSize)/size:
		return nil, c.BadArgument(call, fmt.Errorf("cannot allocate %d elements of %v", n, t))
	case heap == nil, n*size < sharedheap.Smallest, c.Goroutines() && e.place.World.Size() > sharingGoroutines:
		return nil, nil
	}
	allocated, err := heap.Alloc(n * size)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, c.BadArgument(call, err)
	}
	return memory.Start(allocated), nil
}

// Free gives back what Alloc returned, without waiting for the collector, unless a call may
// be using it. Waiting for that call instead could deadlock, since it may depend on what
// the program does after Free.
func (c *Comm) Free(first unsafe.Pointer) {
	if c == nil || !c.engine.network.Heap().InUse() {
		return
	}
	loop, heap := c.engine.loop, c.engine.network.Heap()
	size := heap.Size(first)
	if size == 0 {
		return
	}
	loop.Lock()
	defer loop.Unlock()
	if c.mayUse(unsafe.Slice((*byte)(first), size)) {
		loop.Log().Debug("left a freed slice to the collector, since a call may be using it", slog.Int("bytes", size))
		return
	}
	heap.Free(first)
}

// mayUse reports whether anything under way on the rank may read or write an allocation.
// It searches, so that calls need not register their buffers. The lock is held.
func (c *Comm) mayUse(allocation []byte) bool {
	e := c.engine
	// A background function may have any slice, even before its first call.
	functions := e.loop.Helpers()
	if c.background && !c.state.Closed() {
		functions-- // the caller
	}
	if functions > 0 || e.post.Waiting() || !e.network.Settled() || c.run.requests.MayUse(allocation) || c.run.scheduler.MayUse(allocation) {
		return true
	}
	for state := range e.comms.All() {
		if ch, ok := state.Part(comm.Collectives).(*coll.Channel); ok && ch.InProgramsCall() {
			return true
		}
	}
	return false
}

// Publish returns zeroed memory, and the offset by which this host's ranks find it.
func (c *Comm) Publish(bytes int) (first unsafe.Pointer, offset int, err error) {
	if first, err = c.Alloc(element.Of[byte](), bytes); first == nil {
		return nil, 0, cmp.Or(err, errors.New("the ranks cannot share memory on this system"))
	}
	return first, c.engine.network.Heap().Offset(first, bytes), nil
}

// MapPublished maps what a world rank has published, for reading until stop is called.
func (c *Comm) MapPublished(rank, offset, bytes int) (first unsafe.Pointer, stop func(), err error) {
	e := c.engine
	mapped, stop, err := e.network.Heap().Watch(slices.Index(e.place.World.Neighbours(e.place.Rank), rank), offset, bytes)
	return memory.Start(mapped), stop, err
}

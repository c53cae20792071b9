package gpu

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/nccl"
)

// Device is one rank's GPU. It is safe for concurrent use, on any thread.
type Device struct {
	// These do not change after Open. Maps go by world rank.
	config
	comm    *engine.Comm
	rank    int // in the world
	id      uint64
	info    cuda.Info
	cuda    cuda.Context
	stream  cuda.Stream
	nccl    nccl.Library // nil unless all ranks have it
	seats   map[int]seat
	desk    *lease.Desk // nil unless ranks share a GPU
	boards  map[int]*lease.Board
	unwatch []func()

	// Whatever uses the GPU holds inUse for reading, and ends soon once closed is set.
	inUse  sync.RWMutex
	closed atomic.Bool

	kernels   fused.Compiled
	imports   imports
	spinners  atomic.Int32
	lastRoute atomic.Pointer[route]
	// deserted says that a rank failed to unmap this one's memory in time.
	deserted atomic.Bool

	// The call whose turn it is owns transit and the watchdog.
	turns    turns
	joining  atomic.Int32 // goroutines inside NCCL, which may outlast their calls
	transit  room
	watchdog watchdog

	mu          sync.Mutex
	teams       map[engine.Team]*team
	links       map[string]*atomic.Pointer[link]
	allocations map[*allocation]struct{}
	lanes       []*lane // the idle ones
	events      []cuda.Event
	idleEvents  []cuda.Event
}

func newDevice(c *engine.Comm) *Device {
	return &Device{
		comm: c, rank: c.WorldRanks()[c.Rank()], seats: map[int]seat{}, boards: map[int]*lease.Board{},
		teams: map[engine.Team]*team{}, links: map[string]*atomic.Pointer[link]{}, allocations: map[*allocation]struct{}{},
	}
}

// Name returns the GPU's model.
func (d *Device) Name() string { return d.info.Name }

// Stream returns the stream of the buffers that d allocates, for the program's
// kernels. It does not synchronise with the default stream.
func (d *Device) Stream() Stream { return Stream(d.stream) }

// Do calls f on one thread, with the GPU's primary context current, as the
// program's own CUDA calls need.
func (d *Device) Do(f func() error) error {
	if d.closed.Load() {
		return errClosed
	}
	return d.cuda.Do(f)
}

var errClosed = &fault.Error{Kind: fault.ErrClosed, Call: "gpu", Detail: "the device is closed"}

// use runs f, unless d is closed.
func (d *Device) use(f func() error) error {
	if !d.inUse.TryRLock() { // only Close writes
		return errClosed
	}
	defer d.inUse.RUnlock()
	if d.closed.Load() {
		return errClosed
	}
	return f()
}

// Close frees all buffers and whatever else d holds, which otherwise lasts as
// long as the process. It is local. Calls in progress on d fail.
func (d *Device) Close() error {
	if d.closed.Swap(true) || d.cuda == nil {
		return nil
	}
	d.inUse.Lock()
	defer d.inUse.Unlock()
	linksGone, err := d.destroyLinks()
	errs := []error{err, d.imports.close()}
	for _, a := range slices.Collect(maps.Keys(d.allocations)) {
		errs = append(errs, a.release())
	}
	for _, l := range d.lanes {
		errs = append(errs, l.destroy())
	}
	for _, e := range d.events {
		errs = append(errs, d.cuda.DestroyEvent(e))
	}
	for _, stop := range d.unwatch {
		stop()
	}
	if d.stream != 0 {
		errs = append(errs, d.cuda.DestroyStream(d.stream))
	}
	if linksGone && d.joining.Load() == 0 {
		errs = append(errs, d.cuda.Close())
	}
	return errors.Join(errs...)
}

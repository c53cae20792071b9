// Package vram keeps a rank's memory on its GPU: allocations, scratch, and what it shares
// with other processes.
package vram

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
)

// ErrFreed is why memory that has been released cannot be used.
var ErrFreed = errors.New("the GPU buffer has been freed")

// Heap is safe for concurrent use, once its exported fields are set.
type Heap struct {
	GPU accel.Context
	// Device runs the calls on its views.
	Device engine.Device
	// Desk is nil unless ranks share a GPU.
	Desk *lease.Desk

	imports imports

	mu          sync.Mutex
	allocations map[*Allocation]struct{}
}

// Allocation is one of the driver's.
type Allocation struct {
	Heap  *Heap
	Base  accel.Pointer
	bytes int
	owned bool // by the heap, and not by another library
	freed atomic.Bool
	// Failure is the first of a method that returns no error.
	Failure atomic.Pointer[error]

	mu         sync.Mutex
	exported   *Export
	unsharable bool
}

// View is a run of an allocation, and the stream on which the program works with it.
type View struct {
	fused.Span
	*Allocation
	Stream accel.Stream
	// After, unless zero, is what calls follow instead of the stream.
	After accel.Event
}

// Device implements [engine.Extent].
func (v *View) Device() engine.Device { return v.Heap.Device }

// Export lets another process map an allocation, for as long as the token stands.
type Export struct {
	token  lease.Token
	handle accel.Handle
}

// Allocate returns new memory.
func (h *Heap) Allocate(bytes int) (*Allocation, error) {
	base, err := h.GPU.Alloc(bytes)
	if err != nil {
		return nil, err
	}
	return h.register(&Allocation{Heap: h, Base: base, bytes: bytes, owned: true}), nil
}

// Wrap returns another library's allocation.
func (h *Heap) Wrap(base accel.Pointer, bytes int) *Allocation {
	return h.register(&Allocation{Heap: h, Base: base, bytes: bytes})
}

func (h *Heap) register(a *Allocation) *Allocation {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.allocations == nil {
		h.allocations = map[*Allocation]struct{}{}
	}
	h.allocations[a] = struct{}{}
	return a
}

// Close releases everything. Nothing else may be using the heap.
func (h *Heap) Close() error {
	errs := []error{h.closeImports()}
	for _, a := range slices.Collect(maps.Keys(h.allocations)) {
		errs = append(errs, a.Release())
	}
	return errors.Join(errs...)
}

// Freed reports whether a has been released.
func (a *Allocation) Freed() bool { return a.freed.Load() }

// Export returns nil for memory that the driver cannot share, such as a pool's.
func (a *Allocation) Export() (*Export, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.exported != nil || a.unsharable {
		return a.exported, nil
	}
	handle, err := a.Heap.GPU.Export(a.Base)
	if err != nil {
		if a.unsharable = !a.owned; a.unsharable {
			err = nil
		}
		return nil, err
	}
	token, err := a.Heap.Desk.Offer()
	if err == nil {
		a.exported = &Export{token, handle}
	}
	return a.exported, err
}

// Release has other processes unmap the memory first, as the driver demands.
func (a *Allocation) Release() error {
	if a.freed.Swap(true) {
		return nil
	}
	h := a.Heap
	h.mu.Lock()
	delete(h.allocations, a)
	h.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.exported != nil {
		h.Desk.Withdraw(a.exported.token)
	}
	if !a.owned {
		return nil
	}
	return h.GPU.Free(a.Base)
}

package gpu

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/cuda"
)

var errFreed = errors.New("the GPU buffer has been freed")

// allocation is one of the driver's allocations, which buffers view.
type allocation struct {
	device *Device
	base   cuda.Pointer
	bytes  int
	owned  bool // by the device, and not by another library
	freed  atomic.Bool
	// failure is the first of a method that returns no error.
	failure atomic.Pointer[error]

	mu         sync.Mutex
	exported   *export
	unsharable bool
}

// export lets another process map an allocation, for as long as the token stands.
type export struct {
	token  lease.Token
	handle cuda.Handle
}

func (d *Device) allocate(bytes int) (*allocation, error) {
	base, err := d.cuda.Alloc(bytes)
	if err != nil {
		return nil, err
	}
	return d.register(&allocation{device: d, base: base, bytes: bytes, owned: true}), nil
}

func (d *Device) register(a *allocation) *allocation {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.allocations[a] = struct{}{}
	return a
}

// export returns nil for memory that CUDA cannot share, such as a pool's.
func (a *allocation) export() (*export, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.exported != nil || a.unsharable {
		return a.exported, nil
	}
	handle, err := a.device.cuda.Export(a.base)
	if err != nil {
		if a.unsharable = !a.owned; a.unsharable {
			err = nil
		}
		return nil, err
	}
	token, err := a.device.desk.Offer()
	if err == nil {
		a.exported = &export{token, handle}
	}
	return a.exported, err
}

// release has other processes unmap the memory first, as CUDA demands.
func (a *allocation) release() error {
	if a.freed.Swap(true) {
		return nil
	}
	d := a.device
	d.mu.Lock()
	delete(d.allocations, a)
	d.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.exported == nil:
	case d.deserted.Load():
		d.desk.Drop(a.exported.token)
	case !d.desk.Withdraw(a.exported.token, slices.Collect(maps.Values(d.boards))...):
		d.deserted.Store(true)
	}
	if !a.owned {
		return nil
	}
	return d.cuda.Free(a.base)
}

// room is scratch memory that grows.
type room struct{ *allocation }

// reserve returns at least the given bytes. Work on s may still use the old ones.
func (r *room) reserve(d *Device, bytes int, s cuda.Stream) (at cuda.Pointer, err error) {
	if r.allocation != nil && r.bytes < bytes {
		err = errors.Join(d.cuda.Synchronize(s), r.release())
		r.allocation = nil
	}
	if r.allocation == nil && err == nil {
		r.allocation, err = d.allocate(grown(bytes))
	}
	if err != nil {
		return 0, err
	}
	return r.base, nil
}

// grown rounds a size up, so that scratch is seldom replaced and at most doubled.
func grown(bytes int) int {
	const least, step = 64 << 10, 32 << 20
	size := least
	for size < bytes {
		size += min(size, step)
	}
	return size
}

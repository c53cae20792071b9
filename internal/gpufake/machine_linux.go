package gpufake

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/nccl"
)

// Machine is a driver. Set its fields before the first Open.
type Machine struct {
	GPUs int
	// Apart gives each context its own addresses, as if it were in another process.
	Apart bool
	// Kernels holds the test's own, by name.
	Kernels map[string]func(parameter []byte)

	t        testing.TB
	mu       sync.Mutex
	serial   uintptr
	regions  map[cuda.Pointer]*region
	exports  map[cuda.Handle]*region
	streams  map[cuda.Stream]*stream
	events   map[cuda.Event]<-chan struct{}
	kernels  map[cuda.Function]string
	current  map[int]*context // by thread
	networks map[nccl.ID]*network
	pinned   int
	contexts int
}

// Install makes m the driver and NCCL until the test ends, and then fails the
// test if anything was not released.
func Install(t testing.TB, m *Machine) {
	m.t = t
	m.regions, m.exports = map[cuda.Pointer]*region{}, map[cuda.Handle]*region{}
	m.streams, m.events = map[cuda.Stream]*stream{}, map[cuda.Event]<-chan struct{}{}
	m.kernels, m.current, m.networks = map[cuda.Function]string{}, map[int]*context{}, map[nccl.ID]*network{}
	driver, library := cuda.Load, nccl.Load
	cuda.Load = func() (cuda.Driver, error) { return m, nil }
	nccl.Load = func() (nccl.Library, error) { return fakeNCCL{m}, nil }
	t.Cleanup(func() {
		cuda.Load, nccl.Load = driver, library
		defer m.lock()()
		if len(m.regions)+len(m.streams)+len(m.events)+m.pinned+m.contexts > 0 {
			t.Errorf("left behind: %d allocations or mappings, %d streams, %d events, %d pinned buffers, %d contexts",
				len(m.regions), len(m.streams), len(m.events), m.pinned, m.contexts)
		}
	})
}

func (m *Machine) lock() (unlock func()) {
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *Machine) next() uintptr {
	m.serial++
	return m.serial + 16
}

// Version implements [cuda.Driver].
func (m *Machine) Version() string { return "0.0" }

// Devices implements [cuda.Driver].
func (m *Machine) Devices() []cuda.Info {
	devices := make([]cuda.Info, m.GPUs)
	for i := range devices {
		devices[i] = cuda.Info{Name: "fake GPU", UUID: [16]byte{byte(i)}, Memory: memoryLimit}
	}
	return devices
}

// Open implements [cuda.Driver].
func (m *Machine) Open(ordinal int) (cuda.Context, error) {
	defer m.lock()()
	m.contexts++
	return &context{Machine: m, gpu: ordinal}, nil
}

type context struct {
	*Machine
	gpu int
	// inNCCL lets one NCCL kernel run at a time, so that a wrong order hangs.
	inNCCL sync.Mutex
}

func (c *context) Do(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	swap := func(next *context) *context {
		defer c.lock()()
		previous := c.current[unix.Gettid()]
		c.current[unix.Gettid()] = next
		return previous
	}
	defer swap(swap(c))
	return f()
}

func (c *context) Close() error {
	defer c.lock()()
	c.contexts--
	return nil
}

// A region's address is its number, shifted past any offset within it.
const memoryLimit = 1 << 30

// region is an allocation, or a mapping of one.
type region struct {
	bytes    []byte
	owner    *context
	original *region
	mappings int
	pooled   bool
}

func (c *context) add(r *region) cuda.Pointer {
	base := cuda.Pointer(c.next() * 2 * memoryLimit)
	c.regions[base] = r
	return base
}

func (c *context) Alloc(bytes int) (cuda.Pointer, error) {
	if bytes <= 0 || bytes > memoryLimit {
		return 0, errors.New("out of memory")
	}
	defer c.lock()()
	return c.add(&region{bytes: make([]byte, bytes), owner: c}), nil
}

// Pool makes an allocation one that cannot be exported.
func (m *Machine) Pool(base cuda.Pointer) {
	defer m.lock()()
	m.regions[base].pooled = true
}

func (c *context) Free(p cuda.Pointer) error {
	defer c.lock()()
	if r := c.regions[p]; r == nil || r.original != nil || r.mappings > 0 {
		return fmt.Errorf("%#x is no allocation, or another process has it mapped", p)
	}
	delete(c.regions, p)
	return nil
}

func (c *context) AllocPinned(bytes int) ([]byte, error) {
	defer c.lock()()
	c.pinned++
	return make([]byte, bytes), nil
}

func (c *context) FreePinned([]byte) error {
	defer c.lock()()
	c.pinned--
	return nil
}

func (c *context) find(p cuda.Pointer) (*region, int, error) {
	defer c.lock()()
	offset := int(p % (2 * memoryLimit))
	r := c.regions[p-cuda.Pointer(offset)]
	if r == nil || offset >= len(r.bytes) || r.owner.gpu != c.gpu || c.Apart && r.owner != c {
		return nil, 0, fmt.Errorf("illegal address %#x", p)
	}
	return r, offset, nil
}

// memory fails the test, and returns other memory, unless the context may use it.
func (c *context) memory(p cuda.Pointer, bytes int) []byte {
	r, offset, err := c.find(p)
	if err != nil || offset+bytes > len(r.bytes) {
		c.t.Errorf("illegal access to %d bytes at %#x", bytes, p)
		return make([]byte, bytes)
	}
	return r.bytes[offset : offset+bytes]
}

func (c *context) Allocation(p cuda.Pointer) (cuda.Pointer, int, error) {
	r, offset, err := c.find(p)
	if err != nil {
		return 0, 0, err
	}
	return p - cuda.Pointer(offset), len(r.bytes), nil
}

func (c *context) Export(base cuda.Pointer) (h cuda.Handle, err error) {
	defer c.lock()()
	r := c.regions[base]
	if r == nil || r.pooled {
		return h, errors.New("this memory cannot be exported")
	}
	copy(h[:], fmt.Sprint(base))
	c.exports[h] = r
	return h, nil
}

func (c *context) Import(h cuda.Handle) (cuda.Pointer, error) {
	defer c.lock()()
	r := c.exports[h]
	if r == nil || !c.Apart || r.owner == c || r.owner.gpu != c.gpu {
		return 0, errors.New("the handle is not that of another process on this GPU")
	}
	r.mappings++
	return c.add(&region{bytes: r.bytes, owner: c, original: r}), nil
}

func (c *context) Unimport(base cuda.Pointer) error {
	defer c.lock()()
	c.regions[base].original.mappings--
	delete(c.regions, base)
	return nil
}

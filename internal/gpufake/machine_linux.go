package gpufake

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/nccl"
)

// Machine is a driver. Set its fields before the first Open.
type Machine struct {
	GPUs int
	// Apart gives each context its own addresses, as if it were in another process.
	Apart bool
	// OneDriver has the contexts share a process's driver. Allocating, freeing or compiling then
	// waits for all NCCL kernels, and holds up the launch of others meanwhile. NCCL allocates too,
	// as it joins and in a communicator's first call.
	OneDriver bool
	// AbortWaits has an abort wait for all of its context's NCCL kernels.
	AbortWaits bool
	// Partitioned makes the GPUs instances of one card.
	Partitioned bool
	// Kernels holds the test's own, by name.
	Kernels map[string]func(parameter []byte)

	driver   sync.Mutex
	launched sync.WaitGroup // NCCL's kernels
	moved    Traffic

	t        testing.TB
	mu       sync.Mutex
	serial   uintptr
	regions  map[accel.Pointer]*region
	exports  map[accel.Handle]*region
	streams  map[accel.Stream]*stream
	events   map[accel.Event]<-chan struct{}
	kernels  map[accel.Function]string
	current  map[int]*context // by thread
	calling  map[int]*comm    // whose call each thread has left unfinished
	networks map[accel.ID]*network
	shared   map[accel.Handle]accel.Event
	aliases  map[accel.Event]accel.Event // from an imported event to the original
	pinned   int
	contexts int
}

// Install makes m the driver and NCCL until the test ends, and then fails the
// test if anything was not released.
func Install(t testing.TB, m *Machine) {
	m.t = t
	m.regions, m.exports = map[accel.Pointer]*region{}, map[accel.Handle]*region{}
	m.streams, m.events = map[accel.Stream]*stream{}, map[accel.Event]<-chan struct{}{}
	m.kernels, m.current, m.networks = map[accel.Function]string{}, map[int]*context{}, map[accel.ID]*network{}
	m.shared, m.aliases = map[accel.Handle]accel.Event{}, map[accel.Event]accel.Event{}
	m.calling = map[int]*comm{}
	driver, library := cuda.Load, nccl.Load
	cuda.Load = func() (accel.Driver, error) { return m, nil }
	nccl.Load = func() (accel.Library, error) { return fakeNCCL{m}, nil }
	t.Cleanup(func() {
		cuda.Load, nccl.Load = driver, library
		defer m.lock()()
		if len(m.regions)+len(m.streams)+len(m.events)+len(m.aliases)+m.pinned+m.contexts > 0 {
			t.Errorf("left behind: %d allocations or mappings, %d streams, %d events, %d pinned buffers, %d contexts",
				len(m.regions), len(m.streams), len(m.events)+len(m.aliases), m.pinned, m.contexts)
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

// Version implements [accel.Driver].
func (m *Machine) Version() string { return "0.0" }

// Devices implements [accel.Driver].
func (m *Machine) Devices() []accel.Info {
	devices := make([]accel.Info, m.GPUs)
	for i := range devices {
		devices[i] = accel.Info{Name: "fake GPU", UUID: [16]byte{byte(i)}, Memory: memoryLimit, InlineUpload: 64 << 10}
		devices[i].Bus[0] = byte(m.card(i))
	}
	return devices
}

func (m *Machine) card(gpu int) int {
	if m.Partitioned {
		return 0
	}
	return gpu
}

// Source implements [accel.Driver].
func (m *Machine) Source(kernel string) string { return cuda.Source(kernel) }

// Traffic counts what a machine has been asked to move.
type Traffic struct {
	// Host is the bytes of uploads and downloads, and NCCL those that a ring would send.
	Host, NCCL int
}

// Traffic returns the counts so far.
func (m *Machine) Traffic() Traffic {
	defer m.lock()()
	return m.moved
}

func (m *Machine) count(total *int, bytes int) {
	defer m.lock()()
	*total += bytes
}

// synchronize is what a call does that waits for the whole process.
func (m *Machine) synchronize() {
	if m.OneDriver {
		runtime.Gosched() // lets a rank that is ready launch first
		m.driver.Lock()
		defer m.driver.Unlock()
		m.launched.Wait()
	}
}

// Open implements [accel.Driver].
func (m *Machine) Open(ordinal int) (accel.Context, error) {
	defer m.lock()()
	m.contexts++
	return &context{Machine: m, gpu: ordinal}, nil
}

type context struct {
	*Machine
	gpu int
	// inNCCL lets one NCCL kernel run at a time, so that a wrong order hangs.
	inNCCL sync.Mutex
	// unended counts those that have been launched.
	unended atomic.Int32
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

func (c *context) add(r *region) accel.Pointer {
	base := accel.Pointer(c.next() * 2 * memoryLimit)
	c.regions[base] = r
	return base
}

func (c *context) Alloc(bytes int) (accel.Pointer, error) {
	if bytes <= 0 || bytes > memoryLimit {
		return 0, errors.New("out of memory")
	}
	c.synchronize()
	defer c.lock()()
	return c.add(&region{bytes: make([]byte, bytes), owner: c}), nil
}

// Pool makes an allocation one that cannot be exported.
func (m *Machine) Pool(base accel.Pointer) {
	defer m.lock()()
	m.regions[base].pooled = true
}

func (c *context) Free(p accel.Pointer) error {
	c.synchronize()
	defer c.lock()()
	if r := c.regions[p]; r == nil || r.original != nil || r.mappings > 0 {
		return fmt.Errorf("%#x is no allocation, or another process has it mapped", p)
	}
	delete(c.regions, p)
	return nil
}

func (c *context) AllocPinned(bytes int) ([]byte, error) {
	c.synchronize()
	defer c.lock()()
	c.pinned++
	return make([]byte, bytes), nil
}

func (c *context) FreePinned([]byte) error {
	defer c.lock()()
	c.pinned--
	return nil
}

func (c *context) find(p accel.Pointer) (*region, int, error) {
	defer c.lock()()
	offset := int(p % (2 * memoryLimit))
	r := c.regions[p-accel.Pointer(offset)]
	if r == nil || offset >= len(r.bytes) || r.owner.gpu != c.gpu || c.Apart && r.owner != c {
		return nil, 0, fmt.Errorf("illegal address %#x", p)
	}
	return r, offset, nil
}

// memory fails the test, and returns other memory, unless the context may use it.
func (c *context) memory(p accel.Pointer, bytes int) []byte {
	r, offset, err := c.find(p)
	if err != nil || offset+bytes > len(r.bytes) {
		c.t.Errorf("illegal access to %d bytes at %#x", bytes, p)
		return make([]byte, bytes)
	}
	return r.bytes[offset : offset+bytes]
}

func (c *context) Allocation(p accel.Pointer) (accel.Pointer, int, error) {
	r, offset, err := c.find(p)
	if err != nil {
		return 0, 0, err
	}
	return p - accel.Pointer(offset), len(r.bytes), nil
}

func (c *context) Export(base accel.Pointer) (h accel.Handle, err error) {
	defer c.lock()()
	r := c.regions[base]
	if r == nil || r.pooled {
		return h, errors.New("this memory cannot be exported")
	}
	copy(h[:], fmt.Sprint(base))
	c.exports[h] = r
	return h, nil
}

func (c *context) Import(h accel.Handle) (accel.Pointer, error) {
	defer c.lock()()
	r := c.exports[h]
	if r == nil || !c.Apart || r.owner == c || r.owner.gpu != c.gpu {
		return 0, errors.New("the handle is not that of another process on this GPU")
	}
	r.mappings++
	return c.add(&region{bytes: r.bytes, owner: c, original: r}), nil
}

func (c *context) Unimport(base accel.Pointer) error {
	defer c.lock()()
	c.regions[base].original.mappings--
	delete(c.regions, base)
	return nil
}

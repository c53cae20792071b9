// Package cuda binds the CUDA driver at run time.
package cuda

import "sync"

type (
	// Pointer is a CUdeviceptr.
	Pointer uintptr
	// Stream is a CUstream.
	Stream uintptr
	// Event is a CUevent.
	Event uintptr
	// Function is a CUfunction.
	Function uintptr
)

// PerThreadStream stands for a different stream on each thread.
const PerThreadStream Stream = 2

// Handle names an allocation to other processes.
type Handle [64]byte

// Info describes a GPU.
type Info struct {
	Name string
	// UUID is the same in all processes, however they number their GPUs.
	UUID   [16]byte
	Memory int
}

// Driver is the loaded driver.
type Driver interface {
	// Version is the newest CUDA release that the driver runs, such as "12.4".
	Version() string
	// Devices lists the GPUs that this process may use. There is at least one.
	Devices() []Info
	// Open retains the primary context of a GPU, which other libraries use too.
	Open(ordinal int) (Context, error)
}

// Context is a context on one GPU. Its methods work on any goroutine, and leave
// the thread's current context as they found it. Those that take a stream only
// queue their work, so pinned memory must not change until that is done.
type Context interface {
	// Do calls f on one thread, with the context current.
	Do(f func() error) error
	Close() error

	Alloc(bytes int) (Pointer, error)
	Free(p Pointer) error
	AllocPinned(bytes int) ([]byte, error)
	FreePinned(memory []byte) error
	// Allocation returns the allocation in which p lies, if that is on this GPU.
	Allocation(p Pointer) (base Pointer, bytes int, err error)

	Export(base Pointer) (Handle, error)
	Import(h Handle) (Pointer, error)
	Unimport(base Pointer) error

	Upload(dst Pointer, src []byte, s Stream) error
	Download(dst []byte, src Pointer, s Stream) error
	Copy(dst, src Pointer, bytes int, s Stream) error
	Zero(dst Pointer, bytes int, s Stream) error

	// NewStream returns a stream that ignores the default stream. The kernels of
	// an urgent one go before those of others.
	NewStream(urgent bool) (Stream, error)
	DestroyStream(s Stream) error
	Idle(s Stream) (bool, error)
	Synchronize(s Stream) error

	NewEvent() (Event, error)
	DestroyEvent(e Event) error
	Record(e Event, s Stream) error
	Reached(e Event) (bool, error)
	// Follow has the stream's later work wait for e.
	Follow(s Stream, e Event) error

	// Compile returns a kernel from PTX. It lasts until Close.
	Compile(ptx, name string) (Function, error)
	// Launch queues a kernel whose one parameter is the given bytes.
	Launch(f Function, blocks, threads int, parameter []byte, s Stream) error
}

// Load returns the installed driver. Tests replace it.
var Load = sync.OnceValues(load)

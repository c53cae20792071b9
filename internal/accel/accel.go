// Package accel is what the library asks of a GPU's vendor: a driver, and a library of
// collectives. Packages cuda and nccl provide them, and nothing above this one knows which.
package accel

type (
	// Pointer is an address on a GPU.
	Pointer uintptr
	// Stream is a queue of work.
	Stream uintptr
	// Event marks how far a stream had got when it was last recorded.
	Event uintptr
	// Function is a compiled kernel.
	Function uintptr
)

// PerThreadStream stands for a different stream on each thread.
const PerThreadStream Stream = 2

// Handle names an allocation or an event to other processes.
type Handle [64]byte

// Info describes a GPU.
type Info struct {
	Name string
	// UUID is the same in all processes, however they number their GPUs.
	UUID [16]byte
	// Bus is the card's address in its machine. The partitions of one card have the same.
	Bus    [16]byte
	Memory int
	// InlineUpload is the most bytes that an upload moves as a kernel would, and so takes
	// the GPU from another process for. Longer ones use the copy engines.
	InlineUpload int
}

// Driver is the loaded driver.
type Driver interface {
	// Version is the newest release that the driver runs, such as "CUDA 12.4".
	Version() string
	// Devices lists the GPUs that this process may use. There is at least one.
	Devices() []Info
	// Open retains the primary context of a GPU, which other libraries use too.
	Open(ordinal int) (Context, error)
	// Source returns one form of the library's kernel, such as "Sum_float32", for Compile.
	Source(kernel string) string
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
	// NewSharedEvent returns an event that other processes can import, and then follow.
	NewSharedEvent() (Event, Handle, error)
	ImportEvent(h Handle) (Event, error)
	DestroyEvent(e Event) error
	Record(e Event, s Stream) error
	Reached(e Event) (bool, error)
	// Follow has the stream's later work wait for e.
	Follow(s Stream, e Event) error

	// Compile returns a kernel from the driver's portable code. It lasts until Close.
	Compile(source, name string) (Function, error)
	// Launch queues a kernel whose one parameter is the given bytes.
	Launch(f Function, blocks, threads int, parameter []byte, s Stream) error
}

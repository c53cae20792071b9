// Package memory reads and writes a program's containers without knowing their types.
package memory

import (
	"unsafe"

	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/sharedheap"
)

// Memory is a container of elements. The zero value is empty.
type Memory struct {
	Base unsafe.Pointer
	Len  int
	// Scattered, unless nil, stands in for Base.
	Scattered Scattered
}

// Scattered is a container whose elements do not lie in one run. Its methods
// are called with the rank's lock held, on any goroutine.
type Scattered interface {
	// Run returns the address of element i and how many lie there, or nil.
	Run(i int) (unsafe.Pointer, int)
	// Pack and Unpack copy n elements, from element i on, out and in.
	Pack(dst unsafe.Pointer, i, n int)
	Unpack(src unsafe.Pointer, i, n int)
}

// Of presents a slice of a type without pointers.
func Of[T any](s []T) Memory {
	return Memory{Base: unsafe.Pointer(unsafe.SliceData(s)), Len: len(s)}
}

// Start returns the address of b's first byte.
func Start(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// Overlap reports whether two runs of the given bytes share memory, and how many
// bytes dst begins after src.
func Overlap(dst, src unsafe.Pointer, dstBytes, srcBytes int) (gap int, overlap bool) {
	gap = int(uintptr(dst) - uintptr(src))
	return gap, gap < srcBytes && -gap < dstBytes && srcBytes > 0 && dstBytes > 0
}

// MayLieIn reports whether any element may be in an allocation. A run lies in one object
// of Go's, so its start decides. A scattered container may lie anywhere.
func (m *Memory) MayLieIn(allocation []byte) bool {
	return m.Scattered != nil || m.Len > 0 && uintptr(m.Base)-uintptr(Start(allocation)) < uintptr(len(allocation))
}

// InHeap returns where elements of the given size lie in a shared heap, which may be nil,
// or -1 if they do not, or are too few to be worth lending.
func (m *Memory) InHeap(heap *sharedheap.Heap, size int) int {
	if m.Scattered != nil || m.Len*size < sharedheap.Smallest || !heap.InUse() {
		return -1
	}
	return heap.Offset(m.Base, m.Len*size)
}

// Run returns where up to n elements from element i on lie, or nil and n.
func (m *Memory) Run(i, n, size int) (unsafe.Pointer, int) {
	if m.Scattered == nil {
		return unsafe.Add(m.Base, i*size), n
	}
	if at, length := m.Scattered.Run(i); at != nil {
		return at, min(n, length)
	}
	return nil, n
}

// Read copies n elements, from element i on, to dst; past the caches if stream is set.
func (m *Memory) Read(dst unsafe.Pointer, i, n, size int, stream bool) {
	m.exchange(dst, i, n, size, stream, false)
}

// Write copies n elements from src over those from element i on, past the caches if
// stream is set.
func (m *Memory) Write(src unsafe.Pointer, i, n, size int, stream bool) {
	m.exchange(src, i, n, size, stream, true)
}

// exchange copies between the container and a run, into the container if inward is set.
func (m *Memory) exchange(run unsafe.Pointer, i, n, size int, stream, inward bool) {
	for done := 0; done < n; {
		at, length := m.Run(i+done, n-done, size)
		switch other := unsafe.Add(run, done*size); {
		case at != nil && inward:
			moveOrStream(at, other, length*size, stream)
		case at != nil:
			moveOrStream(other, at, length*size, stream)
		case inward:
			m.Scattered.Unpack(other, i+done, length)
		default:
			m.Scattered.Pack(other, i+done, length)
		}
		done += length
	}
}

// Move copies between runs that are the same or disjoint.
func Move(dst, src unsafe.Pointer, bytes int) {
	if dst != src {
		kernel.Copy(dst, src, bytes)
	}
}

func moveOrStream(dst, src unsafe.Pointer, bytes int, stream bool) {
	if !stream {
		Move(dst, src, bytes)
		return
	}
	kernel.Stream(dst, src, bytes)
	kernel.Fence()
}

// Bytes returns the first n bytes if the container lies in one run, and otherwise nil.
func (m *Memory) Bytes(n int) []byte {
	if m.Scattered != nil {
		return nil
	}
	return unsafe.Slice((*byte)(m.Base), n)
}

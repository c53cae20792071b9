package vram

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Room is scratch memory that grows. It is safe for concurrent use.
type Room struct {
	Heap *Heap
	// Common says that other calls may still use what they have reserved. Memory that is
	// outgrown then stays until the heap is closed, so the room doubles.
	Common bool

	current atomic.Pointer[Allocation]
	// growing is not needed by a call that has enough room, for which the driver may be waiting.
	growing sync.Mutex
}

// Reserve returns at least the given bytes.
func (r *Room) Reserve(bytes int) (*Allocation, error) {
	if a := r.current.Load(); a != nil && a.bytes >= bytes {
		return a, nil
	}
	r.growing.Lock()
	defer r.growing.Unlock()
	size := Grown(bytes)
	switch old := r.current.Load(); {
	case old != nil && old.bytes >= bytes:
		return old, nil
	case r.Common:
		size = 1 << bits.Len(uint(size-1))
	case old != nil:
		r.current.Store(nil)
		if err := old.Release(); err != nil {
			return nil, err
		}
	}
	a, err := r.Heap.Allocate(size)
	if err == nil {
		r.current.Store(a)
	}
	return a, err
}

// Grown rounds a size up, so that scratch is seldom replaced and at most doubled.
func Grown(bytes int) int {
	const least, step = 64 << 10, 32 << 20
	size := least
	for size < bytes {
		size += min(size, step)
	}
	return size
}

package mpi

import (
	"fmt"
	"math/bits"
	"os"
	"sync"
)

// arena holds the idle buffers of the process, by capacity.
//
// An RDMA library pins the pages of a buffer and remembers them by address. It
// hooks libc to learn when they go, but Go returns pages by a raw system call,
// after which the card would use the old ones. So the arena lies outside Go's
// heap and never returns any: it stays as large as its busiest moment.
var arena = struct {
	sync.Mutex
	idle map[int][][]byte
}{idle: map[int][][]byte{}}

// Alloc returns size bytes, not zeroed, that are safe to give to MPI. They start
// a page and share none. Like make, it does not return if memory has run out.
func Alloc(size int) []byte {
	capacity := capacityFor(size)
	arena.Lock()
	defer arena.Unlock()
	idle := arena.idle[capacity]
	if last := len(idle) - 1; last >= 0 {
		arena.idle[capacity] = idle[:last]
		return idle[last][:size]
	}
	buffer, err := mapPages(capacity)
	if err != nil {
		panic(fmt.Errorf("tutti: allocating %d bytes for MPI: %w", capacity, err))
	}
	return buffer[:size]
}

// Free takes back what Alloc returned, at any length. A buffer that a request may
// still use must be abandoned instead.
func Free(buffer []byte) {
	arena.Lock()
	defer arena.Unlock()
	arena.idle[cap(buffer)] = append(arena.idle[cap(buffer)], buffer)
}

// capacityFor rounds up to whole pages and to one of four sizes in each doubling,
// so that buffers of ever new sizes still find idle ones.
func capacityFor(size int) int {
	step := max(os.Getpagesize(), 1<<bits.Len(uint(size))/8)
	return (max(size, 1) + step - 1) / step * step
}

package runtime

import (
	"unsafe"

	"github.com/tutti/tutti/internal/element"
)

// Alloc returns a zeroed slice that the other ranks of this host can read where
// it lies, which saves collectives a copy. It is local, and otherwise like make:
// the slice mixes with ordinary ones, outlives the Run and is garbage-collected.
//
// T must not contain pointers. Slices under 16 KiB gain nothing and are ordinary.
// So are those beyond 8,192 live ones in a process, and all on over 64 goroutine ranks.
func Alloc[T any](c *Comm, n int) ([]T, error) {
	first, err := c.core().Alloc(element.Of[T](), n)
	if err != nil {
		return nil, err
	}
	if first == nil {
		return make([]T, n), nil
	}
	return unsafe.Slice((*T)(first), n), nil
}

// Free gives back the memory of a slice from [Alloc] at once, instead of when it
// is collected. Its contents are lost. Any other slice is left alone.
//
// Free never waits. It leaves the slice as it is, for the collector, if a pending
// transfer or reduction has any part of it, or while another of the rank's
// goroutines is in a send, receive or collective, or runs a function given to [Comm.Go].
func Free[T any](c *Comm, s []T) { c.core().Free(unsafe.Pointer(unsafe.SliceData(s))) }

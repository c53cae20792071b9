//go:build race

package held

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/memory"
)

// StandsIn reports whether a call writes to a stand-in for its dst.
const StandsIn = true

// Set is the calls that end no later than some event, such as an epoch's end.
type Set struct{ goroutines sync.WaitGroup }

// Buffers are one call's. The zero value has none.
type Buffers struct{ *buffers }

type buffers struct {
	set          *Set
	dst, standIn []byte
	size         int // of an element
	// claimed is closed after the claim, and returned, unless nil, after the copy to dst.
	claimed, returned chan struct{}
}

// Hold begins to watch a call's buffers, and redirects dst. They are the same or disjoint.
func (s *Set) Hold(c *Claimants, dst, src *memory.Memory, t *element.Layout) Buffers {
	if dst.Scattered != nil || src.Scattered != nil || t.Err() != nil || (dst.Len+src.Len)*t.Size() == 0 {
		return Buffers{}
	}
	b := &buffers{set: s, dst: dst.Bytes(dst.Len * t.Size()), size: t.Size(), claimed: make(chan struct{})}
	read, written := src.Bytes(src.Len*t.Size()), b.dst
	if len(b.dst) > 0 {
		standIn := memory.Of(make([]uint64, (len(b.dst)+7)/8)) // aligned for any element
		if b.standIn = standIn.Bytes(len(b.dst)); src.Base == dst.Base {
			copy(b.standIn, read)
			src.Base = standIn.Base
		}
		dst.Base = standIn.Base
	}
	s.goroutines.Add(1)
	c.run(func() {
		defer s.goroutines.Done()
		libraryHoldsSrc(read)
		libraryHoldsDst(written)
		close(b.claimed)
	})
	return Buffers{b}
}

// These two name the access in a report, which leaves out the function that calls the detector.

func libraryHoldsSrc(src []byte) { claim(runtime.RaceReadRange, src) }
func libraryHoldsDst(dst []byte) { claim(runtime.RaceWriteRange, dst) }

//go:noinline
func claim(access func(unsafe.Pointer, int), buffer []byte) {
	access(memory.Start(buffer), len(buffer))
}

// Wait gives the caller the buffers of all calls that have ended.
func (s *Set) Wait() { s.goroutines.Wait() }

// Return gives the caller the buffers of a call that has written so many elements.
func (b Buffers) Return(written int) {
	if b.buffers != nil {
		<-b.claimed
		copy(b.dst, b.standIn[:min(written*b.size, len(b.standIn))])
		b.dst, b.standIn = nil, nil
	}
}

// Offer is Return for a caller that need not be the program. It soon closes done, unless nil,
// and gives the buffers to whoever receives from that or calls Collect.
func (b Buffers) Offer(written int, done chan struct{}) {
	if b.buffers == nil {
		signal(done)
		return
	}
	offered, returned := *b.buffers, make(chan struct{})
	b.dst, b.standIn, b.returned = nil, nil, returned
	b.set.goroutines.Go(func() {
		Buffers{&offered}.Return(written)
		signal(done)
		close(returned)
	})
}

// Collect takes the buffers, if they have been offered.
func (b Buffers) Collect() {
	if b.buffers != nil && b.returned != nil {
		<-b.returned
	}
}

// MayLieIn reports whether a dst that has been redirected is in an allocation.
func (b Buffers) MayLieIn(allocation []byte) bool {
	if b.buffers == nil {
		return false
	}
	dst := memory.Of(b.dst)
	return dst.MayLieIn(allocation)
}

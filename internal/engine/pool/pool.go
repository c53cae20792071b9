// Package pool recycles one rank's scratch memory and records, so that calls in a
// steady state do not allocate. Only GetLong is safe for concurrent use.
package pool

import "math/bits"

// Limit bounds the bytes that a Bytes keeps for reuse.
const Limit = 8 << 20

// There are four sizes to each doubling, so a buffer wastes at most a fifth.
const (
	smallestShift = 6
	classes       = 4*(23-smallestShift) + 1
)

// Bytes recycles buffers. The zero value is empty.
type Bytes struct {
	free [classes][][]byte
	held int
}

// classOf returns the smallest class that holds n bytes, and its size.
func classOf(n int) (class, size int) {
	if n <= 1<<smallestShift {
		return 0, 1 << smallestShift
	}
	shift := bits.Len(uint(n-1)) - 3
	quarters := (n-1)>>shift + 1 // from 5 to 8
	return 4*(shift+1-smallestShift) + quarters, quarters << shift
}

// Get returns n bytes of any content, aligned for any element.
func (p *Bytes) Get(n int) []byte {
	if n > Limit {
		return make([]byte, n)
	}
	class, size := classOf(n)
	if len(p.free[class]) == 0 {
		return make([]byte, n, size)
	}
	return p.take(class)[:n]
}

func (p *Bytes) take(class int) []byte {
	free := p.free[class]
	b := free[len(free)-1]
	free[len(free)-1], p.free[class] = nil, free[:len(free)-1]
	p.held -= cap(b)
	return b
}

// Put takes back what Get returned, or nil. A full pool drops buffers of other
// sizes, so that it follows what the program does now.
func (p *Bytes) Put(b []byte) {
	if cap(b) == 0 || cap(b) > Limit {
		return
	}
	class, _ := classOf(cap(b))
	if p.held+cap(b) > Limit && !p.makeRoom(class, cap(b)) {
		return
	}
	p.free[class] = append(p.free[class], b)
	p.held += cap(b)
}

func (p *Bytes) makeRoom(spared, bytes int) bool {
	if len(p.free[spared])*bytes == p.held {
		return false
	}
	for class := range p.free {
		for class != spared && len(p.free[class]) > 0 {
			p.take(class)
			if len(p.free[class]) == 0 {
				p.free[class] = nil
			}
			if p.held+bytes <= Limit {
				return true
			}
		}
	}
	return false
}

// spareRecords bounds how many records a Records keeps.
const spareRecords = 256

// Records recycles records of one kind. The zero value is empty.
type Records[T any] struct{ free []*T }

// Get returns a record as Keep left it, or else a zero one.
func (p *Records[T]) Get() *T {
	last := len(p.free) - 1
	if last < 0 {
		return new(T)
	}
	record := p.free[last]
	p.free = p.free[:last]
	return record
}

// Put clears a record to which nothing refers, and keeps it.
func (p *Records[T]) Put(record *T) {
	var zero T
	*record = zero
	p.Keep(record)
}

// Keep is Put for a large record, whose references the caller has cleared.
func (p *Records[T]) Keep(record *T) {
	if len(p.free) < spareRecords {
		p.free = append(p.free, record)
	}
}

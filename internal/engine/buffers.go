package engine

import (
	"math/bits"
	"unsafe"
)

// bufferPoolLimit bounds the bytes that a rank keeps for reuse.
const bufferPoolLimit = 8 << 20

// spareLimit bounds how many records of one kind a rank keeps for reuse.
const spareLimit = 256

// reuse takes a spare record, or makes one.
func reuse[T any](spares *[]*T) *T {
	last := len(*spares) - 1
	if last < 0 {
		return new(T)
	}
	record := (*spares)[last]
	*spares = (*spares)[:last]
	return record
}

// spare clears a record to which nothing refers, and keeps it for reuse.
func spare[T any](spares *[]*T, record *T) {
	var zero T
	if *record = zero; len(*spares) < spareLimit {
		*spares = append(*spares, record)
	}
}

// bufferPool recycles scratch memory in sizes that are powers of two.
type bufferPool struct {
	free [bits.UintSize][][]byte
	held int
}

func sizeClass(n int) int { return bits.Len(uint(max(n, 64) - 1)) }

// get returns n bytes of any content, aligned for any element.
func (p *bufferPool) get(n int) []byte {
	if n > bufferPoolLimit {
		return make([]byte, n)
	}
	class := sizeClass(n)
	last := len(p.free[class]) - 1
	if last < 0 {
		return make([]byte, n, 1<<class)
	}
	b := p.free[class][last]
	p.free[class][last], p.free[class] = nil, p.free[class][:last]
	p.held -= cap(b)
	return b[:n]
}

// put takes back what get returned, or nil.
func (p *bufferPool) put(b []byte) {
	if cap(b) > 0 && p.held+cap(b) <= bufferPoolLimit {
		class := sizeClass(cap(b))
		p.free[class] = append(p.free[class], b)
		p.held += cap(b)
	}
}

// extend appends more to b, which came from get or is nil, and will never hold
// over limit bytes. Memory grows with what has arrived, not what was promised.
func (p *bufferPool) extend(b, more []byte, limit int) []byte {
	if need := len(b) + len(more); need > cap(b) {
		larger := p.get(min(max(need, 4*len(b)), limit))[:len(b)]
		copy(larger, b)
		p.put(b)
		b = larger
	}
	return append(b, more...)
}

func start(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

package engine

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/sharedheap"
	"github.com/tutti/tutti/internal/transport"
)

// sharingGoroutines is the most goroutine ranks that share what they allocate. Each
// pair needs a mapping, and Linux allows their one process about 65,000.
const sharingGoroutines = 64

// Alloc returns zeroed memory for n elements that this host's ranks can read, or
// nil if ordinary memory would do as well.
func (c *Comm) Alloc(t reflect.Type, n int) (unsafe.Pointer, error) {
	const call = "Alloc"
	e := c.engine
	e.lock()
	el, err := e.element(t)
	unusable := e.unusable(call)
	e.unlock()
	switch {
	case unusable != nil:
		return nil, unusable
	case err != nil:
		return nil, e.refusal(call, err)
	case n < 0 || el.size > 0 && n > min(math.MaxInt, sharedheap.ArenaSize)/el.size:
		return nil, e.refusal(call, fmt.Errorf("cannot allocate %d elements of %v", n, t))
	case e.Local.Heap() == nil, n*el.size < sharedheap.Smallest, e.Causes != nil && len(e.localRanks) > sharingGoroutines:
		return nil, nil
	}
	memory, err := e.Local.Heap().Alloc(n * el.size)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, e.refusal(call, err)
	}
	return start(memory), nil
}

// Free gives back what Alloc returned, without waiting for the collector.
func (c *Comm) Free(first unsafe.Pointer) {
	if heap := c.engine.Local.Heap(); heap != nil {
		heap.Free(first)
	}
}

// loans is an op's record of the messages that peers read where they lie.
type loans struct {
	// lending says that Src or Dst is in the shared heap, at these offsets or -1.
	lending bool
	offsets [2]int
	inPlace bool
	// marks holds, for each rank of the host, the end of the frames lent to it.
	marks []uint64
}

func (o *op) findLendable() {
	e, size := o.comm.engine, o.program.kernel.ElemSize
	for i, m := range o.memory {
		if o.offsets[i] = -1; m.Scattered == nil && m.Len*size >= sharedheap.Smallest {
			o.offsets[i] = e.Local.Heap().Offset(m.Base, m.Len*size)
		}
	}
	if o.lending = max(o.offsets[0], o.offsets[1]) >= 0; o.lending {
		src, dst := o.memory[schedule.Src], o.memory[schedule.Dst]
		_, overlap := Overlap(dst.Base, src.Base, dst.Len*size, src.Len*size)
		o.inPlace = overlap || dst.Scattered != nil
		o.marks = slices.Grow(o.marks[:0], len(e.localRanks))[:len(e.localRanks)]
		clear(o.marks)
	}
}

// lendable returns where the next n elements of a send lie in the shared heap,
// or -1 if they must be copied.
func (o *op) lendable(s *step, n int) int {
	size, from := o.program.kernel.ElemSize, s.From.Buffer
	if from == schedule.Work || o.offsets[from] < 0 || n*size < sharedheap.Smallest ||
		s.peer.shared == nil || o.plan.overwrites(s, o.inPlace) {
		return -1
	}
	index, length := o.locate(s.From.Offset+o.sent, n)
	if length < n {
		return -1
	}
	return o.offsets[from] + index*size
}

func (o *op) lend(s *step, offset, n int) bool {
	local, addr := o.comm.engine.Local, s.peer.addr
	if !local.Lend(addr, offset, n*o.program.kernel.ElemSize) {
		return false
	}
	o.publish(s, n)
	o.marks[addr] = local.Sent(addr)
	return true
}

// creditor returns a rank that may still be reading o's memory, or -1.
func (o *op) creditor() int {
	e := o.comm.engine
	for addr, mark := range o.marks {
		if mark > 0 && !e.Local.Taken(addr, mark) {
			return e.localRanks[addr]
		}
		o.marks[addr] = 0
	}
	return -1
}

// recallLoans lets the program have its memory back before peers have read it.
func (o *op) recallLoans() {
	for addr, mark := range o.marks {
		if mark > 0 {
			o.comm.engine.Local.Recall(addr, o.comm.id)
		}
	}
	o.lending = false
}

// recalled reports whether f is a loan that p took back while this rank read it.
func (e *Engine) recalled(p *peer, f *transport.Frame) bool {
	return f.Lent && !e.Local.Intact(p.addr)
}

func (c *Comm) abandonedBy(p *peer, call uint32) {
	c.condemn(fault.New(fault.ErrCancelled, "Run", []int{p.rank},
		"rank %d abandoned a collective on communicator %s", p.rank, c.name), call)
}

package coll

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/sharedheap"
)

// loans is an op's record of the frames that peers read where they lie.
type loans struct {
	// lending says that Src or Dst is in the shared heap, at these offsets or -1.
	lending bool
	offsets [2]int
	// marks holds, for each peer that has been lent frames, the end of those.
	marks []mark
}

type mark struct {
	peer *link.Peer
	end  uint64
}

func (o *Op) findLendable() {
	heap, size := o.channel.executor.network.Heap(), o.program.Kernel.ElemSize
	for i, m := range o.memory {
		o.offsets[i] = m.InHeap(heap, size)
	}
	o.lending = max(o.offsets[0], o.offsets[1]) >= 0
}

// overwrites reports whether a send's run may change before its peer has read it.
func (o *Op) overwrites(s *step) bool {
	src, dst, size := &o.memory[schedule.Src], &o.memory[schedule.Dst], o.program.Kernel.ElemSize
	_, overlap := memory.Overlap(dst.Base, src.Base, dst.Len*size, src.Len*size)
	return o.segment.Overwrites(s.Step, overlap || dst.Scattered != nil)
}

// lendable returns where the next n elements of a send lie in the shared heap,
// or -1 if they must be copied.
func (o *Op) lendable(s *step, n int) int {
	size, from := o.program.Kernel.ElemSize, s.From.Buffer
	if from == schedule.Work || o.offsets[from] < 0 || n*size < sharedheap.Smallest || s.peer.Shared() == nil {
		return -1
	}
	index, length := o.locate(s.From.Offset+o.sent, n)
	if length < n {
		return -1
	}
	return o.offsets[from] + index*size
}

func (o *Op) lend(s *step, offset, n int) bool {
	port := s.peer.Shared()
	if !port.Lend(offset, n*o.program.Kernel.ElemSize) {
		return false
	}
	o.channel.executor.paths.Lent++
	o.publish(s, n)
	i := slices.IndexFunc(o.marks, func(m mark) bool { return m.peer == s.peer })
	if i < 0 {
		i, o.marks = len(o.marks), append(o.marks, mark{peer: s.peer})
	}
	o.marks[i].end = port.Mark()
	return true
}

// borrower returns a peer that may still be reading o's memory, or nil.
func (o *Op) borrower() *link.Peer {
	for ; len(o.marks) > 0; o.marks = o.marks[:len(o.marks)-1] {
		if m := o.marks[len(o.marks)-1]; !m.peer.Shared().Taken(m.end) {
			return m.peer
		}
	}
	return nil
}

// recallLoans lets the program have its memory back before peers have read it.
func (o *Op) recallLoans() {
	for _, m := range o.marks {
		m.peer.Shared().Recall(o.header.Stream)
	}
	o.lending, o.marks = false, o.marks[:0]
}

package plan

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/machine"
)

// SegmentLimit bounds the bytes of a segment, over all its blocks, and with
// them the scratch memory of a call.
const SegmentLimit = 2 << 20

// Segment returns how many elements of a call's vector, or of each block, go through an
// algorithm at a time. Width is the size of an element or of a partial result, whichever is
// more. The answer is the same for all ranks, and for algorithms that have the same steps.
//
// It makes each message about one chunk: large enough to hide the cost of a frame, and
// small enough that it is still cached when it is passed on.
func Segment(a schedule.Algorithm, call schedule.Params, width int, m *machine.Machine) int {
	kind, elements := call.Collective, func(bytes int) int { return max(bytes/max(width, 1), 1) }
	chunk, shares := m.Chunk(), call.Size
	if kind != schedule.Allreduce && (kind.Rooted() || kind.Reduces() && !hasBlocks(kind)) {
		chunk = m.FlowChunk(call.Count * call.ElemSize)
	}
	if call.Hosts != nil {
		chunk, shares = m.Link.Chunk(), slices.Max(call.Hosts)+1
		if !kind.Reduces() { // nothing needs to stay cached, and each message asks for a place
			chunk = SegmentLimit
		}
	}
	switch {
	case hasBlocks(kind):
		return elements(min(chunk, max(SegmentLimit/call.Size, 1<<10)))
	case call.Count <= elements(chunk), kind == schedule.Broadcast, movesWholeVectors(a, call, elements(chunk)):
		return elements(chunk)
	}
	return elements(min(chunk*shares, SegmentLimit))
}

func hasBlocks(kind schedule.Collective) bool {
	return kind == schedule.ReduceScatter || schedule.Allgather <= kind && kind <= schedule.Alltoall
}

// movesWholeVectors reports whether the root never cuts a vector of count elements.
func movesWholeVectors(a schedule.Algorithm, call schedule.Params, count int) bool {
	call.Rank, call.Count = call.Root, count
	s, err := a.Schedule(call)
	return err == nil && !slices.ContainsFunc(s.Steps, func(s schedule.Step) bool { return 0 < s.Count && s.Count < count })
}

package steps

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
)

// TransitLimit bounds the scratch of a staged call. Tests lower it.
var TransitLimit = 256 << 20

// stager plans a call that NCCL cannot take as it is: the kernel packs or combines
// the buffers of a GPU's ranks into slots of scratch, NCCL works on those, and the
// kernel unpacks or combines what arrives. A long call goes in chunks.
type stager struct {
	*Program
	crowd int // the most ranks on any GPU
	root  int // among this GPU's ranks, or -1

	base        accel.Pointer
	width, unit int // of a slot, which is a multiple of the unit
	// The chunk is these bytes of the vector, or of each block.
	offset, bytes int
}

// Staged plans any call through NCCL, but for a scan.
func (p *Program) Staged() error {
	s := &stager{Program: p, root: slices.Index(p.team.Neighbours(), p.route.Root), unit: line}
	for _, ranks := range p.team.GPUs {
		s.crowd = max(s.crowd, len(ranks))
	}
	gpus, ranks := len(p.team.GPUs), len(p.team.World)
	switch r := p.route; {
	case r.Widened != nil:
		return s.widened()
	case r.Collective == schedule.Broadcast:
		return s.inChunks(1, 1, s.broadcast)
	case r.Collective == schedule.Allgather, r.Collective == schedule.Gather:
		return s.inChunks(gpus*s.crowd, 1, s.gather)
	case r.Collective == schedule.Scatter:
		return s.inChunks(gpus*s.crowd, 1, s.scatter)
	case r.Collective == schedule.Alltoall:
		return s.inChunks(2*s.crowd*ranks, 1, s.alltoall)
	case r.Collective == schedule.ReduceScatter:
		return s.inChunks(2*s.crowd*ranks, 1, s.reduceScatter)
	case r.Native != nil:
		return s.inChunks(1, 1, s.reduceNatively)
	default:
		return s.inChunks(s.crowd*gpus+ranks+gpus, gpus, s.reduceInShares)
	}
}

// inChunks gives plan a number of slots, for chunks that would fill some of them.
func (s *stager) inChunks(slots, filled int, plan func()) (err error) {
	block := s.route.Block
	s.width = min(roundUp((block+filled-1)/filled, s.unit), max(TransitLimit/slots/s.unit, 1)*s.unit)
	if s.base, err = s.scratch.Scratch(slots * s.width); err != nil {
		return err
	}
	for s.offset = 0; s.offset < block; s.offset += s.bytes {
		s.bytes = min(filled*s.width, block-s.offset)
		s.width = roundUp((s.bytes+filled-1)/filled, s.unit) // less for the last
		plan()
	}
	return nil
}

func (s *stager) at(slot int) accel.Pointer  { return s.base + accel.Pointer(slot*s.width) }
func (s *stager) slot(slot int) fused.Vector { return fused.Run(s.at(slot), s.width) }

// chunk returns the chunk's part of one block of each vector.
func (s *stager) chunk(vectors []fused.Vector, block int) []fused.Vector {
	return cutEach(vectors, block*s.route.Block+s.offset, s.bytes)
}

// gatherSlots gives every leader the n slots of each, which lie from first on.
func (s *stager) gatherSlots(first, n int) {
	s.call(accel.Call{Collective: schedule.Allgather, Dst: s.at(first), Src: s.at(first + s.team.GPU()*n), Count: n * s.width, Type: kernel.Uint8})
}

// outputs returns the dsts on this GPU that the call writes.
func (s *stager) outputs() []fused.Vector {
	switch kind := s.route.Collective; {
	case kind == schedule.Broadcast && s.root >= 0:
		return without(s.dsts, s.root)
	case kind != schedule.Reduce && kind != schedule.Gather:
		return s.dsts
	case s.root >= 0:
		return s.dsts[s.root : s.root+1]
	}
	return nil
}

// deliver copies the chunk from a slot on, to the ranks of this GPU that get it.
func (s *stager) deliver(slot int) {
	s.copying().Add([]fused.Vector{fused.Run(s.at(slot), s.bytes)}, s.chunk(s.outputs(), 0)...)
}

// natively has NCCL run the call on the first slot.
func (s *stager) natively(call accel.Call) {
	call.Root = s.team.GPUOf[s.route.Root]
	s.call(call)
	s.deliver(0)
}

func (s *stager) broadcast() {
	if s.root >= 0 {
		s.copying().Add(s.chunk(s.dsts[s.root:s.root+1], 0), s.slot(0))
	}
	s.natively(accel.Call{Collective: schedule.Broadcast, Dst: s.base, Count: s.bytes, Type: kernel.Uint8})
}

func (s *stager) reduceNatively() {
	s.reducing(s.team.Within).Add(s.chunk(s.srcs, 0), s.slot(0))
	call := s.nativeOn(piece{s.base, s.base, s.bytes})
	if call.Op == kernel.Avg {
		call.Op = kernel.Sum // the pass divides, by the ranks of all GPUs
	}
	s.natively(call)
}

// eachSlot visits all ranks, where each GPU's have the next crowd slots.
func (s *stager) eachSlot(visit func(rank, slot int)) {
	for gpu, ranks := range s.team.GPUs {
		for i, rank := range ranks {
			visit(rank, gpu*s.crowd+i)
		}
	}
}

// withRoot moves each GPU's slots to the root's, or else from there.
func (s *stager) withRoot(inward bool) {
	step, hub, own := s.step(), s.team.GPUOf[s.route.Root], s.team.GPU()
	for gpu, ranks := range s.team.GPUs {
		m := accel.Message{At: s.at(gpu * s.crowd), Bytes: len(ranks) * s.width}
		switch {
		case gpu == hub:
			continue
		case own == hub:
			m.Outgoing, m.Peer = !inward, gpu
		case own == gpu:
			m.Outgoing, m.Peer = inward, hub
		default:
			continue
		}
		step.Messages = append(step.Messages, m)
	}
}

func (s *stager) gather() {
	pack := s.copying()
	for i := range s.srcs {
		pack.Add(s.chunk(s.srcs[i:i+1], 0), s.slot(s.team.GPU()*s.crowd+i))
	}
	if s.route.Collective == schedule.Gather {
		s.withRoot(true)
	} else {
		s.gatherSlots(0, s.crowd)
	}
	unpack := s.copying()
	s.eachSlot(func(rank, slot int) { unpack.Add([]fused.Vector{s.slot(slot)}, s.chunk(s.outputs(), rank)...) })
}

func (s *stager) scatter() {
	if s.root >= 0 {
		pack := s.copying()
		s.eachSlot(func(rank, slot int) { pack.Add(s.chunk(s.srcs[s.root:s.root+1], rank), s.slot(slot)) })
	}
	s.withRoot(false)
	unpack := s.copying()
	for i, dst := range s.chunk(s.dsts, 0) {
		unpack.Add([]fused.Vector{s.slot(s.team.GPU()*s.crowd + i)}, dst)
	}
}

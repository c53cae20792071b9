package steps

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
)

// widened plans a reduction of 16-bit floats that rounds once. Each leader combines its ranks
// into float32, NCCL reduces that by its own algorithms, and whoever gets a result rounds it.
// An allreduce is a reduce-scatter in float32 and an allgather in 16 bits: one and a half times
// the bytes of NCCL's own, on any number of GPUs.
//
// The partial results lie at the start of the scratch, and take two slots for each of theirs.
func (s *stager) widened() error {
	s.unit = 16 // one access of the kernel's: NCCL moves the padding too
	switch gpus := len(s.team.GPUs); s.route.Collective {
	case schedule.Reduce:
		return s.inChunks(2, 1, s.reduceWidened)
	case schedule.ReduceScatter:
		return s.inChunks(2*gpus*s.crowd, 1, s.reduceScatterWidened)
	default:
		return s.inChunks(3*gpus, gpus, s.allreduceWidened)
	}
}

func (s *stager) wide(slot, bytes int) fused.Vector { return fused.Wide(s.at(2*slot), bytes) }

func (s *stager) widening() *fused.Pass {
	return s.step().Pass.Begin(s.route.Widened.Widener, s.team.Within, 1)
}

func (s *stager) narrowing() *fused.Pass {
	return s.step().Pass.Begin(s.route.Widened.Narrower, fused.Single, s.route.Widened.Divisor)
}

// scatterWide reduces n slots for each GPU, and leaves each its own.
func (s *stager) scatterWide(n int) {
	s.call(accel.Call{
		Collective: schedule.ReduceScatter, Dst: s.at(2 * n * s.team.GPU()), Src: s.base,
		Count: n * s.width / 2, Type: kernel.Float32, Op: s.route.Widened.Op,
	})
}

func (s *stager) reduceWidened() {
	s.widening().Add(s.chunk(s.srcs, 0), s.wide(0, s.bytes))
	s.call(accel.Call{
		Collective: schedule.Reduce, Dst: s.base, Src: s.base, Root: s.team.GPUOf[s.route.Root],
		Count: s.bytes / 2, Type: kernel.Float32, Op: s.route.Widened.Op,
	})
	s.narrowing().Add([]fused.Vector{s.wide(0, s.bytes)}, s.chunk(s.outputs(), 0)...)
}

func (s *stager) reduceScatterWidened() {
	widen := s.widening()
	s.eachSlot(func(rank, slot int) { widen.Add(s.chunk(s.srcs, rank), s.wide(slot, s.bytes)) })
	s.scatterWide(s.crowd)
	narrow := s.narrowing()
	for i, dst := range s.chunk(s.dsts, 0) {
		narrow.Add([]fused.Vector{s.wide(s.team.GPU()*s.crowd+i, s.bytes)}, dst)
	}
}

func (s *stager) allreduceWidened() {
	gpus, own := len(s.team.GPUs), s.team.GPU()
	s.widening().Add(s.chunk(s.srcs, 0), s.wide(0, s.bytes))
	s.scatterWide(1)

	// The shares are gathered in dst itself if they fit it, and otherwise behind the partial results.
	gathered, dsts := s.at(2*gpus), s.chunk(s.dsts, 0)
	inDst := len(dsts) == 1 && len(dsts[0]) == 1 && s.bytes == gpus*s.width
	if inDst {
		gathered = dsts[0][0].At
	}
	share, bytes := gathered+accel.Pointer(own*s.width), min(max(s.bytes-own*s.width, 0), s.width)
	s.narrowing().Add([]fused.Vector{s.wide(own, bytes)}, fused.Run(share, bytes))
	s.call(accel.Call{Collective: schedule.Allgather, Dst: gathered, Src: share, Count: s.width, Type: kernel.Uint8})
	if !inDst {
		s.deliver(2 * gpus)
	}
}

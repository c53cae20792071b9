package steps

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/kernel"
)

// mostPieces is the most parts of a concatenation that NCCL gets as they lie.
const mostPieces = 128

// piece is memory for one call of NCCL. bytes counts the vector, or one block.
type piece struct {
	dst, src accel.Pointer
	bytes    int
}

// Direct plans a call in which NCCL takes a lone rank's buffers where they lie, and returns
// a digest of their pieces' lengths. That works if all ranks have the same, and it is not zero.
func (p *Program) Direct() (layout uint64) {
	if p.findPieces(); len(p.pieces) == 0 || len(p.pieces) > mostPieces {
		return 0
	}
	r, s, first := p.route, p.step(), p.pieces[0]
	for _, piece := range p.pieces {
		layout = (layout ^ layout>>29 + uint64(piece.bytes)) * 0x9e3779b97f4a7c15
	}
	switch r.Collective {
	case schedule.Alltoall:
		s.Messages = accel.Alltoall(s.Messages, first.dst, first.src, r.Block, len(p.team.GPUs))
	case schedule.Gather:
		s.Messages = p.star(s.Messages, first.dst, first.src)
	case schedule.Scatter:
		s.Messages = p.star(s.Messages, first.src, first.dst)
	default:
		for _, piece := range p.pieces {
			call := p.nativeOn(piece)
			if call.Op == kernel.Avg && len(p.team.GPUs) == 1 {
				call.Op = kernel.Sum // the same, and NCCL 2.28's Avg leaves a lone rank's tail unwritten
			}
			s.Calls = append(s.Calls, call)
		}
	}
	return layout | 1
}

func (p *Program) findPieces() {
	r, dst, src := p.route, p.dsts[0], p.srcs[0]
	if len(dst) == 0 { // NCCL uses only one of them
		dst = src
	} else if len(src) == 0 {
		src = dst
	}
	switch p.pieces = p.pieces[:0]; {
	case r.Native == nil, r.Collective == schedule.Alltoall && dst[0].At == src[0].At:
	case len(dst) == 1 && len(src) == 1:
		p.pieces = append(p.pieces, piece{dst[0].At, src[0].At, r.Block})
	case r.Collective == schedule.Allreduce || r.Collective == schedule.Reduce || r.Collective == schedule.Broadcast:
		new(fused.Zipper).Zip([]fused.Vector{dst, src}, func(at []accel.Pointer, bytes int) {
			p.pieces = append(p.pieces, piece{at[0], at[1], bytes})
		})
	}
}

// star appends the messages of a gather or a scatter, between all of the root's blocks and
// each rank's own.
func (p *Program) star(messages []accel.Message, all, own accel.Pointer) []accel.Message {
	r, gathers := p.route, p.route.Collective == schedule.Gather
	mine := accel.Message{Outgoing: gathers, At: own, Bytes: r.Block, Peer: r.Root}
	if p.team.Rank != r.Root {
		return append(messages, mine)
	}
	for rank := range p.team.World {
		at := all + accel.Pointer(rank*r.Block)
		if rank == r.Root && at == own {
			continue
		}
		if messages = append(messages, accel.Message{Outgoing: !gathers, At: at, Bytes: r.Block, Peer: rank}); rank == r.Root {
			messages = append(messages, mine)
		}
	}
	return messages
}

func (p *Program) nativeOn(piece piece) accel.Call {
	call := *p.route.Native
	call.Dst, call.Src, call.Count = piece.dst, piece.src, piece.bytes*call.Count/p.route.Type.Size()
	return call
}

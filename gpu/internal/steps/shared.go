package steps

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/accel"
)

// OnOneGPU plans a whole collective as one step, or a scan as one for each rank.
func (p *Program) OnOneGPU() error {
	r, dsts, srcs := p.route, p.dsts, p.srcs
	switch r.Collective {
	case schedule.Allreduce:
		p.reducing(p.team.Whole).Add(srcs, dsts...)
	case schedule.Reduce:
		p.reducing(p.team.Whole).Add(srcs, dsts[r.Root])
	case schedule.ReduceScatter:
		pass := p.reducing(p.team.Whole)
		for rank, dst := range dsts {
			pass.Add(cutEach(srcs, rank*r.Block, r.Block), dst)
		}
	case schedule.Scan, schedule.ExclusiveScan:
		for rank, dst := range slices.Backward(dsts) { // in place, it overwrites only what higher ranks need
			if n := (schedule.Params{Collective: r.Collective, Rank: rank}).Inputs(); n > 0 {
				p.step().Pass.Begin(r.Reducer, r.Prefixes[n-1], n).Add(srcs, dst)
			}
		}
	case schedule.Broadcast:
		p.broadcast(dsts[r.Root], without(dsts, r.Root))
	case schedule.Allgather, schedule.Gather:
		pass := p.copying()
		if r.Collective == schedule.Gather {
			dsts = dsts[r.Root : r.Root+1]
		}
		for rank := range srcs {
			pass.Add(srcs[rank:rank+1], cutEach(dsts, rank*r.Block, r.Block)...)
		}
	case schedule.Scatter:
		pass := p.copying()
		for rank, dst := range dsts {
			pass.Add(cutEach(srcs[r.Root:r.Root+1], rank*r.Block, r.Block), dst)
		}
	default:
		return p.alltoall()
	}
	return nil
}

// broadcast leaves one run of bytes for one rank, as in most sends, to the driver. That needs no
// compiling, and copies the longest runs faster than the kernel.
func (p *Program) broadcast(src fused.Vector, dsts []fused.Vector) {
	if len(dsts) == 1 && len(dsts[0]) == 1 && len(src) == 1 && !fused.Overlap(dsts[0], src) {
		p.step().Copy = Copy{Dst: dsts[0], Src: src}
		return
	}
	p.copying().Add([]fused.Vector{src}, dsts...)
}

func (p *Program) alltoall() error {
	if err := p.setAside(); err != nil {
		return err
	}
	pass, block := p.copying(), p.route.Block
	for from, src := range p.srcs {
		for to, dst := range p.dsts {
			pass.Add([]fused.Vector{src.Cut(to*block, block)}, dst.Cut(from*block, block))
		}
	}
	return nil
}

// setAside replaces each src that an all-to-all would overwrite by a copy.
func (p *Program) setAside() error {
	var inPlace []int
	for rank, src := range p.srcs {
		if p.dsts[rank][0].At == src[0].At {
			inPlace = append(inPlace, rank)
		}
	}
	if inPlace == nil {
		return nil
	}
	bytes := p.srcs[0].Bytes()
	at, err := p.scratch.Scratch(len(inPlace) * Aligned(bytes))
	if err != nil {
		return err
	}
	pass := p.copying()
	for i, rank := range inPlace {
		aside := fused.Run(at+accel.Pointer(i*Aligned(bytes)), bytes)
		pass.Add(p.srcs[rank:rank+1], aside)
		p.srcs[rank] = aside
	}
	return nil
}

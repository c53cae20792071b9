package gpu

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/cuda"
)

// onOneGPU has the leader run a whole collective as one kernel.
func (c *call) onOneGPU() error {
	if !c.announced { // a lone rank, whose call the engine must still admit
		if _, err := c.highest(); err != nil {
			return err
		}
	}
	r, dsts, srcs := c.route, c.dsts, c.srcs
	if r.Collective == schedule.Alltoall {
		if err := c.setAside(); err != nil {
			return err
		}
	}
	pass := c.beginCopy()
	if r.Collective.Reduces() {
		c.beginReduction(c.team.whole)
	}
	switch r.Collective {
	case schedule.Allreduce:
		pass.Add(srcs, dsts...)
	case schedule.Reduce:
		pass.Add(srcs, dsts[r.Root])
	case schedule.ReduceScatter:
		for rank, dst := range dsts {
			pass.Add(cutEach(srcs, rank*r.block, r.block), dst)
		}
	case schedule.Broadcast:
		pass.Add(dsts[r.Root:r.Root+1], without(dsts, r.Root)...)
	case schedule.Allgather:
		for rank := range srcs {
			pass.Add(srcs[rank:rank+1], cutEach(dsts, rank*r.block, r.block)...)
		}
	default:
		for from, src := range srcs {
			for to, dst := range dsts {
				pass.Add([]fused.Vector{src.Cut(to*r.block, r.block)}, dst.Cut(from*r.block, r.block))
			}
		}
	}
	if err := c.launch(); err != nil {
		return err
	}
	return c.finish()
}

func (c *call) beginCopy() *fused.Pass { return c.lane.pass.Begin(c.route.copier, fused.Single, 1) }

// beginReduction's average divides by the ranks of all GPUs.
func (c *call) beginReduction(t *fused.Tree) *fused.Pass {
	return c.lane.pass.Begin(c.route.reducer, t, len(c.team.world))
}

// setAside replaces each src that an all-to-all would overwrite by a copy.
func (c *call) setAside() error {
	var inPlace []int
	for rank, src := range c.srcs {
		if c.dsts[rank][0].At == src[0].At {
			inPlace = append(inPlace, rank)
		}
	}
	if inPlace == nil {
		return nil
	}
	bytes := c.src.Bytes()
	at, err := c.lane.scratch.reserve(c.device, len(inPlace)*aligned(bytes), c.lane.stream)
	if err != nil {
		return err
	}
	pass := c.beginCopy()
	for i, rank := range inPlace {
		aside := fused.Run(at+cuda.Pointer(i*aligned(bytes)), bytes)
		pass.Add(c.srcs[rank:rank+1], aside)
		c.srcs[rank] = aside
	}
	return c.launch()
}

// alignment keeps a part of scratch on whole lines, and on whole elements of any
// built-in op.
const alignment = 256

func aligned(bytes int) int { return (bytes + alignment - 1) / alignment * alignment }

func cutEach(vectors []fused.Vector, offset, bytes int) []fused.Vector {
	parts := make([]fused.Vector, len(vectors))
	for i, v := range vectors {
		parts[i] = v.Cut(offset, bytes)
	}
	return parts
}

func without[T any](s []T, i int) []T { return slices.Concat(s[:i], s[i+1:]) }

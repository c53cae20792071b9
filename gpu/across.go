package gpu

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/nccl"
)

// mostPieces is the most parts of a concatenation that NCCL gets as they lie.
const mostPieces = 128

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// acrossGPUs has the leaders run a call through NCCL.
func (c *call) acrossGPUs() error {
	asTheyLie, err := c.agreeOnPieces()
	if err != nil {
		return err
	}
	d, leads := c.device, c.team.leads()
	var stamp uint64
	var unsure bool // of the link: it is missing, or an earlier call may abort it
	if leads {
		stamp, unsure = d.turns.propose(&c.turn, c.comm.CallID())
		defer d.turns.leave(&c.turn)
		unsure = unsure || c.team.working() == nil
	}
	agreed, err := c.highest(stamp, flag(unsure))
	if err == nil && leads {
		d.turns.settle(&c.turn, agreed[0])
		err = c.awaitSignal(c.turn.granted)
	}
	if err == nil && agreed[1] != 0 {
		err = c.relink()
	}
	if err != nil || !leads {
		return err
	}
	if c.link = c.team.working(); c.link == nil {
		return errAborted
	}
	return c.drive(func() error {
		if asTheyLie {
			return c.link.use(c.queue)
		}
		return c.staged()
	})
}

// piece is memory for one call of NCCL. bytes counts the vector, or one block.
type piece struct {
	dst, src cuda.Pointer
	bytes    int
}

// agreeOnPieces reports whether NCCL can take all ranks' buffers where they lie,
// in pieces of the same lengths.
func (c *call) agreeOnPieces() (bool, error) {
	if c.team.sharing {
		return false, nil
	}
	c.findPieces()
	var layout uint64
	for _, p := range c.pieces {
		layout = (layout ^ layout>>29 + uint64(p.bytes)) * 0x9e3779b97f4a7c15
	}
	agreed, err := c.highest(flag(len(c.pieces) == 0 || len(c.pieces) > mostPieces), layout, ^layout)
	return agreed[0] == 0 && agreed[1] == ^agreed[2], err
}

func (c *call) findPieces() {
	r, dst, src := c.route, c.dst.Vector, c.src.Vector
	if len(dst) == 0 { // NCCL uses only one of them
		dst = src
	} else if len(src) == 0 {
		src = dst
	}
	switch c.pieces = c.pieces[:0]; {
	case r.native == nil, r.Collective == schedule.Alltoall && c.inPlace:
	case len(dst) == 1 && len(src) == 1:
		c.pieces = append(c.pieces, piece{dst[0].At, src[0].At, r.block})
	case r.Collective == schedule.Allreduce || r.Collective.Rooted():
		new(fused.Zipper).Zip([]fused.Vector{dst, src}, func(at []cuda.Pointer, bytes int) {
			c.pieces = append(c.pieces, piece{at[0], at[1], bytes})
		})
	}
}

func (c *call) direct() error {
	r, pieces, comm := c.route, c.pieces, c.link.comm
	switch {
	case r.Collective == schedule.Alltoall:
		return nccl.Alltoall(comm, pieces[0].dst, pieces[0].src, r.block, len(c.team.gpus), c.lane.stream)
	case len(pieces) > 1:
		return comm.Group(func() error { return c.queuePieces(comm) })
	}
	return c.queuePieces(comm)
}

func (c *call) queuePieces(comm nccl.Comm) error {
	for _, p := range c.pieces {
		call := c.route.nativeOn(p)
		if call.Op == kernel.Avg && len(c.team.gpus) == 1 {
			call.Op = kernel.Sum // the same, and NCCL 2.28's Avg leaves a lone rank's tail unwritten
		}
		if err := comm.Collective(call, c.lane.stream); err != nil {
			return err
		}
	}
	return nil
}

func (r *route) nativeOn(p piece) nccl.Call {
	call := *r.native
	call.Dst, call.Src, call.Count = p.dst, p.src, p.bytes*call.Count/r.Type.Size()
	return call
}

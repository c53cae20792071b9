package gpu

import (
	"context"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/engine"
)

// throughHost runs the host's collective on a copy in pinned memory, in place.
func (c *call) throughHost() error {
	input, output := c.src.Vector, c.dst.Vector
	pinned, err := c.lane.pin(max(c.srcAt+input.Bytes(), c.dstAt+output.Bytes()))
	if err != nil {
		return err
	}
	standIn(&c.host.Src, c.src, pinned[c.srcAt:])
	standIn(&c.host.Dst, c.dst, pinned[c.dstAt:])
	if c.route.Collective == schedule.Broadcast && c.team.rank == c.route.Root {
		input, output = output, nil
	}
	if err := c.stage(input, pinned[c.srcAt:], false); err != nil {
		return err
	}
	c.announced = true
	if err := c.comm.Collective(&c.ctx, &c.host); err != nil {
		return err
	}
	return c.stage(output, pinned[c.dstAt:], true)
}

// standIn points m at pinned memory, if it is on the GPU.
func standIn(m *engine.Memory, o operand, pinned []byte) {
	if len(o.views) > 0 {
		*m = engine.Memory{Base: unsafe.Pointer(&pinned[0]), Len: m.Len}
	}
}

// stage copies v to or from pinned memory, and waits for that.
func (t *task) stage(v fused.Vector, pinned []byte, up bool) (err error) {
	for _, s := range v {
		if up {
			err = t.device.cuda.Upload(s.At, pinned[:s.Bytes], t.lane.stream)
		} else {
			err = t.device.cuda.Download(pinned[:s.Bytes], s.At, t.lane.stream)
		}
		if err != nil {
			return err
		}
		pinned = pinned[s.Bytes:]
	}
	if len(v) == 0 {
		return nil
	}
	return t.finish()
}

// Transfer implements [engine.Device]. Messages go through pinned memory, so
// either end may be on a GPU or on the host.
func (r *runner) Transfer(ctx context.Context, comm *engine.Comm, x engine.Transfer) (status engine.Status, err error) {
	t := task{device: (*Device)(r), name: x.Call}
	memory := &x.Dst
	if x.Sends {
		memory = &x.Src
	}
	var o operand
	if err := o.fill(t.device, memory); err != nil {
		return status, comm.BadArgument(x.Call, err)
	}
	t.mark(o)
	failure := t.perform(ctx, comm, func() error {
		pinned, err := t.lane.pin(o.Bytes())
		if err == nil && x.Sends {
			err = t.stage(o.Vector, pinned, false)
		}
		if err != nil {
			return err
		}
		standIn(memory, o, pinned)
		if status, err = comm.Transfer(&t.ctx, &x); err != nil || x.Sends {
			return err
		}
		t.ctx.Context = context.WithoutCancel(ctx) // the message has been taken, and must not be lost
		return t.stage(o.Cut(0, status.Count*x.Type.Size()), pinned, true)
	})
	if failure != nil {
		return status, failure
	}
	return status, nil
}

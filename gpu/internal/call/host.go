package call

import (
	"unsafe"

	"github.com/tutti/tutti/internal/engine"
)

// throughHost runs the host's collective on a copy in pinned memory, in place.
func (c *call) throughHost() error {
	pinned, err := c.Lane.Pin(max(c.srcAt+c.src.Bytes(), c.dstAt+c.dst.Bytes()))
	if err != nil {
		return err
	}
	standIn(&c.host.Src, c.src, pinned[c.srcAt:])
	standIn(&c.host.Dst, c.dst, pinned[c.dstAt:])
	input, output := c.flow()
	if err := c.Stage(input, pinned[c.srcAt:], false); err != nil {
		return err
	}
	c.announced = true
	if err := c.Comm.Collective(c.Ctx, &c.host); err != nil {
		return err
	}
	return c.Stage(output, pinned[c.dstAt:], true)
}

// standIn points m at pinned memory, if it is on the GPU.
func standIn(m *engine.Memory, o operand, pinned []byte) {
	if len(o.views) > 0 {
		*m = engine.Memory{Base: unsafe.Pointer(&pinned[0]), Len: m.Len}
	}
}

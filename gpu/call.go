package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// runner is a Device as the engine sees it.
type runner Device

// operand is dst or src. Both fields are empty for host memory.
type operand struct {
	views []*view
	fused.Vector
}

// call is one rank's part in a collective.
type call struct {
	task
	route    *route
	team     *team
	host     engine.Call
	dst, src operand
	// srcAt and dstAt are where the two begin in their common array, in place.
	srcAt, dstAt int
	inPlace      bool
	// announced says that the other ranks may have heard of the call.
	announced bool
	// link is NCCL's, in the call's turn, and interruption what the watchdog found.
	link         *link
	interruption error
	spare
}

// spare is what a call's record keeps for the next call. Fresh memory would cost a
// small call more than its kernel does.
type spare struct {
	// These are the methods run and direct.
	start      func(context.Context, *engine.Comm) error
	queue      func() error
	turn       turn
	words      [3]uint64
	offers     []offer
	extents    []extent
	dsts, srcs []fused.Vector // of this GPU's ranks, at this process's addresses
	spans      fused.Vector
	held       []lease.Token
	pieces     []piece
}

var calls sync.Pool

func newCall(d *Device, host *engine.Call) *call {
	c, ok := calls.Get().(*call)
	if !ok {
		c = new(call)
		c.start, c.queue, c.turn.granted = c.run, c.direct, make(chan struct{}, 1)
	}
	c.device, c.name, c.host = d, plan.LabelOf(host.Collective).Call, *host
	return c
}

func (c *call) recycle() {
	clear(c.dst.views)
	clear(c.src.views)
	*c = call{spare: c.spare, dst: operand{c.dst.views[:0], c.dst.Vector[:0]}, src: operand{c.src.views[:0], c.src.Vector[:0]}}
	calls.Put(c)
}

// Prepare implements [engine.Device].
func (r *runner) Prepare(comm *engine.Comm, host engine.Call) (func(context.Context, *engine.Comm) error, error) {
	d := (*Device)(r)
	c := newCall(d, &host)
	err := cmp.Or(c.dst.fill(d, &host.Dst), c.src.fill(d, &host.Src))
	if err != nil {
		return nil, err
	}
	key := routeKey{host.Spec, c.hostOnly(comm)}
	key.spec.Algorithm = nil
	if c.route, err = d.routeOf(comm, key); err != nil {
		return nil, err
	}
	c.team = c.route.team
	if err := c.checkOverlap(); err != nil {
		return nil, err
	}
	c.mark(c.dst, c.src)
	return c.start, nil
}

func (o *operand) fill(d *Device, m *engine.Memory) error {
	for _, extent := range engine.Extents(m) {
		v := extent.(*view)
		switch {
		case v.allocation.device != d:
			return errors.New("the GPU buffers are on different devices")
		case d.closed.Load():
			return errClosed
		case v.allocation.freed.Load():
			return errFreed
		}
		o.views, o.Vector = append(o.views, v), append(o.Vector, v.Span)
	}
	if len(o.Vector) > 1 && fused.Overlap(o.Vector, nil) {
		return errors.New("parts of the concatenation share GPU memory")
	}
	return nil
}

func (c *call) hostOnly(comm *engine.Comm) string {
	switch h := &c.host; {
	case h.Dst.Len > 0 && len(c.dst.views) == 0 || h.Src.Len > 0 && len(c.src.views) == 0:
		return "a buffer is in host memory"
	case h.Op == plan.Custom:
		return "the op is a Func"
	case h.Op == kernel.StableSum || h.Op == kernel.StableAvg:
		return "the op is " + h.Op.String()
	case comm.NamesAlgorithm(&h.Spec):
		return "an algorithm is named"
	}
	return ""
}

func (c *call) checkOverlap() error {
	var allowed bool
	c.srcAt, c.dstAt, allowed = schedule.Params{
		Collective: c.route.Collective, Rank: c.team.rank, Size: len(c.team.world), Root: c.route.Root, Count: c.route.block,
	}.InPlace()
	dst, src := c.dst.Vector, c.src.Vector
	c.inPlace = fused.Overlap(dst, src)
	if c.inPlace && (!allowed || !fused.Same(dst.Cut(c.srcAt, src.Bytes()), src.Cut(c.dstAt, dst.Bytes()))) {
		return errors.New("dst and src overlap, other than in place")
	}
	return nil
}

func (c *call) run(ctx context.Context, comm *engine.Comm) error {
	err := c.perform(ctx, comm, func() error {
		if c.route.path == Host {
			return c.throughHost()
		}
		return c.onGPUs()
	})
	switch {
	case err == nil:
		c.recycle()
		return nil
	case errors.Is(err.Kind, fault.ErrArgument): // refused, which the engine has dealt with
		return err
	}
	return comm.Abandon(err, c.announced)
}

// onGPUs has each GPU's leader work on the buffers of all its ranks.
func (c *call) onGPUs() error {
	c.dsts, c.srcs = append(c.dsts[:0], c.dst.Vector), append(c.srcs[:0], c.src.Vector)
	switch {
	case !c.team.sharing:
		return c.work()
	case c.team.leads():
		return c.borrow()
	}
	return c.lend()
}

// work is called on all ranks, once the leaders have their GPUs' dsts and srcs.
func (c *call) work() error {
	switch {
	case c.route.path == NCCL:
		return c.acrossGPUs()
	case c.team.leads():
		return c.onOneGPU()
	}
	return nil
}

// highest and gather are the small collectives on the host that arrange a call.
// The first of them checks its signature.
func (c *call) highest(values ...uint64) ([3]uint64, error) {
	c.announced, c.words = true, [3]uint64{}
	copy(c.words[:], values)
	err := engine.Highest(&c.ctx, c.comm, &c.route.Announcement, c.words[:])
	return c.words, err
}

// gather puts n values from each rank in all, whose memory it reuses. The rank's
// own are those given, and then zeros.
func gather[T any](c *call, all *[]T, n int, own ...T) error {
	c.announced, *all = true, slices.Grow((*all)[:0], len(c.team.world)*n)[:len(c.team.world)*n]
	mine := (*all)[c.team.rank*n:][:n]
	clear(mine[copy(mine, own):])
	return engine.Gather(&c.ctx, c.comm, &c.route.Announcement, *all, mine)
}

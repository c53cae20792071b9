// Package call runs collectives and transfers on a GPU's memory. The ranks arrange each by
// small collectives on the host, the first of which checks its signature.
package call

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/gate"
	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/gpu/internal/link"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/gpu/internal/steps"
	"github.com/tutti/tutti/gpu/internal/tail"
	"github.com/tutti/tutti/gpu/internal/turns"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/gpu/internal/work"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// Runner is one rank's device, as the engine sees it. It is safe for concurrent use, once its
// exported fields are set.
type Runner struct {
	work.Station
	Routes route.Table
	Links  link.Set
	// Tail is nil unless calls are stream-ordered.
	Tail *tail.Tail
	// Apart says that the ranks are processes, whose pointers mean nothing to others.
	Apart bool

	// The rooms are used by one call at a time: in the order of the turns.
	turns          turns.Queue
	transit, table vram.Room

	// These hold records for the next calls. A pool alone would give a cold one to a goroutine
	// that has changed its processor, as one does that waits in the driver.
	latest atomic.Pointer[call]
	idle   sync.Pool

	pairs sync.Map // the world ranks of a sender and a receiver, to their *engine.Comm
}

// NewRunner returns one for a rank of c, without a GPU so far.
func NewRunner(c *engine.Comm) *Runner {
	r := &Runner{Apart: !c.Goroutines()}
	r.Open(c)
	r.Routes.Comm, r.Links.Comm, r.Heap.Device = c, c, r
	r.transit.Heap, r.transit.Common, r.table.Heap, r.table.Common = &r.Heap, true, &r.Heap, true
	return r
}

// operand is dst or src. Both fields are empty for host memory.
type operand struct {
	views []*vram.View
	fused.Vector
}

// call is one rank's part in a collective.
type call struct {
	work.Task
	runner   *Runner
	route    *route.Route
	team     *route.Team
	host     engine.Call
	dst, src operand
	// srcAt and dstAt are where the two begin in their common array, in place.
	srcAt, dstAt int
	// announced says that the other ranks may have heard of the call.
	announced bool
	// ordered says that it returns once its work is on the stream, which is then the program's.
	ordered bool
	stream  accel.Stream
	// queued says that it may have work on that stream, and proposed that it has asked for a turn.
	queued, proposed bool
	// leader is the rank that works for all on this GPU.
	leader  int
	bounce  bounce
	tableAt accel.Pointer
	// link is NCCL's, in the call's turn.
	link        *link.Link
	holdsThread bool
	// place, unless nil, is the call's among those of the process that want to launch.
	place *gate.Place
	*spare
}

// spare is what a call's record keeps for the next call. Fresh memory would cost a
// small call more than its kernel does.
type spare struct {
	start      func(context.Context, *engine.Comm) error // the method run
	turn       turns.Turn
	words      [3]uint64
	views      []*vram.View // of dst, and then of src
	offers     []offer
	extents    []extent
	dsts, srcs []fused.Vector // of this GPU's ranks, at this process's addresses
	spans      fused.Vector
	held       []lease.Token
	program    steps.Program
}

func (r *Runner) newCall(name string) *call {
	c := r.latest.Swap(nil)
	if c == nil {
		c, _ = r.idle.Get().(*call)
	}
	if c == nil {
		c = &call{spare: new(spare)}
		c.start = c.run
	}
	c.Station, c.runner, c.Name = &r.Station, r, name
	return c
}

func (c *call) recycle() {
	clear(c.views)
	r := c.runner
	c.views = c.views[:0]
	*c = call{spare: c.spare, dst: operand{Vector: c.dst.Vector[:0]}, src: operand{Vector: c.src.Vector[:0]}}
	if !r.latest.CompareAndSwap(nil, c) {
		r.idle.Put(c)
	}
}

// Prepare implements [engine.Device].
func (r *Runner) Prepare(comm *engine.Comm, host engine.Call, later bool) (func(context.Context, *engine.Comm) error, error) {
	c := r.newCall(host.Name())
	c.host = host
	if err := cmp.Or(c.fill(&c.dst, &host.Dst), c.fill(&c.src, &host.Src)); err != nil {
		return nil, err
	}
	if err := c.findRoute(comm); err != nil {
		return nil, err
	}
	if err := c.checkOverlap(); err != nil {
		return nil, err
	}
	if c.ordered = r.Tail != nil && !later && c.route.Path != route.Host; c.ordered {
		c.stream = c.views[0].Stream
		c.Mark(c.views, c.stream)
		return c.start, nil
	}
	if later && r.Tail != nil && c.route.Path == route.NCCL {
		if err := r.Use(r.Tail.Expect); err != nil {
			return nil, err
		}
	}
	c.Mark(c.views)
	return c.start, nil
}

func (c *call) fill(o *operand, m *engine.Memory) error {
	first := len(c.views)
	for _, extent := range engine.Extents(m) {
		v := extent.(*vram.View)
		switch {
		case v.Heap != &c.Heap:
			return errors.New("the GPU buffers are on different devices")
		case c.Closed():
			return work.ErrClosed
		case v.Freed():
			return vram.ErrFreed
		}
		c.views, o.Vector = append(c.views, v), append(o.Vector, v.Span)
	}
	if o.views = c.views[first:]; len(o.Vector) > 1 && fused.Overlap(o.Vector, nil) {
		return errors.New("parts of the concatenation share GPU memory")
	}
	return nil
}

func (c *call) findRoute(comm *engine.Comm) (err error) {
	key := route.Key{Spec: c.host.Spec, HostOnly: c.hostOnly(comm)}
	key.Spec.Algorithm = nil
	if c.route, err = c.runner.Routes.Route(comm, key); err == nil {
		c.team = c.route.Team
	}
	return err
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
		Collective: c.route.Collective, Rank: c.team.Rank, Size: len(c.team.World), Root: c.route.Root, Count: c.route.Block,
	}.InPlace()
	dst, src := c.dst.Vector, c.src.Vector
	if fused.Overlap(dst, src) && (!allowed || !fused.Same(dst.Cut(c.srcAt, src.Bytes()), src.Cut(c.dstAt, dst.Bytes()))) {
		return errors.New("dst and src overlap, other than in place")
	}
	return nil
}

// flow returns what the call reads and what it writes of this rank's memory.
func (c *call) flow() (input, output fused.Vector) {
	switch r := c.route; {
	case r.Collective == schedule.Broadcast && c.team.Rank == r.Root:
		return c.dst.Vector, nil
	case r.Collective == schedule.ExclusiveScan && c.team.Rank == 0:
		return c.src.Vector, nil
	}
	return c.src.Vector, c.dst.Vector
}

func (c *call) run(ctx context.Context, comm *engine.Comm) error {
	err := c.Begin(ctx, comm)
	if err == nil {
		err = c.perform()
		c.End()
	}
	if err != nil {
		return c.abandon(err)
	}
	c.recycle()
	return nil
}

// perform leaves nothing on the GPU if it fails.
func (c *call) perform() error {
	err := c.runner.Tail.Failure(c.Name)
	if err == nil && !c.ordered {
		c.stream, c.queued, err = c.Lane.Stream, true, c.AwaitMarks()
	}
	switch {
	case err != nil:
	case c.route.Path == route.Host:
		err = c.throughHost()
	default:
		err = c.onGPUs()
	}
	if err != nil {
		c.drain()
	}
	if c.proposed { // only now is the runner's scratch free for the next call
		c.runner.turns.Leave(&c.turn)
	}
	return err
}

func (c *call) drain() {
	if c.queued {
		c.Drain(c.stream)
	}
}

// abandon ends the call on all its ranks.
func (c *call) abandon(cause error) error {
	err := c.Comm.DeviceError(c.Name, cause)
	if errors.Is(err.Kind, fault.ErrArgument) { // refused, which the engine has dealt with
		return err
	}
	return c.Comm.Abandon(err, c.announced)
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// highest returns the greatest of the ranks' values.
func (c *call) highest(values ...uint64) ([3]uint64, error) {
	c.announced, c.words = true, [3]uint64{}
	copy(c.words[:], values)
	err := engine.Highest(c.Ctx, c.Comm, &c.route.Announcement, c.words[:])
	return c.words, err
}

// meet returns once all ranks have got here.
func (c *call) meet() error {
	_, err := c.highest()
	return err
}

// gather puts n values from each rank in all, whose memory it reuses. The rank's
// own are those given, and then zeros.
func gather[T any](c *call, all *[]T, n int, own ...T) error {
	c.announced, *all = true, slices.Grow((*all)[:0], len(c.team.World)*n)[:len(c.team.World)*n]
	mine := (*all)[c.team.Rank*n:][:n]
	clear(mine[copy(mine, own):])
	return engine.Gather(c.Ctx, c.Comm, &c.route.Announcement, *all, mine)
}

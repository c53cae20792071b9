package active

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
)

// Reduction is an asynchronous collective on an object group.
type Reduction struct {
	coll.Call
	// Reductions match by method and key, and then in the order started.
	Method int
	Key    uint64
	// Done, unless nil, runs as the method's handler once the result is there.
	Done progress.Handler
	// Offload, unless nil, does the work in place of Call: on a goroutine of its
	// own, with blocking calls on a channel that is its alone.
	Offload func(ctx context.Context, ch *coll.Channel) error
}

// reduction is a Reduction under way.
type reduction struct {
	Reduction
	// renewed says that Done becomes the spare once it has run.
	renewed bool
	spare   progress.Handler
	held    held.Buffers
	op      coll.Op
	program *coll.Program
	object  *Object
	epoch   *Epoch
	stream  *stream
	index   int // in Scheduler.reductions
	// refusedBefore is the stream's count of refusals when the reduction started.
	refusedBefore int
	// cancel is set while Offload runs.
	cancel context.CancelFunc
}

// stream carries the reductions of one method and key, one after another.
type stream struct {
	scheduler  *Scheduler
	comm       *comm.Comm
	channel    *coll.Channel
	method     *Method
	key        uint64
	reductions fifo.Queue[*reduction]
	// refused counts the starts that had a bad argument since the last good one.
	refused int
	refusal *fault.Error
}

// Renewal is called under the lock for a reduction's Done. That may be the spare: one that a
// Renewal has returned before, and that has run.
type Renewal func(spare progress.Handler) progress.Handler

// Reduce starts a reduction under the epoch of ctx. renew may be nil.
func (o *Object) Reduce(ctx context.Context, spec *Reduction, renew Renewal) error {
	s, call := o.scheduler, spec.Name()
	s.loop.Lock()
	defer s.loop.Unlock()
	var observed observe.Call
	if ob := s.loop.Observer(); ob != nil {
		observed = ob.Begin(reductionCall(call), o.name, spec.Bytes())
		defer ob.End(observed)
	}
	ep, err := o.enter(ctx, call)
	if err != nil {
		return err
	}
	st := o.stream(spec.Method, spec.Key)
	if failure := st.comm.Failure(); failure != nil {
		return failure.In(call)
	}
	invalid := spec.Invalid
	var p *coll.Program
	if invalid == nil && spec.Offload == nil {
		p, invalid = st.channel.Program(&spec.Call)
	}
	if invalid != nil { // a rank that waits for this start learns of it by its probe
		st.refused, st.refusal = st.refused+1, fault.Refused(call, s.rank, invalid)
		return st.refusal
	}
	if p != nil {
		o.channel.SetLast(p)
		s.loop.Observer().Describe(observed.Subject, spec.Bytes(), p.Algorithm)
	}
	r := s.spareReductions.Get()
	r.Reduction = *spec
	r.held = ep.held.Hold(&s.claimants, &r.Dst, &r.Src, r.Type)
	if r.enlist(o, ep, st, p, renew) {
		r.op.Advance(0)
	}
	return nil
}

// enlist puts a reduction in the books, and reports whether its op has started.
func (r *reduction) enlist(o *Object, ep *Epoch, st *stream, p *coll.Program, renew Renewal) bool {
	s := o.scheduler
	if r.renewed = renew != nil; r.renewed {
		r.Done, r.spare = renew(r.spare), nil
	}
	r.refusedBefore, st.refused = st.refused, 0
	r.program, r.object, r.epoch, r.stream, r.index = p, o, ep, st, len(s.reductions)
	s.reductions = append(s.reductions, r)
	ep.node.Begin()
	st.reductions.Push(r)
	return st.reductions.Len() == 1 && r.begin()
}

// stream returns the stream of a method and key. Each method keeps its latest.
func (o *Object) stream(method int, key uint64) *stream {
	s, m := o.scheduler, &o.methods[method]
	if m.stream != nil && m.stream.key == key {
		return m.stream
	}
	previous, id := m.stream, wire.Mix(wire.Mix(o.id, uint64(method)), key)
	m.stream, _ = s.comms.Get(id).Part(comm.Reductions).(*stream)
	if m.stream == nil {
		c := s.comms.OpenStream(id, fmt.Sprintf("reduction for %s of group %q with key %d", m.Name, o.name, key), o.team)
		m.stream = &stream{scheduler: s, comm: c, channel: s.executor.Open(c, o.programs), method: m, key: key}
		c.Attach(comm.Reductions, m.stream)
	}
	if previous != nil {
		previous.dropIfIdle()
	}
	return m.stream
}

func (st *stream) dropIfIdle() {
	if st.reductions.Len() == 0 && !st.channel.Holds() && st.comm.Failure() == nil && st.refused == 0 && st.method.stream != st {
		st.scheduler.comms.Drop(st.comm)
	}
}

// Refusal returns why this rank has not started a reduction on a stream that another has,
// after refusing the given number of starts itself. It is nil if this one has refused no
// more. The lock is held.
func Refusal(c *comm.Comm, refused int) *fault.Error {
	if st, ok := c.Part(comm.Reductions).(*stream); ok && st.refused > refused && st.reductions.Len() == 0 {
		return st.refusal
	}
	return nil
}

// MayUse reports whether an allocation may hold a buffer of a reduction whose handler has yet
// to be called. The lock is held.
func (s *Scheduler) MayUse(allocation []byte) bool {
	uses := func(r *reduction) bool {
		return r.Dst.MayLieIn(allocation) || r.Src.MayLieIn(allocation) || r.held.MayLieIn(allocation)
	}
	return slices.ContainsFunc(s.reductions, uses) || slices.ContainsFunc(s.results.All(), uses)
}

// running reports whether r's own op is under way.
func (r *reduction) running() bool { return r.stream.channel.Active() == &r.op }

// begin starts the reduction at the head of its stream, and reports running.
func (r *reduction) begin() bool {
	st, s := r.stream, r.stream.scheduler
	if r.Offload == nil {
		st.channel.Start(&r.op, r.program, &r.Call, r)
		return r.running()
	}
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(s.loop.Background(s.loop.Context()))
	r.epoch.offloaded++
	s.loop.Go(func() error { return r.Offload(ctx, st.channel) }, func(err error, _ bool) {
		r.cancel()
		r.cancel = nil
		r.epoch.offloaded--
		if c := st.comm; err != nil && c.Failure() == nil {
			c.Fail(fault.New(fault.ErrPeerFailed, r.Name(), []int{s.rank}, "the %s failed on rank %d", c.Name(), s.rank).Because(err), c.Calls())
		} else if c.Failure() == nil {
			r.Completed()
		}
	})
	return false
}

// offloadedAndBusy reports whether r's goroutine is doing more than waiting for
// other ranks.
func (r *reduction) offloadedAndBusy() bool {
	return r.cancel != nil && r.stream.channel.Active() == nil
}

// Completed queues the handler, and starts the stream's next reduction.
func (r *reduction) Completed() {
	st := r.stream
	st.reductions.Pop()
	r.unlist()
	st.scheduler.results.Push(r)
	if st.reductions.Len() == 0 {
		st.dropIfIdle()
	} else if next := *st.reductions.Front(); next.begin() {
		st.scheduler.executor.Requeue(&next.op)
	}
}

func (r *reduction) unlist() {
	s := r.stream.scheduler
	last := len(s.reductions) - 1
	s.reductions[r.index] = s.reductions[last]
	s.reductions[r.index].index = r.index
	s.reductions[last], s.reductions = nil, s.reductions[:last]
}

// deliver runs the handler of a completed reduction.
func (r *reduction) deliver() {
	s, ep := r.stream.scheduler, r.epoch
	if r.Done != nil || ep.channel == nil { // otherwise the epoch's end returns src
		r.held.Return(r.Dst.Len)
	}
	var err *fault.Error
	switch {
	case ep.failure != nil || r.Done == nil:
	case r.object.destroyed:
		err = s.undeliverable(r.object, "the result of a reduction")
	default:
		err = s.invoke(r.object, r.Method, ep, r.Done)
		if r.renewed {
			r.spare = r.Done
		}
	}
	if err != nil {
		ep.fail(err, false)
	}
	ep.visited = false
	ep.end()
	if !r.op.Queued() {
		r.Dst, r.Src, r.Combiner, r.Done, r.Offload, r.object, r.epoch = memory.Memory{}, memory.Memory{}, nil, nil, nil, nil, nil
		s.spareReductions.Keep(r)
	}
}

// Closed implements comm.Part. Only the end of a Run closes a stream.
func (st *stream) Closed() {}

// Failed implements comm.Part: it ends all reductions, and with them their epochs.
func (st *stream) Failed(err *fault.Error) {
	failed := slices.Clone(st.reductions.All())
	st.reductions = fifo.Queue[*reduction]{}
	for _, r := range failed {
		r.unlist()
		r.held.Return(0)
		if r.cancel != nil {
			r.cancel()
		}
	}
	for _, r := range failed {
		r.epoch.fail(err, false)
		r.epoch.end()
	}
}

// abandonReductions takes the program's memory back from a failed epoch. Their
// streams fail too, since their frames could pass for a later reduction's.
func (ep *Epoch) abandonReductions() {
	for _, r := range slices.Clone(ep.scheduler.reductions) {
		if c := r.stream.comm; r.epoch == ep {
			c.Fail(ep.failure, c.Calls())
		}
	}
}

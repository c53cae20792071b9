//go:build linux

package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	goruntime "runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

var scenarios = append(slices.Clone(valueScenarios), []scenario{
	{name: "fresh threads", play: freshThreads},
	{name: "fresh buffers", play: freshBuffers},
	{name: "wrapped memory", play: wrappedMemory},
	{name: "send and receive", play: sendAndReceive},
	{name: "messages match in order", play: messagesInOrder},
	{name: "messages follow the stream", play: messagesFollowTheStream},
	{name: "messages from and to the host", play: hostMessagesBehindAKernel},
	{name: "receives cancelled behind a kernel", play: cancelledBehindAKernel},
	{name: "sends before receives", play: sendsBeforeReceives},
	{name: "cancelled messages", play: cancelledMessages},
	{name: "queues without waiting", play: queuesWithoutWaiting},
	{name: "joins several streams", play: joinsSeveralStreams},
	{name: "later failure", play: laterFailure},
	{name: "subgroups", play: subgroups},
	{name: "background calls", play: backgroundCalls},
	{name: "object groups", play: objectGroups},
	{name: "follows the stream", play: followsTheStream},
	{name: "overlaps later kernels", play: overlapsLaterKernels},
	{name: "mismatches", play: mismatches},
	{name: "absent rank", play: absentRank},
	{name: "deadline inside the call", play: deadlineInside},
}...)

// length is above the default threshold.
const length = 10_000

func (r *rig) ramp(salt int) *Buffer[int32] { return upload(r, ramp(r.world.Rank(), length, salt)) }

func (r *rig) requireSum(b *Buffer[int32], salt int) {
	r.Helper()
	require.True(r.T, slices.Equal(sumOfRamps(r.world.Size(), length, salt), download(r, b)), "rank %d, salt %d", r.world.Rank(), salt)
}

func sum(ctx context.Context, c *runtime.Comm, b *Buffer[int32]) error {
	return collective.AllreduceData(ctx, c, b, b, collective.Sum)
}

func (r *rig) fork() *runtime.Comm {
	c, err := r.world.Split(r.ctx, 0, 0)
	r.ok(err)
	return c
}

func freshThreads(r *rig) {
	var b *Buffer[int32]
	got := make([]int32, length)
	for _, step := range []func() error{
		func() (err error) { b, err = Upload(r.Device, ramp(r.world.Rank(), length, 0)); return err },
		func() error { return sum(r.ctx, r.world, b) },
		func() error { return b.Download(got) },
		func() error { return b.Free() },
	} {
		result := make(chan error)
		go func() {
			goruntime.LockOSThread() // and never unlocked, so that the thread ends
			result <- step()
		}()
		r.ok(<-result)
	}
	require.True(r.T, slices.Equal(sumOfRamps(r.world.Size(), length, 0), got))
}

// freshBuffers has the driver hand out the same address for different memory.
func freshBuffers(r *rig) {
	for salt := range 3 {
		b := r.ramp(salt)
		r.ok(sum(r.ctx, r.world, b))
		r.requireSum(b, salt)
		r.ok(b.Free())
	}
}

func wrappedMemory(r *rig) {
	const bytes = 4*length + 64
	plain, err := r.runner.GPU.Alloc(bytes)
	r.ok(err)
	pooled, free := r.pooled(r, bytes)
	for salt, at := range []Pointer{Pointer(plain), Pointer(pooled)} {
		b, err := Wrap[int32](r.Device, at+64, length, r.Stream())
		r.ok(err)
		r.ok(b.Upload(ramp(r.world.Rank(), length, salt)))
		r.ok(sum(r.ctx, r.world, b))
		r.requireSum(b, salt)

		root := r.world.Size() - 1
		r.ok(b.Upload(ramp(r.world.Rank(), length, salt)))
		r.ok(collective.BroadcastData(r.ctx, r.world, b, root))
		require.True(r.T, slices.Equal(ramp(root, length, salt), download(r, b)))

		r.ok(b.Upload(ramp(r.world.Rank(), length, salt)))
		r.ok(collective.ExclusiveScanData(r.ctx, r.world, b, b, collective.Sum))
		require.True(r.T, slices.Equal(sumOfRamps(max(r.world.Rank(), 1), length, salt), download(r, b)))
		r.ok(b.Free())
	}
	_, err = Wrap[int32](r.Device, Pointer(plain), 1<<28, r.Stream())
	ranktest.RequireError(r.T, err, runtime.ErrArgument, "past the end")
	free()
	r.ok(r.runner.GPU.Free(plain))
}

func subgroups(r *rig) {
	c, err := r.world.Split(r.ctx, min(r.world.Rank(), 1), -r.world.Rank())
	r.ok(err)
	compare[float32](r, c, trial{kind: schedule.Reduce, op: kernel.Sum, count: length, root: c.Size() - 1})
	compare[int64](r, c, trial{kind: schedule.Alltoall, count: length / 4})
}

// backgroundCalls makes its calls in a different order on each rank.
func backgroundCalls(r *rig) {
	const calls = 6
	var buffers []*Buffer[int32]
	var requests []*runtime.Request
	for salt := range calls {
		b := r.ramp(salt)
		buffers, requests = append(buffers, b), append(requests, r.world.Go(r.ctx, func(ctx context.Context, c *runtime.Comm) error {
			time.Sleep(time.Duration(salt*(2*c.Rank()+1)%calls) * 300 * time.Microsecond)
			return sum(ctx, c, b)
		}))
	}
	for salt, request := range requests {
		r.ok(request.Wait())
		r.requireSum(buffers[salt], salt)
	}
}

type collector struct{ got []*Buffer[int32] }

func (c *collector) Summed(_ context.Context, b *Buffer[int32]) error {
	c.got = append(c.got, b)
	return nil
}

func (r *rig) collectors(name string) objgroup.Proxy[collector] {
	group, err := objgroup.New(r.ctx, r.world, name, new(collector))
	r.ok(err)
	return group
}

func objectGroups(r *rig) {
	const keys = 4
	group, buffers := r.collectors("sums"), make([]*Buffer[int32], 2*keys+1)
	for salt := range buffers {
		buffers[salt] = r.ramp(salt)
	}
	r.ok(r.world.Epoch(r.ctx, func(ctx context.Context) error {
		for i := range 2 * keys {
			key := (i + r.world.Rank()) % keys
			b := buffers[i/keys*keys+key]
			r.ok(objgroup.AllreduceData(ctx, group, (*collector).Summed, b, b, collective.Sum, collective.Key(uint64(key))))
		}
		var dst *Buffer[int32]
		if r.world.Rank() == 0 {
			dst = buffers[2*keys]
		}
		return objgroup.ReduceData(ctx, group, (*collector).Summed, dst, buffers[2*keys], collective.Sum, 0, collective.Key(keys))
	}))
	if r.world.Rank() > 0 {
		buffers = buffers[:2*keys]
	}
	require.ElementsMatch(r.T, pointers(buffers), pointers(group.Local().got))
	for salt, b := range buffers {
		r.requireSum(b, salt)
	}
	r.ok(group.Destroy(r.ctx))
}

func pointers(buffers []*Buffer[int32]) (list []Pointer) {
	for _, b := range buffers {
		list = append(list, b.Pointer())
	}
	return list
}

// followsTheStream calls while the input has yet to be written: on the buffer's
// stream, and then on another, before an event.
func followsTheStream(r *rig) {
	other, err := r.runner.GPU.NewStream(false)
	r.ok(err)
	written, err := r.runner.GPU.NewEvent()
	r.ok(err)
	for salt, s := range []accel.Stream{r.runner.Stream, other} {
		b, input, brake := r.ramp(-1), r.ramp(salt), r.brake()
		r.ok(collective.Barrier(r.ctx, r.world))
		brake.apply(s)
		r.ok(r.runner.GPU.Copy(b.view.At, input.view.At, 4*length, s))
		if s == other {
			r.ok(r.runner.GPU.Record(written, s))
			b = b.After(Event(written))
		}
		time.AfterFunc(time.Duration(10+5*r.world.Rank())*time.Millisecond, brake.release)
		r.ok(sum(r.ctx, r.world, b))
		r.requireSum(b, salt)
		brake.discard(s)
	}
	r.ok(errors.Join(r.runner.GPU.DestroyEvent(written), r.runner.GPU.DestroyStream(other)))
}

// overlapsLaterKernels finishes reductions while a kernel queued after them still
// runs: one on an object group, and one in the background that follows an event.
func overlapsLaterKernels(r *rig) {
	group, b, brake := r.collectors("overlap"), r.ramp(0), r.brake()
	other := r.ramp(2)
	written, err := r.runner.GPU.NewEvent()
	r.ok(err)
	reduce := func(ctx context.Context) error {
		return objgroup.AllreduceData(ctx, group, (*collector).Summed, b, b, collective.Sum)
	}
	for leader := range r.world.Size() { // each loads and allocates what it would need
		if r.ok(collective.Barrier(r.ctx, r.world)); r.world.Rank() == leader {
			r.runner.NoteUse()
		}
		r.ok(r.world.Epoch(r.ctx, reduce))
	}
	r.ok(b.Upload(ramp(r.world.Rank(), length, 1)))
	r.ok(r.runner.GPU.Record(written, r.runner.Stream))
	r.ok(r.world.Epoch(r.ctx, func(ctx context.Context) error {
		defer brake.apply(r.runner.Stream)
		return reduce(ctx)
	}))
	r.requireHeldUp(r.runner.Stream)
	r.ok(r.world.Go(r.ctx, func(ctx context.Context, c *runtime.Comm) error { return sum(ctx, c, other.After(Event(written))) }).Wait())
	idle, err := r.runner.GPU.Idle(r.runner.Stream)
	r.ok(cmp.Or(err, collective.Barrier(r.ctx, r.world)))
	brake.discard(r.runner.Stream)
	require.False(r.T, idle, "the reduction waited for the later kernel")
	r.requireSum(b, 1)
	r.requireSum(other, 2)
	r.ok(errors.Join(r.runner.GPU.DestroyEvent(written), group.Destroy(r.ctx)))
}

func mismatches(r *rig) {
	if r.world.Size() == 1 {
		return
	}
	b, floats, last := r.ramp(0), upload(r, make([]float32, length)), r.world.Size()-1
	var host datahandler.Slice[int32] = ramp(r.world.Rank(), length, 0)
	odd := map[string]func(c *runtime.Comm) error{
		"length|(10 of int32":           func(c *runtime.Comm) error { return sum(r.ctx, c, b.Slice(0, 10)) },
		"element type|10000 of float32": func(c *runtime.Comm) error { return collective.AllreduceData(r.ctx, c, floats, floats, collective.Sum) },
		"op|Max)":                       func(c *runtime.Comm) error { return collective.AllreduceData(r.ctx, c, b, b, collective.Max) },
		"collective|Reduce(10000":       func(c *runtime.Comm) error { return cmp.Or(reduceTo(r.ctx, c, b, last), sum(r.ctx, c, b)) },
		"device that holds|int32, Sum)": func(c *runtime.Comm) error { return collective.AllreduceData(r.ctx, c, host, host, collective.Sum) },
	}
	for _, says := range slices.Sorted(maps.Keys(odd)) {
		var err error
		c := r.fork()
		if c.Rank() == last {
			err = odd[says](c)
		} else {
			err = sum(r.ctx, c, b)
		}
		field, value, _ := strings.Cut(says, "|")
		if r.runner.Routes.Path == route.Host && field == "device that holds" {
			r.ok(err)
			continue
		}
		ranktest.RequireError(r.T, err, runtime.ErrMismatch, "disagree on the "+field, value, "Allreduce(10000 of int32", fmt.Sprint("rank ", last))
	}
	c := r.fork()
	err := cmp.Or(reduceTo(r.ctx, c, b, c.Rank()/last), collective.Barrier(r.ctx, c))
	ranktest.RequireError(r.T, err, runtime.ErrMismatch, "root 0", "root 1")
}

func reduceTo(ctx context.Context, c *runtime.Comm, b *Buffer[int32], root int) error {
	return collective.ReduceData(ctx, c, b, b, collective.Sum, root)
}

// absentRank has the first rank, a leader, make its call once the others have given up.
func absentRank(r *rig) {
	if r.world.Size() == 1 {
		return
	}
	b, c := r.ramp(0), r.fork()
	if c.Rank() > 0 {
		ctx, cancel := ranktest.WithPatience(r.ctx, 60*time.Millisecond)
		defer cancel()
		ranktest.RequireError(r.T, sum(ctx, c, b), context.DeadlineExceeded, "gave up waiting for rank")
	}
	r.ok(collective.Barrier(r.ctx, r.world))
	if c.Rank() == 0 {
		require.ErrorIs(r.T, sum(r.ctx, c, b), runtime.ErrCancelled)
	}
	r.ok(collective.Barrier(r.ctx, r.world))
	require.True(r.T, slices.Equal(ramp(c.Rank(), length, 0), download(r, b)), "a buffer was written after its call")
}

// stallLanes holds up the streams on which this rank's calls queue their work.
func (r *rig) stallLanes() (release func()) {
	brake, s := r.brake(), r.runner.Stream
	if r.runner.Tail == nil {
		lane, err := r.runner.TakeLane()
		r.ok(err)
		r.runner.ReturnLane(lane)
		s = lane.Stream
	}
	brake.apply(s)
	return func() { brake.discard(s) }
}

// deadlineInside has the deadline pass while NCCL waits for another leader: first
// in its kernel, and then on the host, for a connection that it makes on demand.
func deadlineInside(r *rig) {
	t, err := r.runner.Routes.Team(r.runner.Comm)
	if r.ok(err); r.runner.Routes.Library == nil || len(t.GPUs) == 1 || r.runner.Tail != nil {
		return
	}
	b := r.ramp(0)
	blocks := b.Split(0, length/r.world.Size()*r.world.Size())
	r.ok(sum(r.ctx, r.world, b))
	// Where ranks share, it is one that has lent its buffers whose deadline passes.
	expire(r, t, t.GPUs[0][len(t.GPUs[0])-1], r.stallLanes, func(ctx context.Context, c *runtime.Comm) error { return sum(ctx, c, b) })
	r.ok(sum(r.ctx, r.world, b))
	expire(r, t, 0, func() func() { r.probe.stalled.Lock(); return r.probe.stalled.Unlock },
		func(ctx context.Context, c *runtime.Comm) error {
			return collective.AlltoallData(ctx, c, blocks, blocks)
		})

	r.ok(b.Upload(ramp(r.world.Rank(), length, 1)))
	r.ok(sum(r.ctx, r.world, b))
	r.requireSum(b, 1)
}

// releaseOnFailure calls release a little after c has failed.
func releaseOnFailure(c *runtime.Comm, release func()) (wait func()) {
	released := make(chan struct{})
	go func() {
		defer close(released)
		for (*engine.Comm)(c).Attend(context.Background(), "", nil, false) == nil {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(50 * time.Millisecond)
		release()
	}()
	return func() { <-released }
}

// expiring is a context whose deadline passes when the test says so.
type expiring struct {
	context.Context
	expired atomic.Bool
}

func (c *expiring) Err() error {
	if c.expired.Load() {
		return context.DeadlineExceeded
	}
	return c.Context.Err()
}

func expire(r *rig, t *route.Team, impatient int, stall func() (release func()), call func(context.Context, *runtime.Comm) error) {
	const enteredTag = 9
	c, l, ctx := r.fork(), r.runner.Links.Working(t), &expiring{Context: r.ctx}
	switch c.Rank() {
	case t.Leaders[1]:
		defer releaseOnFailure(c, stall())()
	case impatient:
		go func() {
			if _, err := runtime.Recv[byte](r.ctx, r.world, 0, enteredTag, nil); err == nil {
				time.Sleep(100 * time.Millisecond)
				ctx.expired.Store(true)
			}
		}()
	}
	if c.Rank() == 0 {
		before := r.probe.calls.Load()
		go func() {
			for r.probe.calls.Load() == before && r.ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			_ = runtime.Send[byte](r.ctx, r.world, impatient, enteredTag, nil) // or else the test hangs
		}()
	}
	ranktest.RequireError(r.T, call(ctx, c), context.DeadlineExceeded, "gave up waiting for rank")
	require.True(r.T, c.Rank() > 0 || l.Aborted(), "the NCCL communicator lives on")
	require.ErrorIs(r.T, call(r.ctx, c), runtime.ErrCancelled)
}

// outwaitsKernel has a rank's deadline pass while its leader's kernel is held up for 4 s more.
func outwaitsKernel(r *rig, deadline time.Duration) {
	b, c, brake := r.ramp(0), r.fork(), r.brake()
	r.ok(cmp.Or(sum(r.ctx, c, b), collective.Barrier(r.ctx, c)))
	lane, err := r.runner.TakeLane()
	r.ok(err)
	r.runner.ReturnLane(lane)
	ctx, cancel := context.WithTimeout(r.ctx, deadline)
	defer cancel()
	if c.Rank() == 0 {
		ctx = r.ctx
		brake.apply(lane.Stream)
		time.AfterFunc(deadline+4*time.Second, brake.release)
		r.runner.NoteUse()
	}
	require.ErrorIs(r.T, sum(ctx, c, b), context.DeadlineExceeded)
	atReturn := download(r, b)
	r.ok(collective.Barrier(r.ctx, r.world))
	require.True(r.T, slices.Equal(atReturn, download(r, b)), "a buffer was written after its call")
	brake.discard(lane.Stream)
}

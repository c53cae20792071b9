//go:build linux

package gpu

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
	"github.com/stretchr/testify/require"
)

func (r *rig) requireHeldUp(s accel.Stream) {
	r.Helper()
	idle, err := r.runner.GPU.Idle(s)
	r.ok(err)
	require.False(r.T, idle, "a call waited for the stream")
}

func (r *rig) queues() bool { return r.runner.Tail != nil && r.runner.Routes.Path != route.Host }

// queuesWithoutWaiting makes calls between two copies, all behind a kernel that has yet to end.
func queuesWithoutWaiting(r *rig) {
	if !r.queues() {
		return
	}
	gpu, s := r.runner.GPU, r.runner.Stream
	b, input, output, brake := r.ramp(-1), r.ramp(0), r.ramp(-1), r.brake()
	means := upload(r, make([]datahandler.BFloat16, length))
	calls := func() {
		r.ok(sum(r.ctx, r.world, b))
		r.ok(collective.AllreduceData(r.ctx, r.world, means, means, collective.Avg))
		r.ok(collective.BroadcastData(r.ctx, r.world, b, r.world.Size()-1))
	}
	calls() // which loads, allocates and connects
	r.ok(cmp.Or(r.Wait(r.ctx), collective.Barrier(r.ctx, r.world)))
	brake.apply(s)
	r.ok(gpu.Copy(b.view.At, input.view.At, 4*length, s))
	calls()
	r.ok(gpu.Copy(output.view.At, b.view.At, 4*length, s))
	r.requireHeldUp(s)

	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	require.ErrorIs(r.T, r.Wait(ended), context.Canceled)
	r.ok(collective.Barrier(r.ctx, r.world))
	time.Sleep(time.Duration(r.world.Rank()) * time.Millisecond) // the others' streams must wait for the last
	brake.release()
	r.ok(gpu.Synchronize(s))
	r.requireSum(output, 0)
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.discard(s)
}

// joinsSeveralStreams has src written on another stream than dst's, and overwritten there after the call.
func joinsSeveralStreams(r *rig) {
	if !r.queues() {
		return
	}
	gpu := r.runner.GPU
	other, err := gpu.NewStream(false)
	r.ok(err)
	dst, memory, input, brake := r.ramp(-1), r.ramp(-1), r.ramp(0), r.brake()
	src, err := Wrap[int32](r.Device, memory.Pointer(), length, Stream(other))
	r.ok(err)
	r.ok(collective.AllreduceData(r.ctx, r.world, dst, src, collective.Sum))
	r.ok(cmp.Or(r.Wait(r.ctx), collective.Barrier(r.ctx, r.world)))
	brake.apply(other)
	r.ok(gpu.Copy(src.view.At, input.view.At, 4*length, other))
	r.ok(collective.AllreduceData(r.ctx, r.world, dst, src, collective.Sum))
	r.ok(gpu.Zero(src.view.At, 4*length, other))
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.release()
	r.requireSum(dst, 0)
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.discard(other)
	r.ok(errors.Join(src.Free(), gpu.DestroyStream(other)))
}

// laterFailure has a leader abort NCCL after all ranks' calls have returned, on a communicator
// that they have closed by then.
func laterFailure(r *rig) {
	t, err := r.runner.Routes.Team(r.runner.Comm)
	if r.ok(err); !r.queues() || r.runner.Routes.Library == nil || len(t.GPUs) == 1 || t.Sharing {
		return
	}
	b, brake := r.ramp(0), r.brake()
	r.ok(sum(r.ctx, r.world, b))
	r.ok(cmp.Or(r.Wait(r.ctx), collective.Barrier(r.ctx, r.world)))
	if t.Rank == 0 {
		brake.apply(r.runner.Stream)
	}
	r.ok(r.world.Go(r.ctx, func(ctx context.Context, c *runtime.Comm) error { return sum(ctx, c, b) }).Wait())
	r.ok(collective.Barrier(r.ctx, r.world))
	var aborting sync.WaitGroup
	if t.Rank == 0 {
		aborting.Go(func() { r.runner.Links.Working(t).Abort(errors.New("a cable came loose")) }) // which may wait for the brake
	} else {
		r.ok(r.runner.GPU.Synchronize(r.runner.Stream)) // nothing but the library's timer can end this
	}
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.discard(r.runner.Stream)
	aborting.Wait()
	ranktest.RequireError(r.T, r.Wait(r.ctx), runtime.ErrPeerFailed, "an earlier stream-ordered call has failed")

	r.ok(b.Upload(ramp(r.world.Rank(), length, 1)))
	r.ok(sum(r.ctx, r.world, b))
	r.requireSum(b, 1)
}

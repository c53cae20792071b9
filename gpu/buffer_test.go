//go:build linux

package gpu

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/datahandler/handlertest"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func onFake(t *testing.T, ranks int, play func(r *rig)) {
	installFake(t, 1, false)
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		return playAll(ctx, world, rig{T: t}, []scenario{{play: play}})
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestBufferIsAHandler(t *testing.T) {
	onFake(t, 1, func(r *rig) {
		b, err := Alloc[int16](r.Device, 5)
		r.ok(err)
		view := b.Split(1, 4)
		view.Set(2, 7)
		view.Split(0, 2).(*Buffer[int16]).Unpack(0, []int16{1, 2})
		require.Equal(t, []int16{0, 1, 2, 7, 0}, download(r, b))
		require.Equal(t, int16(2), view.At(1))
		require.Equal(t, b.Pointer()+2, b.Slice(1, 4).Pointer())
		require.Panics(t, func() { view.At(3) })
		require.Panics(t, func() { b.Split(2, 6) })

		r.ok(handlertest.Check(upload(r, make([]int, 24)), func(i int) int { return i + 1 }))

		empty := upload[int16](r, nil)
		r.ok(empty.Download(nil))
		r.ok(empty.Free())
	})
}

func TestBadBuffersAreRefused(t *testing.T) {
	onFake(t, 1, func(r *rig) {
		b, freed := upload(r, []int32{1, 2, 3}), upload(r, []int32{1})
		r.ok(freed.Free())
		r.ok(freed.Free())
		for says, err := range map[string]error{
			"contains pointers":      errorOf(Alloc[*int](r.Device, 1)),
			"or nothing":             errorOf(Alloc[struct{}](r.Device, 1)),
			"cannot have -1":         errorOf(Alloc[int](r.Device, -1)),
			"elements of int64":      errorOf(Alloc[int64](r.Device, math.MaxInt/2)),
			"not memory of this GPU": errorOf(Wrap[int32](r.Device, 8, 1, 0)),
			"past the end":           errorOf(Wrap[int32](r.Device, b.Pointer(), 4, 0)),
			"not aligned":            errorOf(Wrap[int32](r.Device, b.Pointer()+1, 1, 0)),
			"per-thread stream":      errorOf(Wrap[int32](r.Device, b.Pointer(), 1, 2)),
			"length 2, and the":      b.Download(make([]int32, 2)),
			"buffer has been freed":  freed.Upload([]int32{1}),
			"has been freed":         runtime.SendData(r.ctx, r.world, 0, 0, freed),
		} {
			ranktest.RequireError(t, err, runtime.ErrArgument, says)
		}
		require.ErrorContains(t, errorOf(Alloc[byte](r.Device, 1<<40)), "allocate 1099511627776 bytes: out of memory")
	})
}

func TestBadCallsLeaveTheCommunicatorUsable(t *testing.T) {
	onFake(t, 2, func(r *rig) {
		alone, err := r.world.Split(r.ctx, r.world.Rank(), 0)
		r.ok(err)
		other, err := Open(r.ctx, alone)
		r.ok(err)
		elsewhere, err := Alloc[int32](other, length)
		r.ok(err)
		b, floats := r.ramp(0), upload(r, []float32{1})
		twice, err := datahandler.NewConcat(b.Split(0, 2), b.Split(1, 3))
		r.ok(err)
		refused := func(says string, err error) { ranktest.RequireError(t, err, runtime.ErrArgument, says) }
		refused("overlap", collective.AllreduceData(r.ctx, r.world, b.Split(1, 9), b.Split(0, 8), collective.Sum))
		refused("overlap", collective.AllgatherData(r.ctx, r.world, b.Split(0, 8), b.Split(1, 5)))
		refused("share GPU memory", collective.BroadcastData(r.ctx, r.world, twice, 0))
		refused("root 2 is out of range", collective.BroadcastData(r.ctx, r.world, b, 2))
		refused("Xor has no meaning", collective.AllreduceData(r.ctx, r.world, floats, floats, collective.Xor))
		refused("different devices", collective.AllreduceData(r.ctx, r.world, b, elsewhere, collective.Sum))
		refused("communicator without rank", sum(r.ctx, r.world, elsewhere))
		r.ok(other.Close())
		refused("device is closed", sum(r.ctx, r.world, elsewhere))
		require.ErrorIs(t, elsewhere.Download(make([]int32, length)), runtime.ErrClosed)
		r.ok(sum(r.ctx, r.world, b))
		r.requireSum(b, 0)
	})
}

func TestCloseEndsAWaitingCall(t *testing.T) {
	onFake(t, 2, func(r *rig) {
		if b, c := r.ramp(0), r.fork(); c.Rank() == 1 {
			closed := make(chan error)
			time.AfterFunc(20*time.Millisecond, func() { closed <- r.Close() })
			require.ErrorIs(t, sum(r.ctx, c, b), runtime.ErrClosed)
			r.ok(<-closed)
		}
	})
}

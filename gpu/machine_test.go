//go:build linux

package gpu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/gpu/internal/link"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/gpufake"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/pretend"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests need what only the fake can give: several GPUs, or counts of what has moved.

func onMachine(t *testing.T, ranks int, options []Option, play func(r *rig)) {
	t.Helper()
	ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
		return playAll(ctx, world, rig{T: t, options: options}, []scenario{{play: play}})
	})
}

// during returns what the machine moves while all ranks call f.
func (r *rig) during(m *gpufake.Machine, f func()) gpufake.Traffic {
	read := func() gpufake.Traffic {
		r.ok(collective.Barrier(r.ctx, r.world))
		defer func() { r.ok(collective.Barrier(r.ctx, r.world)) }()
		return m.Traffic()
	}
	before := read()
	f()
	after := read()
	return gpufake.Traffic{Host: after.Host - before.Host, NCCL: after.NCCL - before.NCCL}
}

func TestRoundingOnceCostsHalfAgain(t *testing.T) {
	const n = 840 * 32
	for _, ranks := range []int{3, 8} {
		m := installFake(t, ranks, true)
		moved, last := map[bool]int{}, map[bool]float32{}
		for once, options := range map[bool][]Option{true: nil, false: {NCCLRounding()}} {
			onMachine(t, ranks, options, func(r *rig) {
				value := datahandler.NewBFloat16(1)
				if r.world.Rank() == ranks-1 {
					value = datahandler.NewBFloat16(256)
				}
				b := upload(r, slices.Repeat([]datahandler.BFloat16{value}, n))
				traffic := r.during(m, func() { r.ok(collective.AllreduceData(r.ctx, r.world, b, b, collective.Sum)) })
				if r.world.Rank() == 0 {
					moved[once], last[once] = traffic.NCCL, b.At(n-1).Float32()
				}
			})
		}
		require.Equal(t, 3*moved[false], 2*moved[true])
		require.Equal(t, map[bool]float32{true: datahandler.NewBFloat16(float32(255 + ranks)).Float32(), false: 256}, last)
	}
}

func TestMessagesStayOnGPUs(t *testing.T) {
	for _, c := range []struct {
		gpus, n int
		want    gpufake.Traffic
	}{
		{1, 1, gpufake.Traffic{}},
		{1, length, gpufake.Traffic{}},
		{2, defaultThreshold / 4, gpufake.Traffic{NCCL: 2 * defaultThreshold}},
		{2, defaultThreshold/4 - 1, gpufake.Traffic{Host: 4 * (defaultThreshold - 4)}},
	} {
		m := installFake(t, c.gpus, true)
		onMachine(t, 2, []Option{asProcesses(true)}, func(r *rig) {
			src, dst, peer := r.ramp(0).Slice(0, c.n), r.ramp(-1).Slice(0, c.n), 1-r.world.Rank()
			require.Equal(t, c.want, r.during(m, func() {
				if r.world.Rank() == 0 {
					receive := runtime.StartRecvData(r.ctx, r.world, peer, 0, dst)
					r.ok(cmp.Or(runtime.SendData(r.ctx, r.world, peer, 0, src), receive.Wait()))
				} else {
					send := runtime.StartSendData(r.ctx, r.world, peer, 0, src)
					r.ok(cmp.Or(errorOf(runtime.RecvData(r.ctx, r.world, runtime.AnySource, 0, dst)), send.Wait()))
				}
			}), "%+v", c)
			r.requireRamp(dst, peer, 0)
		})
	}
}

func TestLinksForMessagesAreLimited(t *testing.T) {
	const ranks = link.MostPairs + 2
	m := installFake(t, ranks, true)
	onMachine(t, ranks, []Option{Threshold(0)}, func(r *rig) {
		b := upload(r, ramp(r.world.Rank(), 3, 0))
		if r.world.Rank() > 0 {
			receive := runtime.StartRecvData(r.ctx, r.world, 0, 0, b)
			r.ok(cmp.Or(collective.Barrier(r.ctx, r.world), receive.Wait()))
			r.requireRamp(b, 0, 0)
			return
		}
		r.ok(collective.Barrier(r.ctx, r.world))
		r.ok(runtime.SendData(r.ctx, r.world, 1, 0, b)) // links that are made count, as do those under way
		var sends []*runtime.Request
		for peer := 2; peer < ranks; peer++ {
			sends = append(sends, runtime.StartSendData(r.ctx, r.world, peer, 0, b))
		}
		r.ok(runtime.WaitAll(sends...))
	})
	require.Equal(t, link.MostPairs, m.Communicators())
}

// desert aborts this rank's link with rank 0, and holds its brake until that rank has got over it.
func (r *rig) desert(brake *brake) {
	var aborting sync.WaitGroup
	l := r.runner.Links.Working(&route.Team{Link: fmt.Sprint([]int{0, r.world.Rank()})})
	aborting.Go(func() { l.Abort(errors.New("a cable came loose")) })
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.discard(r.runner.Stream)
	aborting.Wait()
	require.ErrorIs(r.T, r.Wait(r.ctx), runtime.ErrPeerFailed)
}

// TestLinksAreAbortedTogether would hang if one abort had to end before the next began.
func TestLinksAreAbortedTogether(t *testing.T) {
	installFake(t, 3, true).AbortWaits = true
	onMachine(t, 3, []Option{StreamOrdered()}, func(r *rig) {
		b, brake, rank := r.ramp(0), r.brake(), r.world.Rank()
		if rank > 0 {
			brake.apply(r.runner.Stream)
		}
		for peer := 1; peer <= 2; peer++ {
			c, err := r.world.Split(r.ctx, map[int]int{0: 1, peer: 1}[rank], 0)
			if r.ok(err); c.Size() == 2 {
				r.ok(sum(r.ctx, c, b))
			}
		}
		if r.ok(collective.Barrier(r.ctx, r.world)); rank > 0 {
			r.desert(brake)
			return
		}
		ranktest.RequireError(t, r.Wait(r.ctx), runtime.ErrPeerFailed, "an earlier stream-ordered call has failed")
		r.ok(collective.Barrier(r.ctx, r.world))
		brake.discard(r.runner.Stream)
	})
}

// TestSendBehindACallThatFails must not send the undefined result of that call.
func TestSendBehindACallThatFails(t *testing.T) {
	installFake(t, 2, true)
	onMachine(t, 2, []Option{StreamOrdered()}, func(r *rig) {
		b, brake := r.ramp(0), r.brake()
		if r.world.Rank() == 1 {
			brake.apply(r.runner.Stream)
			r.ok(cmp.Or(sum(r.ctx, r.world, b), collective.Barrier(r.ctx, r.world)))
			ctx, cancel := context.WithTimeout(r.ctx, 30*time.Millisecond)
			defer cancel()
			require.ErrorIs(t, errorOf(runtime.Recv(ctx, r.world, 0, 0, make([]int32, length))), context.DeadlineExceeded)
			r.desert(brake)
			return
		}
		r.ok(cmp.Or(sum(r.ctx, r.world, b), collective.Barrier(r.ctx, r.world)))
		ranktest.RequireError(t, runtime.StartSendData(r.ctx, r.world, 1, 0, b).Wait(), runtime.ErrPeerFailed, "an earlier stream-ordered call has failed")
		r.ok(collective.Barrier(r.ctx, r.world))
		brake.discard(r.runner.Stream)
	})
}

// TestReceiveBehindALongKernel has the stream overwrite the buffer a second after the message is sent.
func TestReceiveBehindALongKernel(t *testing.T) {
	for _, fromHost := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			m := installFake(t, 1, false)
			onMachine(t, 2, nil, func(r *rig) {
				b, brake := r.ramp(0), r.brake()
				traffic := r.during(m, func() {
					switch {
					case r.world.Rank() == 1:
						brake.apply(r.runner.Stream)
						r.ok(r.runner.GPU.Zero(b.view.At, 4*length, r.runner.Stream))
						time.AfterFunc(time.Second, brake.release)
						r.ok(errorOf(runtime.RecvData(r.ctx, r.world, 0, 0, b)))
					case fromHost:
						r.ok(runtime.Send(r.ctx, r.world, 1, 0, ramp(0, length, 0)))
					default:
						r.ok(runtime.SendData(r.ctx, r.world, 1, 0, b))
					}
				})
				require.Equal(t, fromHost, traffic.Host > 0)
				brake.discard(r.runner.Stream)
				r.requireRamp(b, 0, 0)
			})
		})
	}
}

// TestReceiveIsPostedBeforeItsKernelEnds has a kernel that ends only once the send, too long to be buffered, has.
func TestReceiveIsPostedBeforeItsKernelEnds(t *testing.T) {
	const n = 3 << 20
	for _, path := range []Path{Auto, Host} {
		installFake(t, 1, false)
		brakes := make(chan *brake, 1)
		onMachine(t, 2, []Option{Force(path)}, func(r *rig) {
			if r.world.Rank() == 0 {
				brake := <-brakes
				r.ok(runtime.Send(r.ctx, r.world, 1, 0, ramp(0, n, 0)))
				brake.r.requireHeldUp(brake.r.runner.Stream)
				brake.release()
				return
			}
			b, brake := upload(r, make([]int32, n)), r.brake()
			brake.apply(r.runner.Stream)
			r.ok(r.runner.GPU.Zero(b.view.At, 4*n, r.runner.Stream))
			brakes <- brake
			r.ok(errorOf(runtime.RecvData(r.ctx, r.world, 0, 0, b)))
			brake.discard(r.runner.Stream)
			r.requireRamp(b, 0, 0)
		})
	}
}

// TestGroupsConnectWhileOthersLaunch would hang if NCCL allocated for one group of goroutine ranks
// while a kernel of another waited for its peer's launch.
func TestGroupsConnectWhileOthersLaunch(t *testing.T) {
	const ranks = 6
	for _, options := range [][]Option{{Force(NCCL)}, {Force(NCCL), StreamOrdered()}} {
		installFake(t, ranks, false).OneDriver = true
		onMachine(t, ranks, options, func(r *rig) {
			for shift := range ranks {
				for size := 1; size <= 3; size++ {
					c, err := r.world.Split(r.ctx, (r.world.Rank()+shift)%ranks/size, 0)
					r.ok(err)
					b := upload(r, ramp(c.Rank(), 5, 0))
					r.ok(collective.Barrier(r.ctx, r.world))
					for range 4 {
						r.ok(collective.AllreduceData(r.ctx, c, b, b, collective.Max))
					}
					r.ok(collective.Barrier(r.ctx, r.world))
					require.Equal(t, ramp(size-1, 5, 0), download(r, b))
				}
			}
		})
	}
}

// TestAnAbortHoldsNoOtherGroupUp has an abort wait for a kernel, which ends only after another group's call.
func TestAnAbortHoldsNoOtherGroupUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		installFake(t, 5, false).AbortWaits = true
		brakes := make(chan *brake, 1)
		onMachine(t, 5, []Option{StreamOrdered()}, func(r *rig) {
			b, brake, rank := r.ramp(0), r.brake(), r.world.Rank()
			pair := func(a, z int) *runtime.Comm {
				c, err := r.world.Split(r.ctx, map[int]int{a: 1, z: 1}[rank]-1, 0)
				if r.ok(err); c != nil {
					r.ok(cmp.Or(sum(r.ctx, c, b), r.Wait(r.ctx)))
				}
				return c
			}
			waiting, failing, healthy := pair(0, 1), pair(0, 2), pair(3, 4)
			if rank == 1 {
				brake.apply(r.runner.Stream)
				brakes <- brake
			}
			if waiting != nil {
				r.ok(sum(r.ctx, waiting, b))
			}
			if r.ok(collective.Barrier(r.ctx, r.world)); failing != nil {
				r.probe.refuses.Store(rank == 0)
				require.Error(t, cmp.Or(sum(r.ctx, failing, b), r.Wait(r.ctx)))
			}
			if healthy != nil {
				time.Sleep(time.Second)
				r.ok(sum(r.ctx, healthy, b))
			}
			if rank == 3 {
				held := <-brakes
				held.r.requireHeldUp(held.r.runner.Stream)
				held.release()
			}
			r.ok(collective.Barrier(r.ctx, r.world))
			_ = r.Wait(r.ctx)
			brake.discard(r.runner.Stream)
		})
	})
}

// TestNothingWaitsForTheDriverBetweenLaunches would hang if a rank allocated or compiled while
// another's NCCL kernel waited for it: for the call itself, or on another goroutine.
func TestNothingWaitsForTheDriverBetweenLaunches(t *testing.T) {
	for _, options := range [][]Option{{Threshold(0)}, {StreamOrdered()}} {
		installFake(t, 3, false).OneDriver = true
		onMachine(t, 3, options, func(r *rig) {
			var other sync.WaitGroup
			other.Go(func() {
				for range 200 {
					b, err := Alloc[byte](r.Device, 1)
					assert.NoError(t, cmp.Or(err, b.Free()))
				}
			})
			for i, op := range []kernel.Op{kernel.Sum, kernel.Min, kernel.Max, kernel.Prod, kernel.Avg} {
				compare[datahandler.Float16](r, r.world, trial{kind: schedule.Allreduce, op: op, count: 3000 << i, cutting: cutting(i)})
				compare[int32](r, r.world, trial{kind: schedule.Allreduce, op: op, count: 99, cutting: uneven})
			}
			other.Wait()
		})
	}
}

func TestInstancesOfOneCardGoThroughTheHost(t *testing.T) {
	m := installFake(t, 2, true)
	m.Partitioned = true
	onMachine(t, 2, nil, func(r *rig) {
		b := r.ramp(0)
		r.ok(sum(r.ctx, r.world, b))
		r.requireSum(b, 0)
		sendAndReceive(r)
	})
	require.Zero(t, m.Communicators())
}

func TestHostsOfOneMachineTakeAGPUEach(t *testing.T) {
	installFake(t, 3, true)
	ctx := pretend.On(t.Context(), pretend.Cluster{Hosts: []int{0, 1, 2}})
	require.NoError(t, runtime.Run(ctx, func(ctx context.Context, world *runtime.Comm) error {
		return playAll(ctx, world, rig{T: t}, []scenario{{play: func(r *rig) {
			require.EqualValues(t, world.Rank(), r.runner.Info.UUID[0])
			b := r.ramp(0)
			r.ok(sum(ctx, world, b))
			r.requireSum(b, 0)
			messagesInOrder(r)
		}}})
	}, runtime.Ranks(3)))
}

// launches counts a rank's kernels.
type launches struct {
	accel.Context
	count *int
}

func (l launches) Launch(f accel.Function, blocks, threads int, parameter []byte, s accel.Stream) error {
	*l.count++
	return l.Context.Launch(f, blocks, threads, parameter, s)
}

func TestTheProcessThatHasTheGPULeads(t *testing.T) {
	installFake(t, 1, true)
	onMachine(t, 3, []Option{asProcesses(true)}, func(r *rig) {
		b, long, count := r.ramp(0), upload(r, make([]byte, 65<<10)), 0
		r.runner.Kernels.Context = launches{r.runner.GPU, &count}
		for _, last := range []int{2, 0, 1} {
			r.ok(b.Upload(ramp(r.world.Rank(), length, 0)))
			r.ok(collective.Barrier(r.ctx, r.world))
			if r.world.Rank() == last {
				b.Set(0, int32(last+1))
			}
			if r.ok(collective.Barrier(r.ctx, r.world)); r.world.Rank() != last {
				r.ok(long.Upload(make([]byte, long.Len()))) // which leaves the GPU to whoever has it
			}
			count = 0
			r.ok(sum(r.ctx, r.world, b))
			require.Equal(t, r.world.Rank() == last, count == 1)
			r.requireSum(b, 0)
		}
	})
}

func TestCancellationOutwaitsAnyKernel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		installFake(t, 1, false)
		onMachine(t, 2, nil, func(r *rig) { outwaitsKernel(r, time.Second) })
	})
}

func TestCloseEndsARequestWhileAnotherWaitListens(t *testing.T) {
	onFake(t, 1, func(r *rig) {
		onHost := runtime.StartRecv(r.ctx, r.world, 0, 1, make([]byte, 1))
		onHost.Done()
		time.Sleep(3 * time.Millisecond)
		onGPU := runtime.StartRecvData(r.ctx, r.world, 0, 0, r.ramp(0))
		time.Sleep(3 * time.Millisecond)
		r.ok(r.Close())
		require.ErrorIs(t, onGPU.Wait(), runtime.ErrClosed)
		onHost.Cancel()
	})
}

type courier struct {
	world *runtime.Comm
	src   *Buffer[int32]
}

func (c *courier) Ship(ctx context.Context, to int) error {
	return cmp.Or(runtime.SendData(ctx, c.world, to, 0, c.src), runtime.StartSendData(ctx, c.world, to, 1, c.src).Wait())
}

// TestHandlersSend has one receive posted, and the other made only after the epoch.
func TestHandlersSend(t *testing.T) {
	onFake(t, 2, func(r *rig) {
		peer, early, late := 1-r.world.Rank(), r.ramp(-1), r.ramp(-1)
		couriers, err := objgroup.New(r.ctx, r.world, "courier", &courier{r.world, r.ramp(0)})
		r.ok(err)
		posted := runtime.StartRecvData(r.ctx, r.world, peer, 0, early)
		r.ok(r.world.Epoch(r.ctx, func(ctx context.Context) error {
			return objgroup.Send(ctx, couriers, peer, (*courier).Ship, r.world.Rank())
		}))
		r.ok(cmp.Or(posted.Wait(), errorOf(runtime.RecvData(r.ctx, r.world, peer, 1, late))))
		r.requireRamp(early, peer, 0)
		r.requireRamp(late, peer, 0)
	})
}

// TestAKernelIsNoDeadlock has Run wait for a send and a receive whose stream is busy, while their peer waits or has returned.
func TestAKernelIsNoDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		installFake(t, 1, false)
		var log bytes.Buffer
		var held *brake
		require.NoError(t, runtime.Run(t.Context(), func(ctx context.Context, world *runtime.Comm) error {
			d, err := Open(ctx, world)
			r := &rig{T: t, Device: d, ctx: ctx, world: world}
			if r.ok(err); world.Rank() == 0 {
				return cmp.Or(runtime.Send(ctx, world, 1, 0, ramp(0, 3, 0)), errorOf(runtime.Recv(ctx, world, 1, 0, make([]int32, length))), d.Close())
			}
			src, dst := r.ramp(0), r.ramp(0)
			held = r.brake()
			held.apply(r.runner.Stream)
			time.AfterFunc(time.Second, held.release)
			runtime.StartSendData(ctx, world, 0, 0, src)
			runtime.StartRecvData(ctx, world, 0, 0, dst)
			return nil
		}, runtime.Ranks(2), runtime.WarnAfter(50*time.Millisecond), runtime.Logger(slog.New(slog.NewTextHandler(&log, nil)))))
		held.discard(held.r.runner.Stream)
		require.NoError(t, held.r.Close())
		require.Contains(t, log.String(), "still waiting")
		require.NotContains(t, log.String(), "wait for each other") // only the fake's own goroutines would keep that from being an error
	})
}

// TestReceiveThatNobodySendsIsADeadlock checks that a request's goroutine does not pass for the program's.
func TestReceiveThatNobodySendsIsADeadlock(t *testing.T) {
	installFake(t, 1, false)
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(time.Minute, cancel).Stop() // a deadline would keep it from being one
	err := runtime.Run(ctx, func(ctx context.Context, world *runtime.Comm) error {
		return playAll(ctx, world, rig{T: t}, []scenario{{play: func(r *rig) {
			require.ErrorIs(t, runtime.StartRecvData(ctx, world, 1-world.Rank(), 0, r.ramp(0)).Wait(), runtime.ErrDeadlock)
		}}})
	}, runtime.Ranks(2), runtime.WarnAfter(50*time.Millisecond), runtime.Logger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
}

//go:build linux

package gpu

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/datahandler"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
	"github.com/stretchr/testify/require"
)

func sendAndReceive(r *rig) {
	next, previous := r.ring()
	src, dst := r.ramp(0), upload(r, make([]int32, length+1))
	sent := make(chan error, 1)
	go func() {
		sent <- cmp.Or(runtime.SendData(r.ctx, r.world, next, 1, src), runtime.SendData(r.ctx, r.world, next, 2, src.Split(1, 3)))
	}()
	status, err := runtime.RecvData(r.ctx, r.world, runtime.AnySource, 1, dst)
	r.ok(err)
	require.Equal(r.T, runtime.Status{Source: previous, Tag: 1, Count: length}, status)
	require.True(r.T, slices.Equal(append(ramp(previous, length, 0), 0), download(r, dst)))

	onHost := make([]int32, 2)
	_, err = runtime.Recv(r.ctx, r.world, previous, 2, onHost)
	r.ok(cmp.Or(err, <-sent))
	require.Equal(r.T, ramp(previous, 3, 0)[1:], onHost)

	again := upload(r, make([]int32, length))
	r.ok(runtime.WaitAll(runtime.StartRecvData(r.ctx, r.world, previous, 3, again), runtime.StartSendData(r.ctx, r.world, next, 3, src)))
	require.True(r.T, slices.Equal(ramp(previous, length, 0), download(r, again)))
	r.ok(again.Free())
	ranktest.RequireError(r.T, runtime.StartRecvData(r.ctx, r.world, previous, 3, again).Wait(), runtime.ErrArgument, "has been freed")
}

func (r *rig) ring() (next, previous int) {
	size, rank := r.world.Size(), r.world.Rank()
	return (rank + 1) % size, (rank + size - 1) % size
}

func (r *rig) requireRamp(b *Buffer[int32], rank, salt int) {
	r.Helper()
	require.True(r.T, slices.Equal(ramp(rank, b.Len(), salt), download(r, b)), "rank %d, salt %d", r.world.Rank(), salt)
}

// messagesInOrder mixes, under one tag, messages that can stay on GPUs with those that cannot.
func messagesInOrder(r *rig) {
	next, previous := r.ring()
	long, pieces := r.ramp(0), r.ramp(2)
	joined, err := datahandler.NewConcat(pieces.Split(0, 7), pieces.Split(7, length))
	r.ok(err)
	sends := []*runtime.Request{
		runtime.StartSendData(r.ctx, r.world, next, 0, long),
		runtime.StartSend(r.ctx, r.world, next, 0, ramp(r.world.Rank(), 5, 1)),
		runtime.StartSendData(r.ctx, r.world, next, 0, joined),
		runtime.StartSendData(r.ctx, r.world, next, 0, r.ramp(3)),
		runtime.StartSendData(r.ctx, r.world, next, 0, r.ramp(4).Split(0, 1)),
	}
	status, err := runtime.Probe[int32](r.ctx, r.world, previous, 0)
	r.ok(err)
	require.Equal(r.T, length, status.Count)
	_, err = runtime.RecvData(r.ctx, r.world, previous, 0, upload(r, make([]int32, length-1)))
	ranktest.RequireError(r.T, err, runtime.ErrMismatch, "too small")
	_, err = runtime.RecvData(r.ctx, r.world, previous, 0, upload(r, make([]float32, length)))
	ranktest.RequireError(r.T, err, runtime.ErrMismatch, "element type")

	for salt, n := range []int{length, 5, length, length, 1} {
		if salt == 3 {
			onHost, _, err := runtime.RecvAppend[int32](r.ctx, r.world, previous, 0, nil)
			r.ok(err)
			require.True(r.T, slices.Equal(ramp(previous, n, salt), onHost))
			continue
		}
		b := upload(r, make([]int32, length+1))
		scattered, err := datahandler.NewConcat(b.Split(0, 3), b.Split(3, length), b.Split(length, length+1))
		r.ok(err)
		request := runtime.StartRecvData(r.ctx, r.world, runtime.AnySource, runtime.AnyTag, scattered)
		require.Equal(r.T, runtime.Status{Source: previous, Count: n}, request.Status())
		r.ok(request.Wait())
		r.requireRamp(b.Slice(0, n), previous, salt)
		require.Zero(r.T, b.At(n))
	}
	r.ok(runtime.WaitAll(sends...))
	r.ok(collective.Barrier(r.ctx, r.world)) // or else the next test's messages could match here
}

// messagesFollowTheStream starts both ends while the stream is held up, short of writing the
// input and of overwriting the output.
func messagesFollowTheStream(r *rig) {
	if r.world.Size() == 1 {
		return
	}
	next, previous := r.ring()
	for salt, n := range []int{length, 3} {
		src, dst, input, brake := r.ramp(-1), r.ramp(-1), r.ramp(salt), r.brake()
		var requests []*runtime.Request
		for round := range 2 { // the first loads and allocates what the second needs
			if round == 1 {
				r.ok(cmp.Or(runtime.WaitAll(requests...), collective.Barrier(r.ctx, r.world)))
				brake.apply(r.runner.Stream)
				r.ok(r.runner.GPU.Copy(src.view.At, input.view.At, 4*length, r.runner.Stream))
				r.ok(r.runner.GPU.Zero(dst.view.At, 4*length, r.runner.Stream))
			}
			requests = []*runtime.Request{
				runtime.StartRecvData(r.ctx, r.world, previous, 0, dst.Split(0, n)), runtime.StartSendData(r.ctx, r.world, next, 0, src.Split(0, n)),
			}
		}
		r.ok(collective.Barrier(r.ctx, r.world))
		r.requireHeldUp(r.runner.Stream)
		brake.release()
		r.ok(runtime.WaitAll(requests...))
		r.requireRamp(dst.Slice(0, n), previous, salt)
		r.ok(collective.Barrier(r.ctx, r.world))
		brake.discard(r.runner.Stream)
	}
}

// hostMessagesBehindAKernel has each message's other end on the host, and the stream held up by a
// kernel that ends only after further calls, as one does that depends on other ranks.
func hostMessagesBehindAKernel(r *rig) {
	next, previous := r.ring()
	for salt, n := range []int{length, 3} {
		src, dst, input, brake := r.ramp(-1).Slice(0, n), r.ramp(-1).Slice(0, n), r.ramp(salt), r.brake()
		onHost, unwanted, own := make([]int32, n), make([]int32, n), ramp(r.world.Rank(), n, salt)
		for _, held := range []bool{false, true} { // the first round allocates what the second needs
			if r.ok(collective.Barrier(r.ctx, r.world)); held {
				brake.apply(r.runner.Stream)
				r.ok(r.runner.GPU.Copy(src.view.At, input.view.At, 4*n, r.runner.Stream))
				r.ok(r.runner.GPU.Zero(dst.view.At, 4*n, r.runner.Stream))
			}
			requests := []*runtime.Request{
				runtime.StartRecv(r.ctx, r.world, previous, 0, onHost), runtime.StartSendData(r.ctx, r.world, next, 0, src),
				runtime.StartRecvData(r.ctx, r.world, previous, 1, dst),
			}
			receive, send := runtime.StartRecv(r.ctx, r.world, previous, 2, unwanted), runtime.StartSendData(r.ctx, r.world, next, 2, src)
			r.ok(cmp.Or(runtime.Send(r.ctx, r.world, next, 1, own), collective.Barrier(r.ctx, r.world), collective.Barrier(r.ctx, r.world)))
			if held {
				send.Cancel()
				require.ErrorIs(r.T, send.Wait(), context.Canceled)
				ranktest.RequireError(r.T, receive.Wait(), runtime.ErrPeerFailed, "gave up its send")
				r.requireHeldUp(r.runner.Stream)
				brake.release()
			} else {
				requests = append(requests, receive, send)
			}
			r.ok(runtime.WaitAll(requests...))
		}
		require.True(r.T, slices.Equal(ramp(previous, n, salt), onHost))
		r.requireRamp(dst, previous, salt)
		r.ok(collective.Barrier(r.ctx, r.world))
		brake.discard(r.runner.Stream)
	}
}

// cancelledBehindAKernel gives up receives that have their messages, but whose buffer is not free yet.
func cancelledBehindAKernel(r *rig) {
	next, previous := r.ring()
	dst, brake := r.ramp(-1), r.brake()
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.apply(r.runner.Stream)
	for _, n := range []int{3, length} {
		first, second := ramp(r.world.Rank(), n, 1), ramp(r.world.Rank(), n, 2)
		posted := runtime.StartRecvData(r.ctx, r.world, previous, 0, dst)
		r.ok(cmp.Or(runtime.Send(r.ctx, r.world, next, 0, first), runtime.Send(r.ctx, r.world, next, 0, second)))
		r.ok(errorOf(runtime.Probe[int32](r.ctx, r.world, previous, 0)))
		posted.Cancel()
		require.ErrorIs(r.T, posted.Wait(), context.Canceled)

		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
		require.ErrorIs(r.T, errorOf(runtime.RecvData(ctx, r.world, previous, 0, dst)), context.DeadlineExceeded)
		cancel()
		for salt := 1; salt <= 2; salt++ {
			r.ok(errorOf(runtime.Recv(r.ctx, r.world, previous, 0, first)))
			require.True(r.T, slices.Equal(ramp(previous, n, salt), first))
		}
	}
	r.requireHeldUp(r.runner.Stream)
	brake.release()
	r.ok(collective.Barrier(r.ctx, r.world))
	brake.discard(r.runner.Stream)
	r.requireRamp(dst, r.world.Rank(), -1)
}

// sendsBeforeReceives is a cycle of waits, which buffering must break.
func sendsBeforeReceives(r *rig) {
	next, previous := r.ring()
	src, dst := r.ramp(0), r.ramp(-1)
	r.ok(runtime.SendData(r.ctx, r.world, next, 0, src))
	r.ok(errorOf(runtime.RecvData(r.ctx, r.world, previous, 0, dst)))
	r.requireRamp(dst, previous, 0)
	if r.world.Size() == 1 {
		return
	}

	// A receiver that polls for the next message is in no cycle that could be seen.
	switch r.world.Rank() {
	case 0:
		r.ok(cmp.Or(runtime.SendData(r.ctx, r.world, 1, 1, src), runtime.Send[byte](r.ctx, r.world, 1, 2, nil)))
	case 1:
		for there := false; !there && r.ctx.Err() == nil; {
			_, there, _ = runtime.TryProbe[byte](r.world, 0, 2)
		}
		r.ok(cmp.Or(errorOf(runtime.Recv[byte](r.ctx, r.world, 0, 2, nil)), errorOf(runtime.RecvData(r.ctx, r.world, 0, 1, dst))))
		r.requireRamp(dst, 0, 0)
	}
}

func cancelledMessages(r *rig) {
	if r.world.Size() == 1 {
		return
	}
	next, previous := r.ring()
	c, dst := r.fork(), r.ramp(-1)
	unwanted := runtime.StartRecvData(r.ctx, c, previous, 0, dst)
	unwanted.Cancel()
	require.ErrorIs(r.T, unwanted.Wait(), context.Canceled)
	r.ok(collective.Barrier(r.ctx, c))

	// The receiver may take the announcement before it hears that the send is off, or after.
	receive, send := runtime.StartRecvData(r.ctx, c, previous, 0, dst), runtime.StartSendData(r.ctx, c, next, 0, r.ramp(0))
	send.Cancel()
	sent := make([]bool, c.Size())
	sent[c.Rank()] = send.Wait() == nil
	err := receive.Wait()
	r.ok(collective.Allgather(r.ctx, c, sent, sent[c.Rank():][:1]))
	if sent[previous] {
		r.ok(err)
		r.requireRamp(dst, previous, 0)
	} else {
		ranktest.RequireError(r.T, err, runtime.ErrPeerFailed, "gave up its send")
	}
}

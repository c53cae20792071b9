package call

import (
	"context"
	"fmt"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/gpu/internal/route"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// A message is matched as any other, so either end may be on a GPU or on the host. If both are on
// GPUs of one device, they then take a detour: a broadcast from the sender, on a communicator of
// the two that lasts for this message alone.

var transferLabel = &engine.Label{Call: "SendData"}

// transfer is a send or a receive. Its buffer is the call's dst, as in a broadcast.
type transfer struct {
	*call
	message engine.Transfer
	memory  *engine.Memory // of the message
	detour  engine.Detour
	// direct says that the bytes are likely to stay on GPUs.
	direct bool
}

func (r *Runner) beginTransfer(ctx context.Context, comm *engine.Comm, x *engine.Transfer) (*transfer, error) {
	t := &transfer{call: r.newCall(x.Call), message: *x, detour: engine.Detour{Key: uint32(r.Routes.ID) | 1}}
	if t.memory = &t.message.Dst; x.Sends {
		t.memory = &t.message.Src
	}
	if err := t.fill(&t.dst, t.memory); err != nil {
		return nil, comm.BadArgument(x.Call, err)
	}
	if err := r.Tail.Failure(x.Call); err != nil {
		return nil, err
	}
	t.Mark(t.views)
	if err := t.Begin(ctx, comm); err != nil {
		return nil, comm.DeviceError(x.Call, err)
	}
	// If an earlier call fails, its result is undefined and must not be sent.
	if t.Marked() {
		if err := r.Tail.Wait(x.Call, func() error { return t.Attend(nil) }); err != nil {
			t.End()
			return nil, comm.DeviceError(x.Call, err)
		}
	}
	*t.memory = engine.Memory{Len: t.memory.Len, Scattered: (*passage)(t)}
	if t.Marked() {
		t.message.Usable = (*passage)(t).usable
	}
	if x.Receives && comm.SameRank(r.Comm) {
		t.message.Detour = &t.detour
	}
	t.direct = r.Routes.Path != route.Host && (r.Heap.Desk != nil || r.Routes.Library != nil)
	if peer, named := t.peer(); named {
		t.direct = t.direct && t.pathTo(peer) != route.Host
	} else if x.Sends {
		t.direct = false
	}
	return t, nil
}

// peer returns the rank at the other end, if the program has named one.
func (t *transfer) peer() (rank int, named bool) {
	if rank = t.message.From; t.message.Sends {
		rank = t.message.To
	}
	return rank, rank >= 0 && rank < t.Comm.Size()
}

func (t *transfer) pathTo(peer int) route.Path {
	if !t.reaches(peer) {
		return route.Host
	}
	routes := &t.runner.Routes
	team, err := routes.Team(t.pair(peer))
	if err != nil {
		return route.Host
	}
	path, _, err := routes.Choose(team, schedule.Broadcast, t.dst.Bytes())
	if err != nil { // forcing a path fails no message
		return route.Host
	}
	return path
}

// reaches reports whether a peer is another rank of the device.
func (t *transfer) reaches(peer int) bool {
	_, served := t.runner.Routes.Seats[t.Comm.Team().Members()[peer]]
	return served && peer != t.Comm.Rank() && t.Comm.SameRank(t.runner.Comm)
}

// pair returns a communicator of the sender and the receiver, whose plans their messages share.
func (t *transfer) pair(peer int) *engine.Comm {
	ends := [2]int{t.Comm.Team().Members()[peer], t.Rank}
	if t.message.Sends {
		ends = [2]int{ends[1], ends[0]}
	}
	c, ok := t.runner.pairs.Load(ends)
	if !ok {
		id := wire.Mix(wire.Mix(^t.runner.Routes.ID, uint64(ends[0])), uint64(ends[1]))
		c, _ = t.runner.pairs.LoadOrStore(ends, t.Comm.Adopt(id, fmt.Sprintf("from rank %d to rank %d", ends[0], ends[1]), ends[:]))
	}
	return c.(*engine.Comm)
}

// Transfer implements [engine.Device].
func (r *Runner) Transfer(ctx context.Context, comm *engine.Comm, x engine.Transfer) (status engine.Status, err error) {
	t, err := r.beginTransfer(ctx, comm, &x)
	if err != nil {
		return status, err
	}
	if t.direct && x.Sends {
		t.message.Detour = &t.detour
	}
	// A receive is posted at once, since its sender may wait for that.
	if x.Sends {
		t.message.Usable, err = nil, t.AwaitMarks()
	}
	var pinned []byte
	if err == nil && !t.direct && !t.Marked() {
		if pinned, err = t.Lane.Pin(t.dst.Bytes()); err == nil {
			standIn(t.memory, t.dst, pinned)
		}
		if err == nil && x.Sends {
			err = t.Stage(t.dst.Vector, pinned, false)
		}
	}
	if err == nil {
		status, err = comm.Transfer(t.Ctx, &t.message)
	}
	if err == nil && x.Receives && pinned != nil && !t.detour.Taken {
		err = t.Move(t.dst.Cut(0, status.Count*x.Type.Size()), pinned, true)
	}
	if err = t.conclude(status, err); err == nil {
		t.recycle()
	}
	return status, err
}

// Start implements [engine.Device].
func (r *Runner) Start(ctx context.Context, comm *engine.Comm, x engine.Transfer) *engine.Request {
	t, err := r.beginTransfer(ctx, comm, &x)
	if err != nil {
		return comm.FailedRequest(err)
	}
	if x.Sends && t.direct {
		t.message.Detour = &t.detour
	}
	return comm.StartWith(t.Ctx, &t.message, t.conclude)
}

// conclude follows the message. One that has been taken must not be lost, so the program's context
// no longer counts.
func (t *transfer) conclude(status engine.Status, err error) error {
	defer t.End()
	comm := t.Comm
	if t.detour.Serial != 0 && (t.detour.Taken || err != nil) {
		err = t.takeDetour(status, err)
	} else if err == nil && t.message.Receives {
		t.Detach(comm)
		err = t.Finish()
	}
	if err != nil {
		t.Drain(t.Lane.Stream)
		return comm.DeviceError(t.Name, err)
	}
	return nil
}

func (t *transfer) takeDetour(status engine.Status, failure error) error {
	peer, count := status.Source, status.Count
	if t.message.Sends {
		peer, count = t.message.To, t.message.Src.Len
	}
	pair := t.pair(peer)
	comm := t.Comm.AdoptAgain(wire.Mix(wire.Mix(t.runner.Routes.ID, uint64(pair.Team().Members()[0])), t.detour.Serial), pair)
	defer comm.Close()
	if failure != nil { // the receiver may have taken the message meanwhile
		_ = comm.Abandon(fault.New(fault.ErrPeerFailed, t.Name, []int{t.Rank}, "rank %d gave up its send with tag %d half-way", t.Rank, t.message.SendTag), false)
		return failure
	}
	t.Detach(comm)
	t.dst.Vector = t.dst.Cut(0, count*t.message.Type.Size())
	t.host = engine.Call{
		Spec: engine.Spec{Collective: schedule.Broadcast, Count: count, Type: t.message.Type, Label: transferLabel},
		Dst:  engine.Memory{Len: count},
	}
	err := t.findRoute(comm)
	if err == nil {
		err = t.perform()
	}
	if err != nil {
		return t.abandon(err)
	}
	return nil
}

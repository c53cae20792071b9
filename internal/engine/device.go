package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/request"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// Device runs the calls on an accelerator's memory, which the executor cannot
// reach. Its methods, and the methods of Comm in this file, are called without
// the lock.
type Device interface {
	// Prepare notes the work on the device that a valid call must follow. It
	// returns the function that runs the call, on c or a copy of it, or else what
	// is wrong with the arguments. later says that the program goes on before that
	// function runs, and is told when the result is complete.
	Prepare(c *Comm, call Call, later bool) (func(context.Context, *Comm) error, error)
	// Transfer is [Comm.Transfer] for a send or a receive alone.
	Transfer(ctx context.Context, c *Comm, t Transfer) (Status, error)
	// Start is [Comm.Start] for the same.
	Start(ctx context.Context, c *Comm, t Transfer) *Request
}

// Extent is a run of elements in a device's memory.
type Extent interface{ Device() Device }

// Resident is a container that lies wholly in device memory.
type Resident struct {
	memory.Scattered
	Extents []Extent
}

// Extents returns nil for host memory.
func Extents(m *Memory) []Extent {
	if r, ok := m.Scattered.(*Resident); ok {
		return r.Extents
	}
	return nil
}

// Announcement is a call that a device runs.
type Announcement = plan.Announcement

// DeviceOf returns the device of either memory, or nil.
func DeviceOf(dst, src *Memory) Device {
	if extents := Extents(dst); extents != nil {
		return extents[0].Device()
	}
	if extents := Extents(src); extents != nil {
		return extents[0].Device()
	}
	return nil
}

// Gather fills all with every rank's own, to arrange an announced call. Like
// Highest, it also works on the stream of an asynchronous reduction.
func Gather[T any](ctx context.Context, c *Comm, a *Announcement, all, own []T) error {
	return arrange(ctx, c, a, schedule.Allgather, 0, all, own)
}

// Highest replaces each value by the greatest among the ranks.
func Highest(ctx context.Context, c *Comm, a *Announcement, values []uint64) error {
	return arrange(ctx, c, a, schedule.Allreduce, kernel.Max, values, values)
}

func arrange[T any](ctx context.Context, c *Comm, a *Announcement, kind schedule.Collective, op kernel.Op, dst, src []T) error {
	return coll.Exchange(ctx, c.channel, Spec{Collective: kind, Op: op, Announces: a}, dst, src)
}

// Survey is Gather for a call of the library's own. It also returns a number that
// no other call has, and on which the ranks agree.
func Survey[T any](ctx context.Context, c *Comm, label *Label, own T) (all []T, id uint64, err error) {
	all = make([]T, c.Size())
	err = coll.Exchange(ctx, c.channel, Spec{Collective: schedule.Allgather, Label: label}, all, []T{own})
	return all, c.CallID(), err
}

// DeviceError returns cause as the error of a call on this rank's device.
func (c *Comm) DeviceError(call string, cause error) *fault.Error {
	if err, ok := errors.AsType[*fault.Error](cause); ok {
		return err
	}
	rank := c.engine.place.Rank
	return fault.New(fault.ErrPeerFailed, call, []int{rank}, "the GPU of rank %d failed", rank).Because(cause)
}

// Watch is progress.Loop.Watch.
func (c *Comm) Watch(look func() bool) { c.engine.loop.Watch(look) }

// Attend serves the other ranks once, for a call that waits on a device, and
// returns why the call must end, if so. more says that the next collective on c is
// part of the same call, which therefore ends if that one has failed elsewhere.
func (c *Comm) Attend(ctx context.Context, call string, awaited []int, more bool) error {
	loop := c.engine.loop
	loop.Lock()
	defer loop.Unlock()
	if loop.Live() {
		loop.Sweep(progress.Lazy)
	}
	if more {
		c.state.FailIfNextHas()
	}
	cause := ctx.Err()
	if err := c.state.Unusable(call); err != nil || cause == nil {
		return fault.AsError(err)
	}
	return fault.GaveUp(call, loop.Rank(), awaited, cause)
}

// Broken returns what c or the job has failed with, or nil. Any goroutine may ask at any
// time: it takes the frames that have come, but runs none of the program's code.
func (c *Comm) Broken() *fault.Error {
	return locked(c, func() *fault.Error {
		loop := c.engine.loop
		if loop.Live() {
			loop.Sweep(progress.Unattended)
		}
		return cmp.Or(loop.Failure(), c.state.Failure())
	})
}

// Abandon fails c on all its ranks, because this one cannot finish a collective.
// announced says that the others have heard of the call.
func (c *Comm) Abandon(err *fault.Error, announced bool) error {
	return locked(c, func() error {
		if c.run != c.engine.run || !c.engine.loop.Live() { // there is nobody to tell
			return err
		}
		if !announced {
			c.state.Count(wire.Signature{})
		}
		return c.state.CutShort(err)
	})
}

// Detour is p2p.Detour.
type Detour = p2p.Detour

// StartWith is request.Set.StartWith.
func (c *Comm) StartWith(ctx context.Context, t *Transfer, sequel request.Sequel) *Request {
	return c.run.requests.StartWith(ctx, c.state, t, sequel)
}

// Background returns ctx for calls that the library makes by itself, which a handler may wait for.
func (c *Comm) Background(ctx context.Context) context.Context { return c.engine.loop.Background(ctx) }

// FailedRequest returns a request that has ended with an error, which Run reports unless Wait has.
func (c *Comm) FailedRequest(err error) *Request { return c.run.requests.Refuse(err) }

// AdoptAgain is Adopt for the ranks of another communicator, whose plans the result shares.
func (c *Comm) AdoptAgain(id uint64, like *Comm) *Comm {
	e := c.engine
	return locked(c, func() *Comm {
		return e.open(c.run, e.comms.Adopt(id, like.state.Name(), like.Team()), like.channel.Programs())
	})
}

// Team is comparable, and common to a communicator and its copies.
type Team = *team.Team

// Team returns the ranks of c.
func (c *Comm) Team() Team { return c.state.Team() }

// WorldRanks returns the world rank of each rank in c.
func (c *Comm) WorldRanks() []int { return slices.Clone(c.Team().Members()) }

// SameRank reports whether two communicators belong to one rank.
func (c *Comm) SameRank(other *Comm) bool { return c.engine == other.engine }

// Goroutines reports whether the ranks share a process.
func (c *Comm) Goroutines() bool { return c.engine.place.Commons != nil }

// WorldMachines returns the physical machine of each world rank. It must not be changed.
func (c *Comm) WorldMachines() []int { return c.run.machines }

// Log returns the rank's logger.
func (c *Comm) Log() *slog.Logger { return c.run.log }

// NamesAlgorithm reports whether the program has chosen the algorithm of a call.
func (c *Comm) NamesAlgorithm(s *Spec) bool {
	return s.Algorithm != nil || s.Collective == schedule.Allreduce && c.run.choice.Allreduce != nil
}

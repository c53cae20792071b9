package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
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
	// is wrong with the arguments.
	Prepare(c *Comm, call Call) (func(context.Context, *Comm) error, error)
	// Transfer is [Comm.Transfer] for a send or a receive alone.
	Transfer(ctx context.Context, c *Comm, t Transfer) (Status, error)
}

// Extent is a run of elements in a device's memory.
type Extent interface {
	Device() Device
	// Err returns why it cannot be used, or why a copy from or to the host has failed.
	Err() error
}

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

// verifier returns the Verify of a transfer that copies device memory through its container.
func (c *Comm) verifier(call string, extents []Extent) func() error {
	return func() error {
		for _, extent := range extents {
			if err := extent.Err(); err != nil {
				return c.BadArgument(call, err)
			}
		}
		return nil
	}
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

// Abandon fails c on all its ranks, because this one cannot finish a collective.
// announced says that the others have heard of the call.
func (c *Comm) Abandon(err *fault.Error, announced bool) error {
	return locked(c, func() error {
		if !announced {
			c.state.Count(wire.Signature{})
		}
		return c.state.CutShort(err)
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

// WorldHosts returns the host of each world rank.
func (c *Comm) WorldHosts() []int { return slices.Clone(c.engine.place.World.Hosts()) }

// Log returns the rank's logger.
func (c *Comm) Log() *slog.Logger { return c.run.log }

// NamesAlgorithm reports whether the program has chosen the algorithm of a call.
func (c *Comm) NamesAlgorithm(s *Spec) bool {
	return s.Algorithm != nil || s.Collective == schedule.Allreduce && c.run.choice.Allreduce != nil
}

package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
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
type Extent interface{ Device() Device }

// Resident is a container that lies wholly in device memory.
type Resident struct {
	Scattered
	Extents []Extent
}

// Extents returns nil for host memory.
func (m *Memory) Extents() []Extent {
	if r, ok := m.Scattered.(*Resident); ok {
		return r.Extents
	}
	return nil
}

// DeviceOf returns the device of either memory, or nil.
func DeviceOf(dst, src *Memory) Device {
	if extents := dst.Extents(); extents != nil {
		return extents[0].Device()
	}
	if extents := src.Extents(); extents != nil {
		return extents[0].Device()
	}
	return nil
}

// Announcement is a call that a device runs. The small collectives by which the
// ranks arrange it carry its signature instead of their own.
type Announcement struct {
	Spec
	// Opened tells apart the devices of one rank.
	Opened uint64
}

// describeAnnounced gives p its own kernel, and the announced call's signature.
func (c *Comm) describeAnnounced(p *program, call *Call) error {
	var announced program
	own := Call{Spec: call.Spec}
	own.Announces = nil
	if err := errors.Join(c.describe(p, &own), c.describe(&announced, &Call{Spec: call.Announces.Spec})); err != nil {
		return err
	}
	s := announced.signature.shape
	s.Device, s.Length = call.Announces.Opened|1, call.Announces.Count
	p.signature.shape, p.name = s, s.name()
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
	return c.Collective(ctx, &Call{
		Spec: Spec{Collective: kind, Op: op, Count: len(src), Type: reflect.TypeFor[T](), Label: a.name(), Announces: a},
		Dst:  MemoryOf(dst), Src: MemoryOf(src),
	})
}

// Survey is Gather for a call of the library's own. It also returns a number that
// no other call has, and on which the ranks agree.
func Survey[T any](ctx context.Context, c *Comm, label string, own T) (all []T, id uint64, err error) {
	all = make([]T, c.Size())
	err = exchange(ctx, c, label, schedule.Allgather, 0, all, []T{own})
	return all, c.CallID(), err
}

// CallID identifies the latest collective on c among all that are under way.
func (c *Comm) CallID() uint64 {
	c.engine.lock()
	defer c.engine.unlock()
	return mix(c.id, uint64(c.calls))
}

// Attend serves the other ranks once, for a call that waits on a device, and
// returns why the call must end, if so. more says that the next collective on c is
// part of the same call, which therefore ends if that one has failed elsewhere.
func (c *Comm) Attend(ctx context.Context, call string, awaited []int, more bool) error {
	e := c.engine
	e.lock()
	defer e.unlock()
	if e.live {
		e.sweep(patient)
	}
	if more && c.doom != nil && c.doomedCall == c.calls+1 {
		c.succumb()
	}
	cause := ctx.Err()
	if err := c.unusable(call); err != nil || cause == nil {
		return asError(err)
	}
	return e.gaveUp(call, awaited, cause)
}

// DeviceError returns cause as the error of a call on this rank's device.
func (c *Comm) DeviceError(call string, cause error) *fault.Error {
	if err, ok := errors.AsType[*fault.Error](cause); ok {
		return err
	}
	e := c.engine
	return fault.New(fault.ErrPeerFailed, call, e.self(), "the GPU of rank %d failed", e.Rank).Because(cause)
}

// Abandon fails c on all its ranks, because this one cannot finish a collective.
// announced says that the others have heard of the call.
func (c *Comm) Abandon(err *fault.Error, announced bool) error {
	c.engine.lock()
	defer c.engine.unlock()
	if !announced {
		c.count(signature{})
	}
	return c.cutShort(err)
}

// Team is comparable, and common to a communicator and its copies.
type Team struct{ team *team }

// Team returns the ranks of c.
func (c *Comm) Team() Team { return Team{c.team} }

// SameRank reports whether two communicators belong to one rank.
func (c *Comm) SameRank(other *Comm) bool { return c.engine == other.engine }

// Goroutines reports whether the ranks share a process.
func (c *Comm) Goroutines() bool { return c.engine.Causes != nil }

// WorldHosts returns the host of each world rank.
func (c *Comm) WorldHosts() []int { return slices.Clone(c.engine.Hosts) }

// Log returns the rank's logger.
func (c *Comm) Log() *slog.Logger { return c.engine.Log }

// NamesAlgorithm reports whether the program has chosen the algorithm of a call.
func (c *Comm) NamesAlgorithm(s *Spec) bool {
	return s.Algorithm != nil || s.Collective == schedule.Allreduce && c.engine.Allreduce != nil
}

// Publish returns zeroed memory, and the offset by which this host's ranks find it.
func (c *Comm) Publish(bytes int) (memory unsafe.Pointer, offset int, err error) {
	if memory, err = c.Alloc(reflect.TypeFor[byte](), bytes); memory == nil {
		return nil, 0, cmp.Or(err, errors.New("the ranks cannot share memory on this system"))
	}
	return memory, c.engine.Local.Heap().Offset(memory, bytes), nil
}

// Watch maps what a world rank has published, for reading until stop is called.
func (c *Comm) Watch(rank, offset, bytes int) (memory unsafe.Pointer, stop func(), err error) {
	e := c.engine
	mapped, stop, err := e.Local.Heap().Watch(slices.Index(e.localRanks, rank), offset, bytes)
	return start(mapped), stop, err
}

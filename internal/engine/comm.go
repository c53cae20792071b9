package engine

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/request"
	"github.com/tutti/tutti/internal/engine/split"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// These are the types of the parts that a Comm's callers use.
//
//nolint:revive // each is documented where it is defined
type (
	Call     = coll.Call
	Combiner = coll.Combiner
	Spec     = plan.Spec
	Label    = plan.Label
	Memory   = memory.Memory
	Transfer = p2p.Transfer
	Status   = p2p.Status
	Request  = request.Request
	Traffic  = link.Traffic
)

// Comm is a communicator. Its methods are called without the lock, and those that can fail
// refuse a nil Comm.
type Comm struct {
	engine  *Engine
	run     *run
	state   *comm.Comm
	channel *coll.Channel
	// background marks the copy that a background function is given.
	background bool
}

// open completes a communicator, with another's programs unless those are nil.
func (e *Engine) open(r *run, c *comm.Comm, programs *coll.Programs) *Comm {
	if programs == nil {
		programs = e.executor.NewPrograms(c, r.choice)
	}
	return &Comm{engine: e, run: r, state: c, channel: e.executor.Open(c, programs)}
}

// NilComm returns the error of a call on a nil communicator.
func NilComm(call string) error {
	return fault.New(fault.ErrArgument, call, nil, "the communicator is nil, as Split returns it for a negative color")
}

// Rank returns the caller's position in c, or -1 for nil.
func (c *Comm) Rank() int {
	if c == nil {
		return -1
	}
	return c.state.Rank()
}

// JobFailure returns what the Run has failed with, as far as this rank knows, or nil.
func (c *Comm) JobFailure() error { return fault.AsError(c.engine.Failure()) }

// Size returns the number of ranks in c, or 0 for nil.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.state.Team().Size()
}

// Hosts returns the host of each rank in c.
func (c *Comm) Hosts() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(c.state.Team().Hosts())
}

// locked returns what f does under the lock, or the zero value for a nil Comm.
func locked[T any](c *Comm, f func() T) (result T) {
	if c == nil {
		return result
	}
	c.engine.loop.Lock()
	defer c.engine.loop.Unlock()
	return f()
}

// Traffic returns what this rank has sent, on all communicators.
func (c *Comm) Traffic() Traffic {
	return locked(c, func() Traffic { return c.engine.network.Traffic() })
}

// LastAlgorithm names the algorithm of the latest collective on c.
func (c *Comm) LastAlgorithm() string {
	return locked(c, func() string { return c.channel.LastAlgorithm() })
}

// Stats is what tests need to see of a rank.
type Stats struct {
	coll.Paths
	// Loans counts the long messages that peers have read where they lay.
	Loans uint64
	// Paced counts the frames whose filling was timed.
	Paced uint64
	// Chunks counts those that were sent or received directly, between hosts.
	Chunks uint64
	// Pulled counts the messages that were read from their senders' memory.
	Pulled uint64
	// These are kept now: bytes of messages, and records.
	Held, Comms, Objects, Epochs, Requests int
}

// Stats returns the rank's.
func (c *Comm) Stats() Stats {
	e := c.engine
	return locked(c, func() Stats {
		return Stats{
			Paths: e.executor.Paths(), Loans: e.network.Loans(), Paced: e.network.Paced(), Chunks: e.network.Chunks(), Pulled: e.network.Pulled(), Held: e.network.Held(), Comms: e.comms.Len(),
			Objects: c.run.scheduler.Objects(), Epochs: c.run.scheduler.Epochs(), Requests: c.run.requests.Len(),
		}
	})
}

// BadArgument returns the error of a local call that was refused for cause.
func (c *Comm) BadArgument(call string, cause error) error {
	if c == nil {
		return NilComm(call)
	}
	return fault.Refused(call, c.engine.place.Rank, cause)
}

// Close ends this rank's use of c. Calls in progress on it fail.
func (c *Comm) Close() {
	c.engine.loop.Lock()
	defer c.engine.loop.Unlock()
	c.state.Close()
}

// Closed reports whether this rank has closed c.
func (c *Comm) Closed() bool { return locked(c, func() bool { return c.state.Closed() }) }

// Collective runs a call to its end.
func (c *Comm) Collective(ctx context.Context, call *Call) error {
	if c == nil {
		return NilComm(call.Name())
	}
	return c.channel.Run(ctx, call)
}

// Channel returns c's collectives, for coll.Repeat, or nil for nil.
func (c *Comm) Channel() *coll.Channel {
	if c == nil {
		return nil
	}
	return c.channel
}

// Barrier waits for all ranks to make the call that label names.
func (c *Comm) Barrier(ctx context.Context, label *Label) error { return c.channel.Barrier(ctx, label) }

// Transfer runs t to its end.
func (c *Comm) Transfer(ctx context.Context, t *Transfer) (Status, error) {
	if c == nil {
		return Status{}, NilComm(t.Call)
	}
	return c.engine.post.Run(ctx, c.state, t)
}

// Arrived is p2p.Post.Arrived.
func (c *Comm) Arrived(from, tag int) bool {
	return c == nil || c.engine.post.Arrived(c.state, from, tag)
}

// Start begins a transfer, which then advances whenever the rank does.
func (c *Comm) Start(ctx context.Context, t *Transfer) *Request {
	if c == nil {
		return request.Failed(NilComm(t.Call))
	}
	return c.run.requests.Start(ctx, c.state, t)
}

// Go runs f on a goroutine of its own, with a copy of c.
func (c *Comm) Go(ctx context.Context, f func(context.Context, *Comm) error) *Request {
	if c == nil {
		return request.Failed(NilComm("Go"))
	}
	return c.run.requests.Go(ctx, c.state, func(state *comm.Comm) func(context.Context) error {
		own := c.engine.open(c.run, state, c.channel.Programs())
		own.background = true
		return func(ctx context.Context) error { return f(ctx, own) }
	})
}

// Split returns the communicator of the ranks that give the same color, ordered
// by key and then by rank, or nil for a negative color.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if c == nil {
		return nil, NilComm("Split")
	}
	e := c.engine
	members, err := split.Team(ctx, c.channel, e.place.World, e.place.Commons, c.CallID(), color, key)
	if err != nil {
		return nil, err
	}
	return locked(c, func() *Comm {
		id := c.state.NextChild() // a rank that stays out must count it too
		if members == nil {
			return nil
		}
		return e.open(c.run, c.state.Child(wire.Mix(id, uint64(color)), ".Split("+strconv.Itoa(color)+")", members), nil)
	}), nil
}

var dupLabel = &Label{Call: "Dup"}

// Dup returns another communicator of the same ranks.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	if c == nil {
		return nil, NilComm(dupLabel.Call)
	}
	if err := c.Barrier(ctx, dupLabel); err != nil {
		return nil, err
	}
	return locked(c, func() *Comm {
		return c.engine.open(c.run, c.state.Child(c.state.NextChild(), ".Dup()", c.state.Team()), c.channel.Programs())
	}), nil
}

// Adopt opens a communicator of the given world ranks without a call on any other. Its
// members have agreed on an identifier that no other adopted one has had.
func (c *Comm) Adopt(id uint64, name string, members []int) *Comm {
	e := c.engine
	return locked(c, func() *Comm { return e.open(c.run, e.comms.Adopt(id, name, e.place.World.Sub(members)), nil) })
}

// CallID identifies the latest collective on c among all that are under way.
func (c *Comm) CallID() uint64 {
	return locked(c, func() uint64 { return wire.Mix(c.state.ID(), uint64(c.state.Calls())) })
}

// Epoch is active.Scheduler.Epoch.
func (c *Comm) Epoch(ctx context.Context, local bool, f func(context.Context) error) error {
	if c == nil {
		return NilComm("Epoch")
	}
	return c.run.scheduler.Epoch(ctx, c.channel, local, f)
}

// Until runs handlers until done returns true.
func (c *Comm) Until(ctx context.Context, done func() bool) error {
	if c == nil {
		return NilComm("Until")
	}
	return c.run.scheduler.Until(ctx, c.state, done)
}

// Poll is active.Scheduler.Poll.
func (c *Comm) Poll(ctx context.Context) (handled int, err error) {
	if c == nil {
		return 0, NilComm("Poll")
	}
	return c.run.scheduler.Poll(ctx, c.state)
}

// Titles is active.Scheduler.Titles, for the communicator's rank 0 to collect.
func (c *Comm) Titles() map[uint64]string { return c.run.scheduler.Titles(c.Team().Members()[0]) }

// Alias is active.Scheduler.Alias.
func (c *Comm) Alias(title string) uint64 { return c.run.scheduler.Alias(title) }

// NewObject is active.Scheduler.NewObject.
func (c *Comm) NewObject(ctx context.Context, g active.Group) error {
	if c == nil {
		return NilComm(cmp.Or(g.Call, "objgroup.New"))
	}
	defer c.Whole(cmp.Or(g.Call, "objgroup.New")).End()
	return c.run.scheduler.NewObject(ctx, c.channel, g)
}

// OnStream turns a function that makes blocking calls into the Offload of one of c's
// asynchronous reductions.
func (c *Comm) OnStream(f func(context.Context, *Comm) error) func(context.Context, *coll.Channel) error {
	return func(ctx context.Context, ch *coll.Channel) error {
		return f(ctx, &Comm{engine: c.engine, run: c.run, state: ch.Comm(), channel: ch})
	}
}

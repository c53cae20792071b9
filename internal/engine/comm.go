package engine

import (
	"context"
	"log/slog"
	"slices"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// team is an ordered set of ranks, common to a communicator and its copies.
type team struct {
	members   []int       // world ranks
	positions map[int]int // the inverse of members; nil if that is the identity
	rank      int
	hosts     []int // numbered in order of first appearance
	hostCount int
	programs  programCache
}

func (e *Engine) newTeam(members []int) *team {
	t := &team{members: members, hosts: make([]int, len(members))}
	if len(members) != len(e.Hosts) || !slices.IsSorted(members) {
		t.positions = make(map[int]int, len(members))
	}
	numbers := map[int]int{}
	for position, rank := range members {
		if t.positions != nil {
			t.positions[rank] = position
		}
		if _, ok := numbers[e.Hosts[rank]]; !ok {
			numbers[e.Hosts[rank]] = len(numbers)
		}
		t.hosts[position] = numbers[e.Hosts[rank]]
	}
	t.rank, _ = t.position(e.Rank)
	t.hostCount = len(numbers)
	return t
}

func (t *team) position(worldRank int) (int, bool) {
	if t.positions == nil {
		return worldRank, true
	}
	position, ok := t.positions[worldRank]
	return position, ok
}

func (t *team) has(worldRank int) bool {
	_, ok := t.position(worldRank)
	return ok
}

func (t *team) others() []int {
	return slices.Delete(slices.Clone(t.members), t.rank, t.rank+1)
}

// Comm is a stream of collectives and messages among a team. Frames may come
// for one that this rank has not opened yet: it then has no team.
type Comm struct {
	engine *Engine
	id     uint64
	name   string
	team   *team

	origin origin
	// background is the copy of the background function that made it, or itself.
	background *Comm
	closed     bool

	// calls counts the collectives begun, and history holds the latest.
	calls   uint32
	history history
	// inCall is set while a goroutine is in a collective, and active is the op
	// that consumes the communicator's frames.
	inCall  bool
	active  *op
	own     op
	last    *program
	flatRun *flatRun
	// repeatable holds the latest programs that Repeat may run.
	repeatable [4]*program

	// early holds frames that came before their step, by world rank.
	early      map[int]*queue[transport.Frame]
	earlyCount int

	health
	mailbox

	children, copiesMade, epochsBegun uint64
	epochsOpen                        int

	// A stream carries asynchronous reductions, one after another. It may be
	// dropped between them, so its calls are not numbered.
	stream     bool
	reductions queue[*reduction]
	method     *Method
	// refused counts the starts that had a bad argument since the last good one.
	refused int
	refusal *fault.Error
}

// comm returns the communicator with an identifier, opened or not.
func (e *Engine) comm(id uint64) *Comm {
	c := e.comms[id]
	if c == nil {
		c = &Comm{engine: e, id: id}
		e.comms[id] = c
	}
	return c
}

func (e *Engine) open(id uint64, name string, t *team) *Comm {
	c := e.comm(id)
	c.name, c.team = name, t
	return c
}

// derive opens a communicator that inherits c's role.
func (c *Comm) derive(id uint64, from origin, name string, t *team) *Comm {
	const longestName = 200
	if len(name) > longestName {
		name = "..." + name[len(name)-longestName:]
	}
	d := c.engine.open(id, name, t)
	d.origin, d.background = from, c.background
	return d
}

// origin says which of a parent's copies, or which of its children, a
// communicator is.
type origin struct {
	Parent      uint64
	Copy, Child uint64 `json:",omitempty"`
}

// outlived reports whether this rank has had a communicator that it no longer knows.
func (e *Engine) outlived(id uint64, o origin) bool {
	if c := e.comms[id]; c != nil && c.team != nil {
		return false
	}
	parent := e.comms[o.Parent]
	return parent != nil && parent.team != nil && parent.copiesMade >= o.Copy && parent.children >= o.Child
}

// inBackground reports whether c belongs to a background function that is running.
func (c *Comm) inBackground() bool { return c.background != nil && !c.background.closed }

// Rank returns the caller's position in c.
func (c *Comm) Rank() int { return c.team.rank }

// Size returns the number of ranks in c.
func (c *Comm) Size() int { return len(c.team.members) }

// Hosts returns the host of each rank in c.
func (c *Comm) Hosts() []int { return slices.Clone(c.team.hosts) }

// WorldRanks returns the world rank of each rank in c.
func (c *Comm) WorldRanks() []int { return slices.Clone(c.team.members) }

// Traffic returns what this rank has sent, on all communicators.
func (c *Comm) Traffic() Traffic {
	c.engine.lock()
	defer c.engine.unlock()
	return c.engine.traffic
}

// Close ends this rank's use of c. Calls in progress on it fail.
func (c *Comm) Close() {
	c.engine.lock()
	defer c.engine.unlock()
	c.close()
}

func (c *Comm) close() {
	if c.closed {
		return
	}
	e := c.engine
	c.closed = true
	var closed *fault.Error
	if c.active != nil || c.posted.oldest() != nil {
		closed = fault.New(fault.ErrClosed, "Close", e.self(), "rank %d closed communicator %s", e.Rank, c.name)
	}
	if c.active != nil {
		c.fail(closed, c.calls)
	}
	c.rejectEarly()
	if l := c.unmatched.oldest(); l != nil && e.fatal.Load() == nil {
		e.Log.Warn("a message was never received", slog.String("comm", c.name),
			slog.Int("from", l.address().rank), slog.Int("tag", l.address().tag))
	}
	c.clearMailbox(closed)
	if c.team.programs.owner == c {
		c.team.programs = programCache{}
	}
	c.last, c.repeatable = nil, [len(c.repeatable)]*program{}
	if old, ok := e.retired.add(c); ok && e.comms[old.id] == old {
		delete(e.comms, old.id)
	}
}

// unusable returns why no call can work on this rank, if so.
func (e *Engine) unusable(call string) *fault.Error {
	if err := e.fatal.Load(); err != nil {
		return err.In(call).Also(context.Canceled) // as the job's failure does to contexts
	}
	if !e.live {
		return fault.New(fault.ErrClosed, call, e.self(), "Run has returned on rank %d", e.Rank)
	}
	return nil
}

// usable is the quick form of unusable.
func (c *Comm) usable() bool {
	return !c.closed && c.failure == nil && c.engine.fatal.Load() == nil
}

// unusable returns why no call can work on c, if so.
func (c *Comm) unusable(call string) *fault.Error {
	if c.usable() {
		return nil
	}
	e := c.engine
	if err := e.unusable(call); err != nil {
		return err
	}
	if c.failure != nil {
		return c.report(call)
	}
	return fault.New(fault.ErrClosed, call, e.self(), "communicator %s is closed on rank %d", c.name, e.Rank)
}

// mayWait refuses, in a handler, a call that needs other ranks to call too:
// they may be waiting for this rank's next handler.
func (c *Comm) mayWait(ctx context.Context, call string) *fault.Error {
	e := c.engine
	if e.handling && e.scopeOf(ctx).role != inBackground && belowHandler() {
		return e.badArgument(call, "a handler may not make a call that waits for other ranks")
	}
	return nil
}

func (e *Engine) badArgument(call, format string, args ...any) *fault.Error {
	return fault.New(fault.ErrArgument, call, e.self(), "rank %d: "+format, append([]any{e.Rank}, args...)...)
}

// BadArgument returns the error of a local call that was refused for cause.
func (c *Comm) BadArgument(call string, cause error) error {
	return c.engine.refusal(call, cause)
}

func (e *Engine) refusal(call string, cause error) *fault.Error {
	return fault.New(fault.ErrArgument, call, e.self(), "bad argument on rank %d", e.Rank).Because(cause)
}

// asError keeps a nil pointer from becoming a non-nil error.
func asError(err *fault.Error) error {
	if err == nil {
		return nil
	}
	return err
}

// Package comm is what all kinds of traffic on a communicator have in common: who its
// ranks are, how it came to be, and whether it is closed or has failed. Methods expect the
// rank's lock to be held, but for those that return what never changes.
package comm

import (
	"strconv"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/health"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Part is what one of the engine's packages keeps for a communicator.
type Part interface {
	// Failed and Closed are each called at most once.
	Failed(*fault.Error)
	Closed()
}

// Slot says whose a Part is.
type Slot int

// The slots, in the order in which their parts hear of things.
const (
	Collectives Slot = iota
	Messages
	Reductions
	Groups
	slots
)

// Comm is a stream of collectives and messages among a team. Frames may come
// for one that this rank has not opened yet: it then has no team.
type Comm struct {
	table    *Table
	loop     *progress.Loop
	id       uint64
	name     string
	team     *team.Team
	position int

	closed bool
	// stream says that it carries asynchronous reductions, one after another. It may be
	// dropped between them, so its calls are not numbered.
	stream bool
	// failure is set once a failed call has been reached here. Every call then fails.
	failure *fault.Error
	health  health.Record
	parts   [slots]Part

	lineage      wire.Lineage
	introduction wire.Text // made on first use
	// background is the copy of the background function that made it, or itself.
	background               *Comm
	children, copies, epochs uint64
	depth                    int // of its open epochs
}

// These keep the identifiers that one parent derives apart.
const (
	childrenOf = iota + 1
	copiesOf
	epochsOf
	closingOf
	adoptedOf
)

// ID is the same on all members.
func (c *Comm) ID() uint64 { return c.id }

// Name is for errors and logs.
func (c *Comm) Name() string { return c.name }

// Team returns the members, or nil if the communicator is not Opened.
func (c *Comm) Team() *team.Team { return c.team }

// Rank returns this rank's position in the team.
func (c *Comm) Rank() int { return c.position }

// Others returns the other members' world ranks.
func (c *Comm) Others() []int { return c.team.Without(c.position) }

// Opened reports whether this rank has made the communicator.
func (c *Comm) Opened() bool { return c.team != nil }

// Closed reports whether this rank has closed it.
func (c *Comm) Closed() bool { return c.closed }

// Stream reports whether it carries asynchronous reductions.
func (c *Comm) Stream() bool { return c.stream }

// Part returns what is attached in a slot, or nil.
func (c *Comm) Part(s Slot) Part { return c.parts[s] }

// Attach fills a slot.
func (c *Comm) Attach(s Slot, p Part) { c.parts[s] = p }

// Describe identifies c in a wait.
func (c *Comm) Describe() diagnose.Comm {
	return diagnose.Comm{ID: c.id, Name: c.name, Lineage: c.lineage, Members: c.team.Members(), Stream: c.stream}
}

// InBackground reports whether c belongs to a background function that is running.
func (c *Comm) InBackground() bool { return c.background != nil && !c.background.closed }

// IsWorld reports whether c is the first of its Run.
func (c *Comm) IsWorld() bool { return c.lineage == nil }

// IsCopy reports whether c was made for a background function.
func (c *Comm) IsCopy() bool { return c.background == c }

// Copy opens the communicator of the next background function.
func (c *Comm) Copy() *Comm {
	c.copies++
	d := c.derive(wire.Mix(wire.Mix(c.id, copiesOf), c.copies), wire.Origin{Parent: c.id, Copy: c.copies},
		c.name+".Go#"+strconv.FormatUint(c.copies, 10), c.team)
	d.background = d
	return d
}

// NextChild returns a fresh identifier for what a collective call has just made.
func (c *Comm) NextChild() uint64 {
	c.children++
	return wire.Mix(wire.Mix(c.id, childrenOf), c.children)
}

// Child opens a communicator under an identifier that follows from the latest NextChild.
// Its name is c's with a suffix.
func (c *Comm) Child(id uint64, suffix string, t *team.Team) *Comm {
	return c.derive(id, wire.Origin{Parent: c.id, Child: c.children}, c.name+suffix, t)
}

func (c *Comm) derive(id uint64, from wire.Origin, name string, t *team.Team) *Comm {
	const longestName = 200
	if len(name) > longestName {
		name = "..." + name[len(name)-longestName:]
	}
	d := c.table.open(id, name, t)
	d.lineage, d.background = c.lineage.Extend(from), c.background
	return d
}

// NextEpoch returns the identifier of the next epoch of all members.
func (c *Comm) NextEpoch() uint64 {
	c.epochs++
	return wire.Mix(wire.Mix(c.id, epochsOf), c.epochs)
}

// Nest adds to the number of epochs that are open on c, and returns the sum.
func (c *Comm) Nest(epochs int) int {
	c.depth += epochs
	return c.depth
}

// Introduction lets a rank that has long closed a communicator tell it from one that it
// has yet to open.
type Introduction struct {
	Name    string
	Lineage wire.Lineage
}

// Introduce sees to it that p has c's Introduction, under c's identifier.
func (c *Comm) Introduce(p *link.Peer) {
	if c.introduction.JSON == nil {
		c.introduction = wire.Text{Hash: c.id, JSON: wire.Encode(Introduction{c.name, c.lineage})}
	}
	p.Introduce(c.introduction)
}

// Close ends this rank's use of c. Calls in progress on it fail.
func (c *Comm) Close() {
	if c.closed {
		return
	}
	c.closed = true
	for _, part := range c.parts {
		if part != nil {
			part.Closed()
		}
	}
	c.table.retire(c)
}

// ClosedDuring returns the error of a call that Close cuts short.
func (c *Comm) ClosedDuring() *fault.Error {
	rank := c.loop.Rank()
	return fault.New(fault.ErrClosed, "Close", []int{rank}, "rank %d closed communicator %s", rank, c.name)
}

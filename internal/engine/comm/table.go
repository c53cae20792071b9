package comm

import (
	"iter"
	"maps"

	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// Table holds a rank's communicators. It outlasts a Run, since peers may send the next
// one's first frames early.
type Table struct {
	loop    *progress.Loop
	network *link.Network

	byID map[uint64]*Comm
	// closed holds the latest that were, for the sake of what still comes for them.
	closed fifo.Recent[*Comm]
	// unreported have a disagreement that no call has returned.
	unreported map[*Comm]struct{}
	runs       uint64
}

// NewTable returns an empty table.
func NewTable(loop *progress.Loop, network *link.Network) *Table {
	return &Table{loop: loop, network: network, byID: map[uint64]*Comm{}, unreported: map[*Comm]struct{}{}}
}

func closingID(run uint64) uint64 { return wire.Mix(wire.Mix(0, run), closingOf) }

// Begin opens a Run's world, and a communicator of the same ranks for the Run's own calls.
func (t *Table) Begin(everyone *team.Team) (world, closing *Comm) {
	t.runs++
	clear(t.unreported)
	return t.open(wire.Mix(0, t.runs), "world", everyone), t.open(closingID(t.runs), "world", everyone)
}

// Run counts the Runs from 1.
func (t *Table) Run() uint64 { return t.runs }

// End closes and forgets all communicators, once the loop has ended.
func (t *Table) End() {
	for id, c := range t.byID {
		if id != closingID(t.runs+1) {
			c.health.Note(t.loop.Unusable("Run"), c.health.Calls())
			c.Close()
			delete(t.byID, id)
		}
	}
	t.closed = fifo.Recent[*Comm]{}
}

// Len returns how many communicators the rank knows of.
func (t *Table) Len() int { return len(t.byID) }

// All yields them.
func (t *Table) All() iter.Seq[*Comm] { return maps.Values(t.byID) }

// Find returns the communicator with an identifier, or nil.
func (t *Table) Find(id uint64) *Comm { return t.byID[id] }

// Get returns the communicator with an identifier, opened or not.
func (t *Table) Get(id uint64) *Comm {
	c := t.byID[id]
	if c == nil {
		c = &Comm{table: t, loop: t.loop, id: id}
		t.byID[id] = c
	}
	return c
}

func (t *Table) open(id uint64, name string, members *team.Team) *Comm {
	c := t.Get(id)
	c.name, c.team = name, members
	c.position, _ = members.Position(t.loop.Rank())
	return c
}

// Adopt opens a communicator that was made elsewhere, and so has no lineage.
func (t *Table) Adopt(id uint64, name string, members *team.Team) *Comm {
	return t.open(wire.Mix(wire.Mix(t.runs, adoptedOf), id), name, members)
}

// OpenStream opens a stream of reductions.
func (t *Table) OpenStream(id uint64, name string, members *team.Team) *Comm {
	c := t.open(id, name, members)
	c.stream = true
	return c
}

// Drop forgets a stream that is idle.
func (t *Table) Drop(c *Comm) { delete(t.byID, c.id) }

func (t *Table) retire(c *Comm) {
	if old, ok := t.closed.Add(c); ok && t.byID[old.id] == old {
		delete(t.byID, old.id)
	}
}

// Outlived reports whether this rank has had a communicator that it no longer knows, or
// an ancestor of it: the nearest ancestor that it does know has made the next in line.
func (t *Table) Outlived(id uint64, lineage wire.Lineage) bool {
	if c := t.byID[id]; c != nil && c.Opened() {
		return false
	}
	for _, o := range lineage {
		if parent := t.byID[o.Parent]; parent != nil && parent.Opened() {
			return parent.copies >= o.Copy && parent.children >= o.Child
		}
	}
	return false
}

// Unreported returns a disagreement that no call has returned, if any.
func (t *Table) Unreported() *fault.Error {
	for c := range t.unreported {
		err, _ := c.health.Pending()
		return err
	}
	return nil
}

// Hear takes a peer's notice that a call has failed, or that it has refused one.
func (t *Table) Hear(h transport.Header, n wire.Notice) {
	if t.Outlived(h.Stream, n.Lineage) {
		return
	}
	c, err := t.Get(h.Stream), t.network.Errors().Import(n.Failure)
	if h.Kind == wire.CommFailed {
		c.Note(err, h.Call)
		if n.Shared {
			c.Reported()
		}
	} else if c.health.HearRefusal(err, h.Call) {
		c.Fail(err, h.Call)
	}
}

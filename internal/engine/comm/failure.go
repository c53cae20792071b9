package comm

import (
	"cmp"
	"context"
	"errors"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Calls returns the number of the latest collective.
func (c *Comm) Calls() uint32 { return c.health.Calls() }

// Begun reports whether this rank has begun a collective.
func (c *Comm) Begun(call uint32) bool { return c.health.Begun(call) }

// Past reports whether this rank has sent all that it will for a collective.
func (c *Comm) Past(call uint32) bool { return c.health.Past(call) }

// SetOpen says whether this rank has more to send for its latest collective.
func (c *Comm) SetOpen(open bool) { c.health.SetOpen(open) }

// Recall returns this rank's signature for a collective that it has begun.
func (c *Comm) Recall(call uint32) wire.Signature { return c.health.Recall(call) }

// Failure returns what c has failed with, or nil.
func (c *Comm) Failure() *fault.Error { return c.failure }

// Doomed reports whether a call, perhaps one that this rank has yet to make, has failed.
func (c *Comm) Doomed() *fault.Error {
	err, _ := c.health.Pending()
	return err
}

// Usable is the quick form of Unusable.
func (c *Comm) Usable() bool { return !c.closed && c.failure == nil && c.loop.Failure() == nil }

// Clear reports that c is Usable, and that no failure or refusal lies ahead.
func (c *Comm) Clear() bool { return !c.closed && c.health.Clear() && c.loop.Failure() == nil }

// Unusable returns why no call can work on c, if so.
func (c *Comm) Unusable(call string) *fault.Error {
	if c.Usable() {
		return nil
	}
	if err := c.loop.Unusable(call); err != nil {
		return err
	}
	if c.failure != nil {
		c.Reported()
		return c.failure.In(call)
	}
	rank := c.loop.Rank()
	return fault.New(fault.ErrClosed, call, []int{rank}, "communicator %s is closed on rank %d", c.name, rank)
}

// Reported records that the program has been told of c's failure.
func (c *Comm) Reported() { delete(c.table.unreported, c) }

// Count gives a collective the next number. Its signature may be unknown.
func (c *Comm) Count(s wire.Signature) {
	if c.stream {
		c.health.Replace(s)
	} else {
		c.health.Count(s)
	}
}

// CountAgain is Count for a call like the latest, on a communicator that is no stream.
func (c *Comm) CountAgain() { c.health.CountAgain() }

// Number is Count for a call that is about to begin. It returns why that is bound to fail.
func (c *Comm) Number(ctx context.Context, s wire.Signature) *fault.Error {
	name := s.Shape.Call
	if !c.Usable() {
		return c.Unusable(name)
	}
	c.Count(s)
	if !c.health.Clear() {
		if err := c.health.TakeRefusal(); err != nil {
			c.Fail(err, c.Calls())
		} else if _, reached := c.health.Pending(); reached {
			c.failHere()
		}
		if c.failure != nil {
			return c.Unusable(name)
		}
	}
	if cause := ctx.Err(); cause != nil {
		if err := c.loop.Unusable(name); err != nil {
			return err
		}
		return c.CutShort(fault.GaveUp(name, c.loop.Rank(), c.Others(), cause))
	}
	return nil
}

// Fail breaks c on all its ranks, from the given call on, and here at once.
func (c *Comm) Fail(err *fault.Error, call uint32) {
	if c.failure == nil && c.Opened() {
		c.tell(wire.CommFailed, err, call)
	}
	c.Note(err, call)
	c.failHere()
}

func (c *Comm) tell(kind uint8, err *fault.Error, call uint32) {
	network := c.table.network
	network.Tell(c.Others(), transport.Header{Kind: kind, Stream: c.id, Call: call},
		wire.Notice{Failure: network.Errors().Export(err), Shared: c.stream, Lineage: c.lineage})
}

// Note records that a call has failed on some rank. c fails once this rank reaches that.
func (c *Comm) Note(err *fault.Error, call uint32) {
	if c.failure != nil {
		return
	}
	c.health.Note(err, call)
	told := c.Begun(call) && c.health.Refusal(call) != nil // as that call's error
	if !c.stream && !told && (errors.Is(err.Kind, fault.ErrMismatch) || errors.Is(err.Kind, fault.ErrArgument)) {
		c.table.unreported[c] = struct{}{}
	}
	if _, reached := c.health.Pending(); reached {
		c.failHere()
	}
}

// FailIfNextHas fails c now if the call after the current one has failed elsewhere.
func (c *Comm) FailIfNextHas() {
	if c.health.FailsNext() {
		c.failHere()
	}
}

func (c *Comm) failHere() {
	if c.failure != nil {
		return
	}
	c.failure = c.Doomed()
	for _, part := range c.parts {
		if part != nil {
			part.Failed(c.failure)
		}
	}
}

// CutShort fails c with the error that ends its current call, and returns that.
func (c *Comm) CutShort(err *fault.Error) *fault.Error {
	if c.loop.Failure() != nil {
		c.Note(err, c.Calls()) // the others learn of that anyway
	} else {
		c.Fail(err, c.Calls())
	}
	c.Reported()
	return err
}

// Refuse numbers a call that cannot begin, spares the others the wait for it, and returns
// its error.
func (c *Comm) Refuse(err *fault.Error) *fault.Error {
	c.Count(wire.Signature{})
	if c.stream {
		return c.CutShort(err)
	}
	c.health.Refuse(err)
	c.tell(wire.Refused, err, c.Calls())
	c.table.network.CatchUp(progress.Unattended) // a program whose calls all fail never waits
	return err
}

// Disagree fails c because of what a rank did as one of its calls.
func (c *Comm) Disagree(rank int, call uint32, theirs wire.Signature) {
	err := c.health.Refusal(call)
	if err == nil {
		err = c.mismatch(rank, call, theirs)
	}
	c.Fail(err, call)
}

func (c *Comm) mismatch(rank int, call uint32, theirs wire.Signature) *fault.Error {
	self := c.loop.Rank()
	ranks, where := []int{self, rank}, "communicator "+c.name
	if c.stream {
		where = c.name
	} else if !c.Opened() {
		where = "a communicator"
	}
	if !c.Opened() || !c.Begun(call) {
		return fault.New(fault.ErrMismatch, "Run", ranks, "%s disagree on %s: rank %d called %v, which rank %d never did",
			fault.Ranks(ranks), where, rank, theirs, self)
	}
	own, name := c.Recall(call), "Run"
	if known := cmp.Or(own.Shape, theirs.Shape); known != nil {
		name = known.Call
	}
	difference, _ := own.Difference(theirs)
	return fault.New(fault.ErrMismatch, name, ranks, "%s disagree on the %s, on %s: rank %d called %s, rank %d called %s",
		fault.Ranks(ranks), difference, where, self, own.Against(theirs), rank, theirs.Against(own))
}

package runtime

import (
	"context"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/active"
)

// Comm is a communicator: one rank's view of an ordered set of ranks. Ranks in
// arguments count within it; ranks in errors count within the world.
//
// Point-to-point calls are safe from several goroutines. Collective calls are
// made by one goroutine at a time, in the same order on all ranks.
type Comm engine.Comm

func (c *Comm) core() *engine.Comm { return (*engine.Comm)(c) }

// Rank returns the caller's rank, from 0 to Size()-1. That of nil is -1.
func (c *Comm) Rank() int { return c.core().Rank() }

// Size returns the number of ranks. That of nil is 0.
func (c *Comm) Size() int { return c.core().Size() }

// Hosts returns each rank's host, numbered from 0 in order of first appearance.
// The ranks of one host share memory.
func (c *Comm) Hosts() []int { return c.core().Hosts() }

// Split returns the communicator of the ranks that give the same color, ordered
// by key and then by their rank in c. A negative color yields nil. It is collective.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	sub, err := c.core().Split(ctx, color, key)
	return (*Comm)(sub), err
}

// SplitByHost returns the communicator of the ranks on the caller's host. It is
// collective.
func (c *Comm) SplitByHost(ctx context.Context) (*Comm, error) {
	if c == nil {
		return nil, engine.NilComm("Split")
	}
	return c.Split(ctx, c.core().Team().Hosts()[c.Rank()], 0)
}

// Dup returns a communicator of the same ranks whose messages and collectives never meet
// those of c, as a library needs. It is collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	dup, err := c.core().Dup(ctx)
	return (*Comm)(dup), err
}

// Close ends this rank's use of c, and never waits. It frees the object groups that were
// made on c, unless that is the world; communicators made from c go on. Closing nil, or
// closing twice, does nothing.
func (c *Comm) Close() error {
	if c != nil {
		c.core().Close()
	}
	return nil
}

// Go runs f in the background with its own copy of c, and so is the non-blocking
// form of every collective. All ranks call it in the same order, by which their
// copies match; it starts without communicating. f may not use object groups.
func (c *Comm) Go(ctx context.Context, f func(ctx context.Context, c *Comm) error) *Request {
	return (*Request)(c.core().Go(ctx, func(ctx context.Context, own *engine.Comm) error { return f(ctx, (*Comm)(own)) }))
}

// Epoch calls f, and then runs handlers until every message and reduction that
// was started with f's context, and all that those caused in turn, has been
// handled on all ranks. It is collective, and epochs nest.
//
// If f or a handler fails on one rank, the epoch's remaining messages are dropped
// and it fails on all ranks.
func (c *Comm) Epoch(ctx context.Context, f func(ctx context.Context) error) error {
	return c.core().Epoch(ctx, false, f)
}

// LocalEpoch is an [Comm.Epoch] that one rank starts and waits for alone. The
// other ranks handle its messages wherever they next run handlers.
func (c *Comm) LocalEpoch(ctx context.Context, f func(ctx context.Context) error) error {
	return c.core().Epoch(ctx, true, f)
}

// Until runs handlers until done returns true, or the epoch of ctx fails. It
// calls done first, after each handler, and now and then while it waits.
func (c *Comm) Until(ctx context.Context, done func() bool) error {
	return c.core().Until(ctx, done)
}

// Poll makes progress, runs the handlers of what has arrived, and sends what streams have
// left. It never waits, and returns how many messages and results were handled: none, if
// another goroutine or a call further out is running handlers.
func (c *Comm) Poll(ctx context.Context) (handled int, err error) { return c.core().Poll(ctx) }

// Hold keeps the epoch of ctx open until release is called, so that a goroutine can work
// and send under it. An error given to release fails the epoch; later calls do nothing.
//
// Call Hold before the epoch could end: in its function, in a handler, or under another
// hold. It panics if ctx does not derive from a rank's.
func Hold(ctx context.Context) (release func(error)) {
	if release = active.Hold(ctx); release == nil {
		panic("tutti: Hold: the context does not derive from one that Run, an epoch or a handler was given")
	}
	return release
}

// Traffic is a count of messages and of their payload bytes.
type Traffic struct{ Messages, Bytes int64 }

// Traffic returns what this rank has sent so far, on all its communicators.
func (c *Comm) Traffic() Traffic { return Traffic(c.core().Traffic()) }

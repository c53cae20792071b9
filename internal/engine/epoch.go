package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/termination"
	"github.com/tutti/tutti/internal/transport"
)

// Epoch is a rank's part in an epoch. Messages may come for one that the rank
// has not entered, or never will: it then has no communicator.
type Epoch struct {
	engine *Engine
	id     uint64
	comm   *Comm
	call   string // that entered it
	// label is the call in the waves' signature. It gives the depth of nesting, so
	// that the waves of different epochs cannot pass for each other.
	label string
	// local says that this rank is the only member.
	local bool
	node  termination.Node
	// unacknowledged counts the messages to each world rank that await their ack.
	unacknowledged map[int]int
	// offloaded counts the goroutines of its reductions.
	offloaded int

	main, handlers scope
	outside        *scope // the handlers' context until the rank enters
	// visited says that such a handler is running, and so needs the record even
	// if all that the rank sent before is acknowledged meanwhile.
	visited bool

	ended    bool
	warned   bool
	patience time.Duration // how long open work may delay the next wave

	failure *fault.Error
	shared  bool         // the members have been told of it
	told    map[int]bool // the ranks that this one has told singly
	giveUp  time.Duration
}

func (e *Engine) epoch(id uint64) *Epoch {
	if e.lastEpoch == nil || e.lastEpoch.id != id {
		if e.lastEpoch = e.epochs[id]; e.lastEpoch == nil {
			e.lastEpoch = &Epoch{engine: e, id: id}
			e.epochs[id] = e.lastEpoch
		}
	}
	return e.lastEpoch
}

func (ep *Epoch) forget() {
	ep.ended, ep.engine.lastEpoch = true, nil
	delete(ep.engine.epochs, ep.id)
}

func (ep *Epoch) enter(ctx context.Context, c *Comm, call string) {
	ep.comm, ep.call, ep.label = c, call, call
	ep.main = scope{Context: ctx, engine: ep.engine, epoch: ep, role: inMain}
	ep.handlers = scope{Context: ctx, engine: ep.engine, epoch: ep, role: inHandler}
	ep.node.Join()
	if ep.failure != nil {
		ep.giveUp = now() + failureGrace
		ep.share()
	}
}

// handlerScope returns the context of a handler that is about to run.
func (ep *Epoch) handlerScope() *scope {
	if ep.comm != nil {
		return &ep.handlers
	}
	if ep.visited = true; ep.outside == nil {
		ep.outside = &scope{Context: ep.engine.ctx, engine: ep.engine, epoch: ep, role: inHandler}
	}
	return ep.outside
}

// has reports whether a rank is known to be a member.
func (ep *Epoch) has(rank int) bool {
	if ep.local {
		return rank == ep.engine.Rank
	}
	return ep.comm != nil && ep.comm.team.has(rank)
}

// account records a message to p, and returns the kind of its frame.
func (ep *Epoch) account(p *peer) uint8 {
	if ep.has(p.rank) {
		ep.node.SendCounted()
		return kindCounted
	}
	if ep.unacknowledged == nil {
		ep.unacknowledged = map[int]int{}
	}
	ep.unacknowledged[p.rank]++
	ep.node.Begin()
	return kindAcknowledged
}

// handled records that a message's handler has returned.
func (ep *Epoch) handled(from *peer, counted bool) {
	if ep.failure != nil {
		ep.inform(from.rank) // before the acknowledgement, which may end the epoch there
	}
	if ep.visited = false; counted {
		ep.node.HandledCounted()
	} else if ep.node.Handled(from.rank) {
		ep.acknowledge(from.rank)
	}
}

// end records the end of a reduction or an acknowledged message.
func (ep *Epoch) end() {
	ep.engine.ended++
	if parent, ok := ep.node.End(); ok {
		ep.acknowledge(parent)
	}
}

func (ep *Epoch) acknowledge(rank int) {
	e := ep.engine
	if ep.node.Disposable() && !ep.visited && ep.failure == nil {
		ep.forget()
	}
	e.notify(e.peer(rank), transport.Header{Kind: kindAck, Shape: ep.id}, nil)
}

func (e *Engine) onAck(p *peer, id uint64) {
	if ep := e.epochs[id]; ep != nil && ep.unacknowledged[p.rank] > 0 {
		ep.unacknowledged[p.rank]--
		ep.end()
	} else {
		e.malformed(p, "an acknowledgement of nothing")
	}
}

// Epoch calls f and then runs handlers until all that f started has been
// handled. All ranks of c call it, unless local is set.
func (c *Comm) Epoch(ctx context.Context, local bool, f func(context.Context) error) error {
	e, call := c.engine, "Epoch"
	e.lock()
	defer e.unlock()
	if local {
		call = "LocalEpoch"
	}
	if e.Trace != nil {
		defer c.traceCall(call, time.Now())
	}
	if err := c.mayServe(ctx, call); err != nil {
		return err
	}
	var ep *Epoch
	if local {
		e.localEpochs++
		ep = e.epoch(mix(mix(localEpochsOf, uint64(e.Rank)), e.localEpochs))
	} else {
		c.epochsBegun++
		ep = e.epoch(mix(mix(c.id, epochsOf), c.epochsBegun))
	}
	ep.local = local
	if ep.enter(ctx, c, call); !local {
		if c.epochsOpen++; c.epochsOpen > 1 {
			ep.label = fmt.Sprintf("Epoch(at depth %d)", c.epochsOpen)
		}
	}
	defer ep.leave(call)

	var own error
	e.unlocked(func() { own = f(&ep.main) })
	if own != nil && ep.explains(own) {
		own = nil
	} else if own != nil {
		ep.fail(fault.New(fault.ErrPeerFailed, call, e.self(), "the epoch's function failed on rank %d", e.Rank).Because(own), false)
	}
	err := ep.finish(ctx, call)
	if own != nil {
		return own
	}
	return asError(err)
}

// leave also ends an epoch that was cut short, by an error or a panic.
func (ep *Epoch) leave(call string) {
	e := ep.engine
	if !ep.local {
		ep.comm.epochsOpen--
	}
	if !ep.ended {
		ep.fail(fault.New(fault.ErrPeerFailed, call, e.self(), "rank %d left the epoch before its end", e.Rank), false)
		if ep.ended = true; !ep.local {
			ep.comm.fail(ep.failure, ep.comm.calls+1)
			delete(e.untold, ep.comm)
		}
	}
	if ep.awaitOffloaded(); ep.failure != nil {
		ep.retire()
	}
}

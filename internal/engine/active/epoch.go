package active

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/held"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/termination"
	"github.com/tutti/tutti/internal/transport"
)

// Epoch is a rank's part in an epoch. Messages may come for one that the rank
// has not entered, or never will: it then has no channel.
type Epoch struct {
	scheduler *Scheduler
	id        uint64
	channel   *coll.Channel
	// label is the call that entered it. It gives the depth of nesting, so that the waves of
	// different epochs cannot pass for each other.
	label *plan.Label
	// local says that this rank is the only member.
	local bool
	node  termination.Node
	// unacknowledged counts the messages to each world rank that await their ack.
	unacknowledged map[int]int
	// kept counts the work that only a message can set going.
	kept int
	// offloaded counts the goroutines of its reductions.
	offloaded int
	held      held.Set

	// main is the context of its function and handlers. Until the rank enters, it follows the Run's.
	main    progress.Scope
	outside *progress.Scope
	// visited says that a handler is running outside, and so needs the record even
	// if all that the rank sent before is acknowledged meanwhile.
	visited bool

	ended       bool
	patience    time.Duration // how long open work may delay the next wave
	outstanding uint64        // on all members, at the latest wave

	// failure is news with the call that entered the epoch, if that names none.
	failure, news *fault.Error
	failed        atomic.Bool
	shared        bool         // the members have been told of it
	told          map[int]bool // the ranks that this one has told singly
}

var (
	epochLabel      = &plan.Label{Call: "Epoch"}
	localEpochLabel = &plan.Label{Call: "LocalEpoch"}
	nestedLabels    sync.Map // by depth
)

func labelAt(depth int) *plan.Label {
	if depth == 1 {
		return epochLabel
	}
	label, ok := nestedLabels.Load(depth)
	if !ok {
		label, _ = nestedLabels.LoadOrStore(depth, &plan.Label{Call: epochLabel.Call, Arguments: fmt.Sprintf("at depth %d", depth)})
	}
	return label.(*plan.Label)
}

// ID implements progress.Epoch.
func (ep *Epoch) ID() uint64 { return ep.id }

func (s *Scheduler) epoch(id uint64) *Epoch {
	if s.lastEpoch == nil || s.lastEpoch.id != id {
		s.lastEpoch = s.epochs[id]
		if s.lastEpoch == nil {
			s.lastEpoch = &Epoch{scheduler: s, id: id, label: epochLabel}
			s.epochs[id] = s.lastEpoch
		}
	}
	return s.lastEpoch
}

func (ep *Epoch) forget() {
	ep.ended, ep.scheduler.lastEpoch = true, nil
	delete(ep.scheduler.epochs, ep.id)
}

func (ep *Epoch) enter(ctx context.Context, ch *coll.Channel, label *plan.Label) {
	loop := ep.scheduler.loop
	ep.channel, ep.label, ep.main = ch, label, loop.Under(ctx, ep)
	ep.node.Join()
	if ep.failure != nil {
		ep.share()
	}
}

// handlerScope returns the context of a handler that is about to run.
func (ep *Epoch) handlerScope() context.Context {
	ep.visited = ep.channel == nil
	return ep.scope()
}

func (ep *Epoch) scope() context.Context {
	if ep.channel != nil {
		return &ep.main
	}
	if ep.outside == nil {
		loop := ep.scheduler.loop
		ep.outside = new(loop.Under(loop.Context(), ep))
	}
	return ep.outside
}

// has reports whether a rank is known to be a member.
func (ep *Epoch) has(rank int) bool {
	if ep.local {
		return rank == ep.scheduler.rank
	}
	return ep.channel != nil && ep.channel.Comm().Team().Has(rank)
}

// account records a message to p, and returns the kind of its frame.
func (ep *Epoch) account(p *link.Peer) uint8 {
	if ep.has(p.Rank()) {
		ep.node.SendCounted()
		return wire.Active
	}
	if ep.unacknowledged == nil {
		ep.unacknowledged = map[int]int{}
	}
	ep.unacknowledged[p.Rank()]++
	ep.node.Begin()
	return wire.Active | wire.Acknowledged
}

// handled records that a message's handler has returned.
func (ep *Epoch) handled(from int, counted bool) {
	if ep.failure != nil {
		ep.inform(from) // before the acknowledgement, which may end the epoch there
	}
	ep.visited = false
	if counted {
		ep.node.HandledCounted()
	} else if ep.node.Handled(from) {
		ep.acknowledge(from)
	}
}

// end records the end of a reduction, a relay or an acknowledged message.
func (ep *Epoch) end() {
	if parent, ok := ep.node.End(); ok {
		ep.acknowledge(parent)
	}
}

func (ep *Epoch) acknowledge(rank int) {
	if ep.node.Disposable() && !ep.visited && ep.failure == nil {
		ep.forget()
	}
	ep.scheduler.network.Peer(rank).Notify(transport.Header{Kind: wire.Ack, Shape: ep.id}, nil)
}

// OnAck takes a peer's acknowledgement. The lock is held.
func (s *Scheduler) OnAck(p *link.Peer, id uint64) {
	if ep := s.epochs[id]; ep != nil && ep.unacknowledged[p.Rank()] > 0 {
		ep.unacknowledged[p.Rank()]--
		ep.end()
	} else {
		p.Malformed("an acknowledgement of nothing")
	}
}

// Epoch calls f and then runs handlers until all that f started has been
// handled. All ranks of the channel call it, unless local is set.
func (s *Scheduler) Epoch(ctx context.Context, ch *coll.Channel, local bool, f func(context.Context) error) error {
	c, label := ch.Comm(), epochLabel
	s.loop.Lock()
	defer s.loop.Unlock()
	if local {
		label = localEpochLabel
	}
	if ob := s.loop.Observer(); ob != nil {
		defer ob.EndMeeting(ob.Begin(label.Call, c.Name(), observe.AlwaysTimed))
	}
	if err := s.mayServe(ctx, c, label.Call); err != nil {
		return err
	}
	var ep *Epoch
	if local {
		s.localEpochs++
		ep = s.epoch(wire.Mix(wire.Mix(s.root.id, uint64(s.rank)), s.localEpochs))
	} else {
		ep, label = s.epoch(c.NextEpoch()), labelAt(c.Nest(1))
		defer c.Nest(-1)
	}
	ep.local = local
	ep.enter(ctx, ch, label)
	defer ep.leave()

	var own error
	s.loop.Unlocked(func() { own = f(&ep.main) })
	if own != nil && ep.explains(own) {
		own = nil
	} else if own != nil {
		ep.fail(fault.New(fault.ErrPeerFailed, label.Call, []int{s.rank}, "the epoch's function failed on rank %d", s.rank).Because(own), false)
	}
	err := ep.finish(ctx)
	if own != nil {
		return own
	}
	return fault.AsError(err)
}

// leave also ends an epoch that was cut short, by an error or a panic.
func (ep *Epoch) leave() {
	s := ep.scheduler
	if !ep.ended {
		ep.fail(fault.New(fault.ErrPeerFailed, ep.label.Call, []int{s.rank}, "rank %d left the epoch before its end", s.rank), false)
		ep.ended = true
		if c := ep.channel.Comm(); !ep.local {
			c.Fail(ep.failure, c.Calls()+1)
			c.Reported()
		}
	}
	s.network.Settle()    // for the reductions that have failed
	if ep.offloaded > 0 { // cancelled goroutines must let go of their buffers
		s.loop.Outlast(progress.Condition(func() bool { return ep.offloaded == 0 }))
	}
	ep.held.Wait()
	if ep.failure != nil {
		ep.retire()
	}
}

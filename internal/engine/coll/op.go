package coll

import (
	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Op is a call under way. One cursor runs over its sends and another over its other steps.
type Op struct {
	channel *Channel
	program *Program
	header  transport.Header // of its frames, without wire.Partial
	turn    uint64

	memory   [2]memory.Memory // Src and Dst
	work     []byte
	combiner Combiner
	// foreign says that the program's code runs, and may panic.
	foreign bool
	// streaming says that Dst is written past the caches.
	streaming bool

	segment *segment
	offset  int // where the segment begins in the vector, or in each block
	// The cursors: the index of the current step, and its elements that are done.
	send, sent int
	step, got  int
	// out and in carry the rest of the current send and receive, if that is announced.
	out      link.Outgoing
	in       *link.Incoming
	partial  bool // what in carries
	detached []*detached
	// steady says that its memory may be used in direct transfers.
	steady bool

	done     bool
	complete bool // done, and not by being abandoned
	queued   bool // in Executor.runnable
	// line, unless nil, is the peer in whose line it waits.
	line *link.Peer
	// abandoned is the error of an op that this rank gave up.
	abandoned *fault.Error

	loans
	owner Owner // nil for a blocking call
}

func (o *Op) start(ch *Channel, p *Program, call *Call) {
	x, h := ch.executor, &o.header
	x.turns++
	o.channel, o.program, o.turn = ch, p, x.turns
	h.Kind, h.Stream, h.Call, h.Shape, h.Count = p.kind, ch.comm.ID(), ch.comm.Calls(), p.Text.Hash, uint64(p.Signature.Count)
	o.memory[schedule.Src], o.memory[schedule.Dst], o.combiner = call.Src, call.Dst, call.Combiner
	o.foreign = call.Combiner != nil || call.Src.Scattered != nil || call.Dst.Scattered != nil
	o.streaming = p.streams(call.Dst.Base, call.Src.Base)
	if o.streaming {
		x.paths.Streamed++
	}
	if p.Work > 0 {
		o.work = x.network.Buffers().Get(p.Work)
	}
	o.segment, o.offset, o.send, o.sent, o.step, o.got = p.whole, 0, 0, 0, 0, 0
	o.done, o.complete, o.abandoned, o.steady = false, false, nil, x.network.Steady(o.owner == nil)
	if x.network.Heap().InUse() {
		o.findLendable()
	}
	ch.active = o
	ch.comm.SetOpen(true)
}

// finish lets go of the program's memory.
func (o *Op) finish() {
	ch := o.channel
	o.done, ch.active = true, nil
	ch.comm.SetOpen(false)
	if o.lending {
		o.recallLoans()
	}
	if o.out.Busy() {
		o.out.Withdraw()
	}
	if len(o.detached) > 0 {
		o.withdrawDetached()
	}
	if in := o.in; in != nil {
		o.in = nil
		in.Discard()
	}
	o.memory, o.combiner = [2]memory.Memory{}, nil
	if network := ch.executor.network; o.work != nil && network.Settled() { // or else it may still be in use
		network.Buffers().Put(o.work)
	}
	o.work = nil
}

// Ready implements progress.Task.
func (o *Op) Ready() bool { return o.done }

// Poll implements progress.Task.
func (o *Op) Poll() bool {
	network := o.channel.executor.network
	if o.out.Busy() {
		o.out.Poll()
	}
	if len(o.detached) > 0 && o.busyWithinHost() {
		network.Sweep(progress.Lazy)
	} else if len(o.detached) > 0 {
		o.detached[len(o.detached)-1].Poll()
	}
	if o.Advance(0) || !network.Flying() {
		return o.done
	}
	network.Advance(progress.Thorough) // after the grants that the op owes
	return o.Advance(0)
}

// Queued reports whether the executor still refers to the op.
func (o *Op) Queued() bool { return o.queued || o.line != nil }

// Err returns why an op that is Ready did not complete, if so.
func (o *Op) Err() *fault.Error {
	if o.complete || o.abandoned != nil {
		return o.abandoned
	}
	return o.channel.comm.Unusable(o.program.Signature.Shape.Call)
}

// Abandon implements progress.Subject.
func (o *Op) Abandon(err *fault.Error) {
	o.abandoned = err
	_ = o.channel.comm.CutShort(err)
}

// Advance is Poll, with leave to look for a frame that many more times.
func (o *Op) Advance(polls int) bool {
	if !o.done && (o.program.fast.steps == nil || o.foreign || o.lending || !o.advanceFast(polls)) {
		o.walk()
	}
	return o.done
}

// walk takes steps of any kind and size.
func (o *Op) walk() {
	x := o.channel.executor
	if o.foreign {
		defer x.loop.Contain()
	}
	for budget := burst; !o.done; budget-- {
		if budget == 0 {
			x.Requeue(o)
			break
		}
		seg, moved, blocked := o.segment, false, false
		if o.send < len(seg.sends) && seg.sends[o.send].After <= o.step && !o.out.Busy() {
			moved = o.sendFrame(&seg.sends[o.send])
			blocked = !moved && len(o.detached) < detachedLimit
		}
		if o.step < len(seg.steps) && seg.steps[o.step].After <= o.send && o.in == nil && !o.done && o.takeStep(&seg.steps[o.step]) {
			moved = true
		}
		if o.send == len(seg.sends) && o.step == len(seg.steps) && !o.done {
			moved = o.endSegment()
			blocked = !moved && len(o.detached) == 0
		}
		if !moved {
			if blocked && o.send < len(seg.sends) {
				x.awaitRoom(o, seg.sends[o.send].peer)
			} else if blocked {
				x.retry(o)
			}
			break
		}
	}
}

// endSegment goes on to the next segment or ends the op, unless peers are still
// reading its memory.
func (o *Op) endSegment() bool {
	left := o.program.Count - o.offset - o.segment.Count
	if len(o.detached) > 0 || left == 0 && o.lending && o.borrower() != nil {
		return false
	}
	o.channel.executor.network.Moved()
	if left > 0 {
		o.offset += o.segment.Count
		if left < o.segment.Count {
			o.segment = o.program.last
		}
		o.send, o.step = 0, 0
		return true
	}
	o.finish()
	o.complete = true
	if o.owner != nil {
		o.owner.Completed()
	}
	return true
}

// expects reports whether the next thing that o needs is a message from p.
func (o *Op) expects(p *link.Peer) bool {
	return o.step < len(o.segment.steps) && o.segment.steps[o.step].peer == p &&
		o.segment.steps[o.step].After <= o.send && o.in == nil && o.channel.earlyFrom(p) == nil
}

func (o *Op) agrees(h *transport.Header) bool {
	return h.Call == o.header.Call && h.Shape == o.header.Shape && (h.Count == o.header.Count || o.program.Counted)
}

// admits reports whether a message is the one that a step expects. If not, it fails the
// communicator. fits says that its bytes are as many as are due.
func (o *Op) admits(s *step, h *transport.Header, fits bool) bool {
	switch agrees := o.agrees(h); {
	case agrees && o.program.Counted && h.Count != uint64(s.Count):
		o.channel.miscounted(s, h)
	case !agrees || !fits:
		o.channel.disagree(s.peer, h)
	default:
		return true
	}
	return false
}

// Describe implements progress.Subject.
func (o *Op) Describe() diagnose.Wait {
	seg, signature := o.segment, o.program.Signature
	w := diagnose.Wait{
		Call: signature.Shape.Call, Comm: o.channel.comm.Describe(),
		Collective: &diagnose.Collective{Number: o.header.Call, Signature: signature, Turn: o.turn},
	}
	if o.in != nil {
		w.Others = []int{o.in.Peer().Rank()}
	} else if o.step < len(seg.steps) && seg.steps[o.step].peer != nil && o.expects(seg.steps[o.step].peer) {
		w.Needs = []int{seg.steps[o.step].peer.Rank()}
	}
	for _, d := range o.detached {
		d.Describe(&w)
	}
	switch {
	case o.out.Busy():
		o.out.Describe(&w)
	case o.send < len(seg.sends) && seg.sends[o.send].After <= o.step && len(o.detached) < detachedLimit:
		w.Others = append(w.Others, seg.sends[o.send].peer.Rank())
	case w.Needs == nil && o.lending && o.borrower() != nil:
		w.Others = append(w.Others, o.borrower().Rank())
	}
	return w
}

package engine

import (
	"context"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// A rank may have one window of active messages unhandled at each peer. All the
// windows to one rank come to about inboxBudget.
const (
	inboxBudget    = 64 << 20
	smallestWindow = 64 << 10
	largestWindow  = 1 << 20
)

// Waits in the background grant windows at longer and longer intervals.
const trickleStep, longestTrickleGap = 5 * time.Millisecond, 100 * time.Millisecond

// credit is the flow control of active messages with one peer, in bytes.
//
// A sender that has used its window waits. That must not deadlock, so it gets
// another window in two cases: the receiver is blocked where it cannot run
// handlers, or the ranks that wait for credit form a cycle.
type credit struct {
	owed      int    // sent, and not yet reported handled
	overdraft int    // allowed beyond the window, until the next report
	reports   uint64 // counts changes to those two that came from the peer
	handled   int    // and not yet reported
	// starved holds the peer, if it waits for credit from this rank, and the
	// ranks that in turn wait for it.
	starved []int
}

// repay accounts for a handled message.
func (e *Engine) repay(p *peer, size int) {
	if p.rank == e.Rank {
		return
	}
	if p.handled += size + frameOverhead; p.handled >= e.window/2 {
		e.notify(p, transport.Header{Kind: kindCredit, Count: uint64(p.handled)}, nil)
		p.handled, e.trickleGap = 0, 0
		e.feed(p)
	}
}

// feed forgets that p was starved. If it still is, it says so again.
func (e *Engine) feed(p *peer) {
	if p.starved != nil {
		p.starved = nil
		e.starvedPeers = slices.DeleteFunc(e.starvedPeers, func(q *peer) bool { return q == p })
	}
}

func (e *Engine) onCredit(p *peer, handled int) {
	if handled < 0 || handled > p.owed {
		e.malformed(p, "credit for more than was sent")
		return
	}
	p.owed, p.overdraft = p.owed-handled, 0
	p.reports++
	e.ended++
}

func (e *Engine) overdraw(p *peer) {
	p.overdraft = max(p.owed, 0)
	p.reports++
	e.ended++
}

func (e *Engine) onStarved(p *peer, ranks []int) {
	if p.starved == nil {
		e.starvedPeers = append(e.starvedPeers, p)
	}
	p.starved = append([]int{p.rank}, ranks...)
}

// relieveStarved lets starved peers go on, if the caller's wait keeps this rank
// from running handlers, for a reason other than its own want of credit.
func (e *Engine) relieveStarved(ctx context.Context, clock time.Duration) {
	if len(e.starvedPeers) == 0 || e.starving > 0 {
		return
	}
	if e.server.handles && (!e.handling || !belowHandler()) {
		return
	}
	// Beside a wait in the background, the program may be computing, or blocked on a
	// request's channel. A trickle serves both: little memory, and no deadlock.
	if e.joining == 0 && e.scopeOf(ctx).role == inBackground {
		if clock < e.trickled+e.trickleGap {
			return
		}
		e.trickled, e.trickleGap = clock, min(e.trickleGap+trickleStep, longestTrickleGap)
	}
	for len(e.starvedPeers) > 0 {
		p := e.starvedPeers[0]
		e.notify(p, transport.Header{Kind: kindOverdraft}, nil)
		e.feed(p)
	}
}

// hunger is the wait for credit from one peer.
type hunger struct {
	call string
	comm *Comm
	peer *peer
	// told is how many starved ranks the peer knew of after that many reports.
	told    int
	reports uint64
}

func (e *Engine) awaitCredit(ctx context.Context, call string, c *Comm, p *peer) *fault.Error {
	e.starving++
	defer func() { e.starving-- }()
	return e.wait(ctx, &hunger{call: call, comm: c, peer: p, told: -1, reports: p.reports})
}

func (h *hunger) ready() bool { return h.peer.owed < h.comm.engine.window+h.peer.overdraft }

// poll passes on who waits for this rank. If that ever includes itself, no rank
// of the cycle would run a handler again.
func (h *hunger) poll() bool {
	e, p := h.comm.engine, h.peer
	if e.sweep(patient); h.ready() {
		return true
	}
	if h.reports != p.reports {
		h.told, h.reports = -1, p.reports
	}
	var behind []int
	for _, q := range e.starvedPeers {
		behind = append(behind, q.starved...)
	}
	if behind = fault.Sorted(behind); slices.Contains(behind, e.Rank) {
		e.overdraw(p)
		// What the others have said of the cycle is out of date now.
		for _, q := range e.starvedPeers {
			q.starved = slices.DeleteFunc(q.starved, func(rank int) bool { return rank == e.Rank })
		}
		return true
	}
	if len(behind) > h.told {
		h.told = len(behind)
		e.tell([]int{p.rank}, transport.Header{Kind: kindStarved}, notice{Ranks: behind})
	}
	return false
}

func (h *hunger) subject() subject {
	return subject{call: h.call, comm: h.comm, ranks: []int{h.peer.rank}}
}

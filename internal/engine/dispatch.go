package engine

import (
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// urgency says how hard a rank tries to empty its transports. A frame that it
// cannot use yet is better left there, which saves a copy and slows the sender,
// but the sender or a later frame may be what the rank is waiting for.
type urgency uint8

const (
	// absent: the program is elsewhere, so no reduction or decoder runs.
	absent urgency = iota
	// patient: frames are queued up to backlogBudget.
	patient
	// stalled: every frame is taken.
	stalled
)

const (
	backlogBudget = 4 << 20
	// burst bounds the frames handled in a row, so that nothing else starves.
	burst = 64
)

// sweep advances everything that is pending, once.
func (e *Engine) sweep(u urgency) {
	if len(e.backlogged)+e.runnable.len() > 0 || e.remote != nil || !e.Local.Idle() {
		e.sweepAll(u)
	}
}

// catchUp sweeps for as long as that brings control frames, within reason.
func (e *Engine) catchUp(u urgency) {
	for news, left := e.news-1, burst; news != e.news && left > 0; left-- {
		news = e.news
		e.sweep(u)
	}
}

func (e *Engine) sweepAll(u urgency) {
	if len(e.backlogged) > 0 {
		e.flush()
	}
	senders, err := e.Local.Progress()
	e.drainAll(senders, e.localRanks, u)
	if e.remote != nil && err == nil {
		senders, err = e.remote.Progress()
		e.drainAll(senders, nil, u)
	}
	if err != nil {
		e.failJob(fault.New(fault.ErrPeerFailed, "Run", e.self(), "rank %d lost its connection", e.Rank).Because(err))
	}
	if e.runnable.len() > 0 && u != absent {
		e.advanceRunnable(u)
	}
}

// drainAll serves the senders in turn. ranks, unless nil, maps their numbers.
func (e *Engine) drainAll(senders, ranks []int, u urgency) {
	for range senders {
		if e.nextSender++; e.nextSender >= len(senders) {
			e.nextSender = 0
		}
		rank := senders[e.nextSender]
		if ranks != nil {
			rank = ranks[rank]
		}
		staged := e.staged.ready
		if e.drain(e.peer(rank), u); e.staged.ready != staged {
			return
		}
	}
}

// drain takes frames from p, and stops early when one ends somebody's wait, so
// that the next stays where the next call will read it without a copy.
func (e *Engine) drain(p *peer, u urgency) {
	for ended, left := e.ended, burst; ended == e.ended && left > 0; left-- {
		f := p.link.Peek(p.addr)
		if f == nil || !e.dispatch(p, f, u) {
			return
		}
		p.link.Release(p.addr)
	}
}

func (e *Engine) dispatchLocal(self *peer, h transport.Header, payload []byte) {
	e.dispatch(self, &transport.Frame{Header: h, Payload: payload}, stalled)
	e.buffers.put(payload)
}

// dispatch acts on a frame or keeps a copy, unless it prefers to leave it.
func (e *Engine) dispatch(p *peer, f *transport.Frame, u urgency) bool {
	kind, taken := f.Kind, true
	switch {
	case kind&kindData != 0:
		taken = e.onData(p, f, u)
	case kind == kindCounted || kind == kindAcknowledged:
		e.onActive(p, f, u)
	case kind == kindLetter:
		taken = e.onLetter(p, f, u)
	case kind == kindMore:
		taken = e.onMore(p, f, u)
	default:
		e.onControl(p, f)
	}
	if taken && counts(kind) {
		p.arrived++
	}
	return taken
}

func (e *Engine) mayQueue(u urgency) bool { return u == stalled || e.backlog < backlogBudget }

func (e *Engine) onControl(p *peer, f *transport.Frame) {
	e.news++
	switch f.Kind {
	case kindVoid:
	case kindCut:
		e.onCut(p)
	case kindName:
		p.learn(f.Shape, f.Payload)
	case kindCredit:
		e.onCredit(p, int(f.Count))
	case kindOverdraft:
		e.overdraw(p)
	case kindAck:
		e.onAck(p, f.Shape)
	default:
		e.onNotice(p, f)
	}
}

// malformed ends the job: nothing that p sends can be trusted any more.
func (e *Engine) malformed(p *peer, what string) {
	e.failJob(fault.New(fault.ErrPeerFailed, "Run", []int{p.rank},
		"rank %d sent rank %d a malformed frame: %s", p.rank, e.Rank, what))
}

package observe

import (
	"strconv"
	"time"

	"github.com/tutti/tutti/internal/trace"
)

type stalls struct {
	// stalled is the time, up to settled, in which at least one stall was open.
	stalled, settled time.Duration
	open             int
	// heard is the sender of the latest message, and joined when the program last began to
	// wait for a request.
	heard  int
	joined time.Duration
}

// Anyone is the peer of a stall that the next message ends, whoever sends it.
const Anyone = -1

// Stall is a wait for one peer that is past spinning. Every one is timed.
type Stall struct {
	Peer  int
	began time.Duration
	span  *trace.Span
}

func (o *Observer) settle(now time.Duration) {
	if o.open > 0 && now > o.settled {
		o.stalled += now - o.settled
	}
	o.settled = now
}

// Stall begins one.
func (o *Observer) Stall(peer int) Stall {
	o.Idle()
	s := Stall{Peer: peer, began: o.Now()}
	o.settle(s.began)
	o.open++
	if peer == Anyone {
		o.heard = Anyone
	}
	if o.trace != nil {
		s.span = o.trace.Begin(trace.Label{Category: "wait", Name: "wait", Detail: spell(peer), Lane: trace.Waits}, s.began)
	}
	return s
}

func spell(peer int) string {
	if peer == Anyone {
		return "any rank"
	}
	return "rank " + strconv.Itoa(peer)
}

// Holdup says how much of a stall has held up the program.
type Holdup uint8

// The holdups.
const (
	Throughout Holdup = iota
	// SinceJoin is a stall in the background, which the program has come to wait for.
	SinceJoin
	NotAtAll
)

// Resume ends a stall.
func (o *Observer) Resume(s Stall, h Holdup) {
	now := o.Now()
	o.settle(now)
	o.open--
	o.unfinished = o.unfinished || o.call.row != nil
	if s.Peer == Anyone && o.heard != Anyone {
		if s.Peer = o.heard; s.span != nil {
			o.trace.Explain(s.span, spell(s.Peer))
		}
	}
	if s.span != nil {
		o.trace.End(s.span, now)
	}
	if h == SinceJoin {
		s.began = max(s.began, o.joined)
	}
	if o.profile != nil && h != NotAtAll && s.Peer != Anyone && s.Peer != o.rank {
		o.profile.Waited(s.Peer, s.began, now)
	}
}

// Heard notes a message that may end a stall. It does nothing for nil.
func (o *Observer) Heard(from int) {
	if o != nil {
		o.heard = from
	}
}

// Join notes that the program begins to wait for a request. It does nothing for nil.
func (o *Observer) Join() {
	if o != nil {
		o.joined = o.Now()
	}
}

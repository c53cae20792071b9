package active

import (
	"slices"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/inbox"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/fifo"
	"github.com/tutti/tutti/internal/transport"
)

// branchBudget is how many bytes of one origin's broadcasts may wait to be passed on, before
// its long ones are left with the parent.
const branchBudget = 2 << 20

type relayKey struct {
	origin int
	object uint64
}

// branch is this rank's part of one origin's tree, while it has anything to pass on. Each
// child goes at its own pace.
type branch struct {
	children []*link.Peer
	due      [radix]fifo.Queue[*relay]
	// bytes are those of the relays that have a place here, and postponed are the others.
	bytes     int
	postponed fifo.Queue[*relay]
}

// relay is a broadcast that this rank has yet to pass on. It keeps its epoch open, and
// holds credit of the parent's, so that a slow child slows the origin.
type relay struct {
	branch  *branch
	header  transport.Header
	epoch   *Epoch
	parent  *link.Peer
	left    int            // children that have yet to get it
	message []byte         // nil until it is whole
	in      *link.Incoming // until then
	counted bool           // in branch.bytes
}

// beginRelay returns the relay of a message that has been announced or has come, or nil if
// this rank is a leaf.
func (s *Scheduler) beginRelay(parent *link.Peer, h *transport.Header) *relay {
	o, origin := s.object(h.Stream), (&inbox.Envelope{Header: *h}).Origin()
	if origin >= s.ranks || !o.team.Has(origin) {
		parent.Malformed("a broadcast from outside its group")
		return nil
	}
	key := relayKey{origin, o.id}
	b := s.relays[key]
	if b == nil {
		children := o.children(origin)
		if children == nil {
			return nil
		}
		if s.relays == nil {
			s.relays = map[relayKey]*branch{}
		}
		b = &branch{children: children}
		s.relays[key] = b
	}
	r := &relay{branch: b, header: *h, epoch: s.epoch(h.Shape), parent: parent, left: len(b.children)}
	r.epoch.node.Begin()
	for i := range b.children {
		b.due[i].Push(r)
	}
	s.loop.Remind()
	return r
}

// await leaves a long message with the parent until the branch has room for it.
func (r *relay) await(in *link.Incoming) {
	r.in = in
	in.Postpone(true)
	r.branch.postponed.Push(r)
	r.branch.admit()
}

// admit lets postponed messages have a place, within the budget. The oldest that has yet to be
// passed on always may, since those that came after it wait for it.
func (b *branch) admit() {
	for b.postponed.Len() > 0 {
		r := *b.postponed.Front()
		behind := slices.ContainsFunc(b.due[:], func(q fifo.Queue[*relay]) bool { return q.Len() > 0 && *q.Front() != r })
		if r.in != nil && b.bytes >= branchBudget && behind {
			return
		}
		b.postponed.Pop()
		if r.in != nil {
			r.count(r.in.Size())
			r.in.Postpone(false)
		}
	}
}

func (r *relay) count(size int) {
	if !r.counted {
		r.counted, r.branch.bytes = true, r.branch.bytes+size
	}
}

func (r *relay) fill(message []byte) {
	r.message, r.in = append([]byte{}, message...), nil
	r.count(len(message))
	r.parent.Withhold(wire.Handled, wire.Handled.Cost(len(message)))
}

// pass sends the message to a child if there is room, also in an epoch that has failed: later
// messages wait for this one.
func (r *relay) pass(child *link.Peer) bool {
	if r.message == nil || lacksCredit(child, len(r.message)) || child.OutboxFull(radix*len(r.message)) {
		return false
	}
	h := r.header
	h.Kind = r.epoch.account(child) | wire.Relayed
	if r.epoch.failure != nil {
		r.epoch.inform(child.Rank())
	}
	child.PostBytes(h, r.message)
	r.left--
	if r.left == 0 {
		r.branch.bytes -= len(r.message)
		r.parent.Drop(wire.Handled, wire.Handled.Cost(len(r.message)))
		r.epoch.end()
	}
	return true
}

// Relaying reports whether any broadcast has yet to be passed on. The lock is held.
func (s *Scheduler) Relaying() bool { return len(s.relays) > 0 }

// Relay passes on the broadcasts for which there is room. The lock is held.
func (s *Scheduler) Relay() {
	for key, b := range s.relays {
		left := 0
		for i, child := range b.children {
			due := &b.due[i]
			for due.Len() > 0 && (*due.Front()).pass(child) {
				due.Pop()
			}
			left += due.Len()
		}
		b.admit()
		if left == 0 {
			delete(s.relays, key)
		}
	}
}

// Onward returns the room that this rank lacks to pass on the broadcasts from a parent, or from
// any if that is nil. The lock is held.
func (s *Scheduler) Onward(parent *link.Peer) (rooms []diagnose.Room) {
	for _, b := range s.relays {
		for i, child := range b.children {
			switch due := b.due[i].All(); {
			case len(due) == 0 || due[0].message == nil || parent != nil && due[0].parent != parent:
			case lacksCredit(child, len(due[0].message)):
				rooms = append(rooms, child.CreditRoom(wire.Handled))
			default:
				posted := s.postedRooms(child)
				rooms = append(rooms, posted[:min(len(posted), 1)]...)
			}
		}
	}
	slices.SortFunc(rooms, func(a, b diagnose.Room) int { return a.Rank - b.Rank })
	return slices.Compact(rooms)
}

// relaying is the scheduler as the subject of the relays that lack room.
type relaying Scheduler

func (s *relaying) Describe() diagnose.Wait {
	return diagnose.Wait{Call: "objgroup.Broadcast", Passive: true, Rooms: (*Scheduler)(s).Onward(nil)}
}

func (s *relaying) Abandon(err *fault.Error) { s.loop.FailJob(err) }

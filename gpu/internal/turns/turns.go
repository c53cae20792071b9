// Package turns lets one call at a time into NCCL, or onto the program's streams, in an
// order that all ranks agree on, whatever communicators the calls are on and however they
// overlap.
//
// It is Skeen's ordering of multicasts. Each rank proposes a stamp above all that
// it has seen, the highest proposal is the call's, and a call goes when no other
// on its rank has, or can still get, a lower one. A call proposes only once all
// its ranks have made it, so one that waits for a rank holds up no other.
package turns

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// Queue holds one rank's turns. It is safe for concurrent use.
type Queue struct {
	mu      sync.Mutex
	clock   uint64
	waiting []*Turn
	current *Turn
}

// Turn is one call's. It can be used again once it has left.
type Turn struct {
	stamp   uint64
	id      uint64 // breaks ties
	settled bool
	granted atomic.Bool
}

// Granted reports whether the turn has come.
func (t *Turn) Granted() bool { return t.granted.Load() }

// Propose enters t, and returns its proposed stamp and whether other calls have turns.
func (q *Queue) Propose(t *Turn, id uint64) (stamp uint64, contended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.clock++
	t.stamp, t.id, t.settled = q.clock, id, false
	t.granted.Store(false)
	q.waiting = append(q.waiting, t)
	return q.clock, len(q.waiting) > 1 || q.current != nil
}

// Settle gives t the highest of the ranks' proposals.
func (q *Queue) Settle(t *Turn, stamp uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.stamp, t.settled, q.clock = stamp, true, max(q.clock, stamp)
	q.grant()
}

// Leave ends a turn, granted or not.
func (q *Queue) Leave(t *Turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.current == t {
		q.current = nil
	}
	q.waiting = slices.DeleteFunc(q.waiting, func(other *Turn) bool { return other == t })
	q.grant()
}

func (q *Queue) grant() {
	if q.current != nil || len(q.waiting) == 0 {
		return
	}
	first := slices.MinFunc(q.waiting, func(a, b *Turn) int { return cmp.Or(cmp.Compare(a.stamp, b.stamp), cmp.Compare(a.id, b.id)) })
	if first.settled {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *Turn) bool { return other == first })
		q.current = first
		first.granted.Store(true)
	}
}

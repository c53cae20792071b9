// Package coll runs collectives: it takes a rank through the steps of a plan, as far as it
// can go without waiting, and is resumed by whichever goroutine holds the rank's lock.
// Blocking calls, asynchronous reductions and the waves that end an epoch all use it.
//
// Methods expect the lock to be held unless they say otherwise.
package coll

import (
	"slices"

	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/pool"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fifo"
)

// burst bounds the frames or ops handled in a row, so that nothing else starves.
const burst = 64

// Executor is what all of a rank's collectives share.
type Executor struct {
	loop    *progress.Loop
	network *link.Network
	// goroutines says that the ranks share a process.
	goroutines bool

	runnable fifo.Queue[*Op] // have work that no arriving frame will prompt
	lines    []line          // of the ops that lack room
	turns    uint64          // counts the ops started
	fastWork []byte          // the Work of Repeat
	bounce   []byte
	detached pool.Records[detached]
	paths    Paths
}

// Paths counts the uses of each fast path, so that a test can tell that one ran.
type Paths struct{ Fast, Repeated, Uneven, Relayed, TurnedOver, Fanned, Lent, InMemory, Streamed, Announced, Overlapped uint64 }

// NewExecutor returns a rank's executor.
func NewExecutor(loop *progress.Loop, network *link.Network, goroutines bool) *Executor {
	return &Executor{loop: loop, network: network, goroutines: goroutines}
}

// Paths returns the counts so far.
func (x *Executor) Paths() Paths { return x.paths }

// Runnable reports whether any op waits for Advance.
func (x *Executor) Runnable() bool { return x.runnable.Len()+len(x.lines) > 0 }

// Requeue has the next Advance resume o.
func (x *Executor) Requeue(o *Op) {
	x.retry(o)
	x.loop.Wake()
}

// retry is Requeue for an op that can go on only once a peer has done something.
func (x *Executor) retry(o *Op) {
	if !o.queued {
		o.queued = true
		x.runnable.Push(o)
	}
}

// Advance resumes ops in turn. Only a thorough sweep tries them all.
func (x *Executor) Advance(effort progress.Effort) {
	turns := x.runnable.Len()
	if effort != progress.Thorough {
		turns = min(turns, burst)
	}
	for ; turns > 0 && x.runnable.Len() > 0; turns-- {
		o := x.runnable.Pop()
		if effort == progress.Unattended && o.foreign && !o.done {
			x.runnable.Push(o)
			continue
		}
		o.queued = false
		o.Advance(0)
	}
	for i := 0; i < len(x.lines); i++ { // there may be more meanwhile
		if x.admit(x.lines[i], effort) {
			x.lines, i = slices.Delete(x.lines, i, i+1), i-1
		}
	}
}

// line is the ops that wait for a peer to take a frame, oldest first.
type line struct {
	peer *link.Peer
	ops  *fifo.Queue[*Op]
}

// awaitRoom puts an op in the peer's line. One that is in another line is retried instead.
func (x *Executor) awaitRoom(o *Op, p *link.Peer) {
	if o.line != nil {
		if o.line != p {
			x.retry(o)
		}
		return
	}
	i := slices.IndexFunc(x.lines, func(l line) bool { return l.peer == p })
	if i < 0 {
		i, x.lines = len(x.lines), append(x.lines, line{p, new(fifo.Queue[*Op])})
	}
	o.line = p
	x.lines[i].ops.Push(o)
}

// admit resumes the ops of a line, and reports whether none is left. Thousands may be waiting,
// so it stops at the first that still lacks room.
func (x *Executor) admit(l line, effort progress.Effort) bool {
	for turns := l.ops.Len(); turns > 0 && l.ops.Len() > 0; turns-- {
		o := l.ops.Pop()
		if effort == progress.Unattended && o.foreign && !o.done {
			l.ops.Push(o)
			break
		}
		o.line = nil
		if o.Advance(0); o.line == l.peer {
			break
		}
	}
	return l.ops.Len() == 0
}

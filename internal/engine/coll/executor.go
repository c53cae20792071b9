// Package coll runs collectives: it takes a rank through the steps of a plan, as far as it
// can go without waiting, and is resumed by whichever goroutine holds the rank's lock.
// Blocking calls, asynchronous reductions and the waves that end an epoch all use it.
//
// Methods expect the lock to be held unless they say otherwise.
package coll

import (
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
	turns    uint64          // counts the ops started
	fastWork []byte          // the Work of Repeat
	bounce   []byte
	detached pool.Records[detached]
	paths    Paths
}

// Paths counts the uses of each fast path, so that a test can tell that one ran.
type Paths struct{ Fast, Repeated, Relayed, TurnedOver, Fanned, Lent, InMemory, Streamed, Announced, Overlapped uint64 }

// NewExecutor returns a rank's executor.
func NewExecutor(loop *progress.Loop, network *link.Network, goroutines bool) *Executor {
	return &Executor{loop: loop, network: network, goroutines: goroutines}
}

// Paths returns the counts so far.
func (x *Executor) Paths() Paths { return x.paths }

// Runnable reports whether any op waits for Advance.
func (x *Executor) Runnable() bool { return x.runnable.Len() > 0 }

// Requeue has the next Advance resume o.
func (x *Executor) Requeue(o *Op) {
	x.awaitRoom(o)
	x.loop.Wake()
}

// awaitRoom is Requeue for an op that can go on only once a peer has taken a frame.
func (x *Executor) awaitRoom(o *Op) {
	if !o.queued {
		o.queued = true
		x.runnable.Push(o)
	}
}

// Advance resumes ops in turn. Thousands may be waiting for room in one ring, so only a
// thorough sweep tries them all.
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
}

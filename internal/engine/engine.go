// Package engine wires one rank together from the packages below it, and hands each frame
// to the one that it is for. It knows no element types. docs/architecture.md has the map.
package engine

import (
	"time"

	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/link"
	"github.com/tutti/tutti/internal/engine/p2p"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Protocol is the version of the frames and the shared-memory layout.
const Protocol = wire.Protocol

// Placement says where a rank stands among the others. It outlasts a Run.
type Placement struct {
	Rank  int
	World *team.Team
	// Local reaches the ranks of this host, which it numbers in ascending order.
	Local transport.Shared
	// Commons is set when the ranks are goroutines, and is common to them.
	Commons *commons.Commons
}

// Engine is one rank. It serves one Run at a time.
type Engine struct {
	place Placement

	loop     *progress.Loop
	network  *link.Network
	comms    *comm.Table
	executor *coll.Executor
	post     *p2p.Post

	// run is the latest Run's part.
	run *run
}

// New returns a rank's engine.
func New(p Placement) *Engine {
	e := &Engine{place: p}
	e.loop = progress.New(p.Rank, p.Commons != nil, p.Local, (*driver)(e))
	e.network = link.New(e.loop, (*receiver)(e), wire.NewErrors(p.Commons), p.World.Size(), p.Local, p.World.Neighbours(p.Rank))
	e.comms = comm.NewTable(e.loop, e.network)
	e.executor = coll.NewExecutor(e.loop, e.network, p.Commons != nil)
	e.post = p2p.NewPost(e.loop, e.network, e.comms)
	return e
}

// Rank returns the world rank.
func (e *Engine) Rank() int { return e.place.Rank }

// driver is the engine as its loop sees it.
type driver Engine

func (e *driver) Sweep(effort progress.Effort) {
	if !e.network.Quiet(0) {
		e.network.Sweep(effort)
	}
	if e.executor.Runnable() {
		e.executor.Advance(effort)
	}
	e.network.Advance(effort) // after the grants that ops owe
	if s := e.run.scheduler; s.Relaying() {
		s.Relay()
	}
}

func (e *driver) Moves() uint64 { return e.network.Moves() }

func (e *driver) Idle(now, quiet time.Duration) {
	if quiet >= diagnose.ProbeAfter {
		e.network.GiveUpDiversions()
	}
	e.network.UseReserve()
	e.run.desk.Look(now, quiet)
}

func (e *driver) Blame(w *diagnose.Wait) []int { return e.run.desk.Blame(w) }

func (e *driver) Blocked() bool { return e.network.Blocked() || e.executor.Runnable() }

func (e *driver) Unfinished() bool {
	return e.network.Unfinished() || e.run.requests.Transferring() || e.run.scheduler.Relaying()
}

func (e *driver) Panicked(err *fault.Error) {
	for c := range e.comms.All() {
		c.Note(err, c.Calls())
	}
}

// Package gate keeps ranks that share a process from deadlocking in its driver.
//
// Allocating, freeing or compiling may wait for every kernel of the process, and holds up
// every launch meanwhile. If one rank's NCCL kernel is waiting for another's launch, that
// never ends. NCCL allocates too, when it makes a communicator or a connection, and minds only that
// communicator's own ranks. So the gate admits, in order of arrival, either all ranks of one
// call, until they have launched, or any number that allocate.
package gate

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Gate is safe for concurrent use.
type Gate struct {
	mu      sync.Mutex
	changed sync.Cond
	// A call is gathering until all of its ranks have come, and holds nobody up.
	gathering map[Call]*Place
	// The first of the line is admitted. passing, unless nil, is the place in it of all who allocate.
	line    []*Place
	passing *Place
}

// Process is the gate of this process's ranks.
var Process = newGate()

func newGate() *Gate {
	g := &Gate{gathering: map[Call]*Place{}}
	g.changed.L = &g.mu
	return g
}

// Call tells a call from all others in the process. Its Device is not zero.
type Call struct{ Device, ID uint64 }

var devices atomic.Uint64

// NewDevice returns a number for the ranks of one device to share.
func NewDevice() uint64 { return devices.Add(1) }

// Place is one in the gate's line.
type Place struct {
	gate     *Gate
	call     Call
	present  int
	admitted atomic.Bool
}

// LineUp is called by each of a call's ranks, once it needs nothing more from the gate or
// from other calls in order to launch. Leave follows.
func (g *Gate) LineUp(c Call, ranks int) *Place {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.gathering[c]
	if p == nil {
		p = &Place{gate: g, call: c}
		g.gathering[c] = p
	}
	if p.present++; p.present == ranks {
		delete(g.gathering, c)
		g.setLine(append(g.line, p))
	}
	return p
}

// Pass waits until no call is launching, and keeps it so until leave is called.
func (g *Gate) Pass() (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.passing == nil {
		g.passing = &Place{gate: g}
		g.setLine(append(g.line, g.passing))
	}
	p := g.passing
	for p.present++; !p.Admitted(); {
		g.changed.Wait()
	}
	return p.Leave
}

func (g *Gate) setLine(line []*Place) {
	if g.line = line; len(line) > 0 && !line[0].admitted.Swap(true) {
		g.changed.Broadcast()
	}
}

// Admitted reports whether the call may launch.
func (p *Place) Admitted() bool { return p.admitted.Load() }

// Leave follows a rank's launch, or its failure. It does nothing on a nil Place.
func (p *Place) Leave() {
	if p == nil {
		return
	}
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.present--; p.present > 0 {
		return
	}
	if delete(g.gathering, p.call); p == g.passing {
		g.passing = nil
	}
	g.setLine(slices.DeleteFunc(g.line, func(other *Place) bool { return other == p }))
}

// Package gate keeps ranks that share a process from deadlocking in its driver.
//
// Allocating, freeing or compiling may wait for every kernel of the process, and holds up
// every launch meanwhile. If one rank's NCCL kernel is waiting for another's launch, that
// never ends. So such calls pass the gate only while no rank is between agreeing to launch
// and having done so.
package gate

import (
	"sync"

	"github.com/tutti/tutti/internal/accel"
)

// Gate is safe for concurrent use. A nil one holds nothing up.
type Gate struct {
	changed *sync.Cond
	// At most one of these is not zero.
	launching, passing int
	line               line
}

// Process is the gate of this process's ranks.
var Process = &Gate{changed: sync.NewCond(new(sync.Mutex)), line: line{gathering: map[Call]*Place{}}}

// enter adds to one count once the other is zero. Those who wait hold nobody up: a rank
// that is launching may depend on one that has yet to begin.
func (g *Gate) enter(own, other *int) {
	g.changed.L.Lock()
	defer g.changed.L.Unlock()
	for *other > 0 {
		g.changed.Wait()
	}
	*own++
}

func (g *Gate) leave(own *int) {
	g.changed.L.Lock()
	defer g.changed.L.Unlock()
	if *own--; *own == 0 {
		g.changed.Broadcast()
	}
}

// Shut precedes the last agreement before a launch. Until Open, the caller must not depend
// on any rank that has yet to pass the gate for this launch.
func (g *Gate) Shut() {
	if g != nil {
		g.enter(&g.launching, &g.passing)
	}
}

// Open follows the launch.
func (g *Gate) Open() {
	if g != nil {
		g.leave(&g.launching)
	}
}

// Pass waits until the gate is open, and keeps it so until leave is called.
func (g *Gate) Pass() (leave func()) {
	g.enter(&g.passing, &g.launching)
	return func() { g.leave(&g.passing) }
}

// Guard returns a context whose calls that may wait for all kernels pass the gate.
func (g *Gate) Guard(c accel.Context) accel.Context {
	if g == nil {
		return c
	}
	return guarded{c, g}
}

type guarded struct {
	accel.Context
	gate *Gate
}

func (g guarded) Alloc(bytes int) (accel.Pointer, error) {
	defer g.gate.Pass()()
	return g.Context.Alloc(bytes)
}

func (g guarded) Free(p accel.Pointer) error {
	defer g.gate.Pass()()
	return g.Context.Free(p)
}

func (g guarded) AllocPinned(bytes int) ([]byte, error) {
	defer g.gate.Pass()()
	return g.Context.AllocPinned(bytes)
}

func (g guarded) FreePinned(memory []byte) error {
	defer g.gate.Pass()()
	return g.Context.FreePinned(memory)
}

func (g guarded) NewStream(urgent bool) (accel.Stream, error) {
	defer g.gate.Pass()()
	return g.Context.NewStream(urgent)
}

func (g guarded) Compile(source, name string) (accel.Function, error) {
	defer g.gate.Pass()()
	return g.Context.Compile(source, name)
}

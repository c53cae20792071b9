package gate

import (
	"slices"
	"sync"
	"sync/atomic"
)

// NCCL allocates too: when it makes a communicator, and whenever a call needs another connection.
// It sees to that among one communicator's ranks. So the calls of a process launch one at a time.

// Call tells a call from all others in the process.
type Call struct{ Device, ID uint64 }

var devices atomic.Uint64

// NewDevice returns a number for the ranks of one device to share.
func NewDevice() uint64 { return devices.Add(1) }

// Place is a call's in the line. It is safe for concurrent use.
type Place struct {
	line    *line
	call    Call
	present int
	first   atomic.Bool
}

type line struct {
	mu sync.Mutex
	// A call is gathering until all of its ranks have come, and holds nobody up.
	gathering map[Call]*Place
	complete  []*Place
}

// LineUp is called by each of a call's ranks, once only that call can hold the rank up. Leave follows.
func (g *Gate) LineUp(c Call, ranks int) *Place {
	l := &g.line
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.gathering[c]
	if p == nil {
		p = &Place{line: l, call: c}
		l.gathering[c] = p
	}
	if p.present++; p.present == ranks {
		delete(l.gathering, c)
		l.complete = append(l.complete, p)
		l.complete[0].first.Store(true)
	}
	return p
}

// First reports whether the call may launch.
func (p *Place) First() bool { return p.first.Load() }

// Leave follows a rank's launch, or its failure. It does nothing on a nil Place.
func (p *Place) Leave() {
	if p == nil {
		return
	}
	l := p.line
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.present--; p.present > 0 {
		return
	}
	delete(l.gathering, p.call)
	if l.complete = slices.DeleteFunc(l.complete, func(other *Place) bool { return other == p }); len(l.complete) > 0 {
		l.complete[0].first.Store(true)
	}
}

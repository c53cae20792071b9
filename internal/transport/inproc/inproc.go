// Package inproc connects ranks that are goroutines. They speak the
// shared-memory protocol on the Go heap, where the race detector follows it.
package inproc

import (
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/transport/shm"
)

// New returns the endpoints of the given number of ranks.
func New(ranks int) []*shm.Endpoint {
	m := &memory{ranks: make([]rank, ranks)}
	for i := range m.ranks {
		m.ranks[i] = rank{
			mailbox: new(shm.Mailbox),
			rings:   make([]atomic.Pointer[shm.Ring], ranks),
			bell:    make(chan struct{}, 1),
		}
	}
	m.buffers = make([][]byte, shm.Buffers(ranks))
	endpoints := make([]*shm.Endpoint, ranks)
	for i := range endpoints {
		endpoints[i] = shm.NewEndpoint(m, i, ranks)
	}
	return endpoints
}

type memory struct {
	ranks []rank
	// A buffer is made by its home rank, before any slot names it.
	buffers [][]byte
}

type rank struct {
	mailbox *shm.Mailbox
	rings   []atomic.Pointer[shm.Ring] // by sender; made by the end that comes first
	bell    chan struct{}
	timer   *time.Timer // used by the rank's one sleeper
}

func (m *memory) Mailbox(rank int) *shm.Mailbox { return m.ranks[rank].mailbox }

func (m *memory) Ring(from, to int) *shm.Ring {
	ring := &m.ranks[to].rings[from]
	if ring.Load() == nil {
		ring.CompareAndSwap(nil, new(shm.Ring))
	}
	return ring.Load()
}

func (m *memory) Buffer(id shm.BufferID) []byte {
	if m.buffers[id] == nil {
		m.buffers[id] = make([]byte, id.Size())
	}
	return m.buffers[id]
}

func (m *memory) Sleep(rank int, _ uint32, timeout time.Duration) {
	r := &m.ranks[rank]
	if r.timer == nil {
		r.timer = time.NewTimer(timeout)
	} else {
		r.timer.Reset(timeout)
	}
	select {
	case <-r.bell:
		r.timer.Stop()
	case <-r.timer.C:
	}
}

func (m *memory) Wake(rank int) {
	select {
	case m.ranks[rank].bell <- struct{}{}:
	default:
	}
}

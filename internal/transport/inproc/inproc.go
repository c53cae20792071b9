// Package inproc connects ranks that are goroutines. They speak the
// shared-memory protocol on the Go heap, where the race detector follows it.
package inproc

import (
	"sync"
	"time"
	"unsafe"

	"github.com/tutti/tutti/internal/transport/shm"
)

// New returns the endpoints of the given number of ranks.
func New(ranks int) []*shm.Endpoint {
	m := &memory{ranks: make([]rank, ranks)}
	for i := range m.ranks {
		m.ranks[i].mailbox, m.ranks[i].bell = new(shm.Mailbox), make(chan struct{}, 1)
	}
	endpoints := make([]*shm.Endpoint, ranks)
	for i := range endpoints {
		endpoints[i] = shm.NewEndpoint(m, i, ranks)
	}
	return endpoints
}

type memory struct{ ranks []rank }

type rank struct {
	mailbox *shm.Mailbox
	rings   sync.Map // by sender; made by the end that comes first
	// A buffer is made by its home rank, before any slot names it.
	buffers [shm.BuffersPerRank]*byte
	bell    chan struct{}
	timer   *time.Timer // used by the rank's one sleeper
}

func (m *memory) Mailbox(rank int) *shm.Mailbox { return m.ranks[rank].mailbox }

func (m *memory) Ring(from, to int) *shm.Ring {
	ring, ok := m.ranks[to].rings.Load(from)
	if !ok {
		ring, _ = m.ranks[to].rings.LoadOrStore(from, new(shm.Ring))
	}
	return ring.(*shm.Ring)
}

func (m *memory) Buffer(id shm.BufferID) []byte {
	first := &m.ranks[id/shm.BuffersPerRank].buffers[id%shm.BuffersPerRank]
	if *first == nil {
		*first = &make([]byte, id.Size())[0]
	}
	return unsafe.Slice(*first, id.Size())
}

func (m *memory) Sleep(rank int, _ uint32, timeout time.Duration, done <-chan struct{}) {
	r := &m.ranks[rank]
	if r.timer == nil {
		r.timer = time.NewTimer(timeout)
	} else {
		r.timer.Reset(timeout)
	}
	select {
	case <-r.bell:
		r.timer.Stop()
	case <-done:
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

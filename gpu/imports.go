package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/cuda"
)

// imports holds the other processes' allocations that this one has mapped. Mapping
// takes far longer than a call, so each stays until its owner frees it.
type imports struct {
	cuda cuda.Context
	desk *lease.Desk

	mu      sync.Mutex
	mapped  map[lease.Token]mapping
	tidying bool
	err     error // the first failure to unmap
}

type mapping struct {
	base   cuda.Pointer
	lender *lease.Board
	held   lease.Token
}

func (m *imports) open(lender *lease.Board, e *export) (cuda.Pointer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, ok := m.mapped[e.token]; ok {
		return known.base, nil
	}
	held, ok, err := m.desk.Borrow(lender, e.token)
	if !ok {
		return 0, cmp.Or(err, errors.New("a rank freed its GPU buffer during the call"))
	}
	base, err := m.cuda.Import(e.handle)
	if err != nil {
		m.desk.Drop(held)
		return 0, fmt.Errorf("map the buffer of another process (TUTTI_GPU_PATH=host does without): %w", err)
	}
	if m.mapped == nil {
		m.mapped = map[lease.Token]mapping{}
	}
	m.mapped[e.token] = mapping{base, lender, held}
	if !m.tidying {
		m.tidying = true
		go m.tidy()
	}
	return base, nil
}

// tidy unmaps what owners want to free, whatever this rank's program is doing.
// Frees come in runs, so it looks again soon after it has found one.
func (m *imports) tidy() {
	const shortest, longest = 500 * time.Microsecond, 32 * time.Millisecond
	for pause, more := longest, true; more; {
		time.Sleep(pause)
		m.mu.Lock()
		if pause = min(2*pause, longest); m.unmap(false) > 0 {
			pause = shortest
		}
		m.tidying = len(m.mapped) > 0
		more = m.tidying
		m.mu.Unlock()
	}
}

// unmap drops all mappings, or those no longer offered, and counts them.
func (m *imports) unmap(all bool) (n int) {
	for token, known := range m.mapped {
		if all || !known.lender.Offers(token) {
			m.err = cmp.Or(m.err, m.cuda.Unimport(known.base))
			m.desk.Drop(known.held)
			delete(m.mapped, token)
			n++
		}
	}
	return n
}

func (m *imports) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unmap(true)
	return m.err
}

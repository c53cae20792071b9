package vram

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/accel"
)

// imports holds the other processes' allocations that this one has mapped. Mapping
// takes far longer than a call, so each stays until its owner frees it.
type imports struct {
	mu      sync.Mutex
	mapped  map[lease.Token]mapping
	tidying bool
	err     error // the first failure to unmap
}

type mapping struct {
	base   accel.Pointer
	lender int
	held   lease.Token
}

// Import returns where a neighbour's allocation lies in this process.
func (h *Heap) Import(lender int, e *Export) (accel.Pointer, error) {
	m := &h.imports
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, ok := m.mapped[e.token]; ok {
		return known.base, nil
	}
	held, ok, err := h.Desk.Borrow(lender, e.token)
	if !ok {
		return 0, cmp.Or(err, errors.New("a rank freed its GPU buffer during the call"))
	}
	base, err := h.GPU.Import(e.handle)
	if err != nil {
		h.Desk.Drop(held)
		return 0, fmt.Errorf("map the buffer of another process (TUTTI_GPU_PATH=host does without): %w", err)
	}
	if m.mapped == nil {
		m.mapped = map[lease.Token]mapping{}
	}
	m.mapped[e.token] = mapping{base, lender, held}
	if !m.tidying {
		m.tidying = true
		go h.tidy()
	}
	return base, nil
}

// tidy unmaps what owners want to free, whatever this rank's program is doing.
// Frees come in runs, so it looks again soon after it has found one.
func (h *Heap) tidy() {
	m := &h.imports
	const shortest, longest = 500 * time.Microsecond, 32 * time.Millisecond
	for pause, more := longest, true; more; {
		time.Sleep(pause)
		m.mu.Lock()
		if pause = min(2*pause, longest); h.unmap(false) > 0 {
			pause = shortest
		}
		m.tidying = len(m.mapped) > 0
		more = m.tidying
		m.mu.Unlock()
	}
}

// unmap drops all mappings, or those no longer offered, and counts them.
func (h *Heap) unmap(all bool) (n int) {
	m := &h.imports
	for token, known := range m.mapped {
		if all || !h.Desk.Offers(known.lender, token) {
			m.err = cmp.Or(m.err, h.GPU.Unimport(known.base))
			h.Desk.Drop(known.held)
			delete(m.mapped, token)
			n++
		}
	}
	return n
}

func (h *Heap) closeImports() error {
	m := &h.imports
	m.mu.Lock()
	defer m.mu.Unlock()
	h.unmap(true)
	return m.err
}

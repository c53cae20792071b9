package shm

import "time"

// Drowse implements transport.Bell.
func (e *Endpoint) Drowse(forRoom bool) {
	if forRoom {
		e.mailbox.state.Store(wantsFrameOrRoom)
	} else {
		e.mailbox.state.Store(wantsFrame)
	}
}

// Sleep implements transport.Bell.
func (e *Endpoint) Sleep(timeout time.Duration, done <-chan struct{}) (woken bool) {
	if state := e.mailbox.state.Load(); state != awake {
		e.memory.Sleep(e.rank, state, timeout, done)
	}
	return e.mailbox.state.Swap(awake) == awake
}

// Rouse implements transport.Bell.
func (e *Endpoint) Rouse() { e.wakeIf(e.rank, e.mailbox, wantsFrame) }

func (e *Endpoint) wakeIf(rank int, m *Mailbox, least uint32) {
	if m.state.Load() >= least {
		e.wake(rank, m)
	}
}

func (e *Endpoint) wake(rank int, m *Mailbox) {
	if m.state.Swap(awake) != awake {
		e.memory.Wake(rank)
	}
}

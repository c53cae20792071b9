package shm

import "time"

// Drowse tells peers to wake this rank when they send to it and, if forRoom is
// set, when they free a slot or buffer of its. The caller then looks once more
// for what it awaits, and calls either Sleep or Rouse.
func (e *Endpoint) Drowse(forRoom bool) {
	if forRoom {
		e.mailbox.state.Store(wantsFrameOrRoom)
	} else {
		e.mailbox.state.Store(wantsFrame)
	}
}

// Sleep waits until something has woken this rank since Drowse, or the timeout
// passes, and reports which. Other goroutines may use the endpoint meanwhile.
func (e *Endpoint) Sleep(timeout time.Duration) (woken bool) {
	if state := e.mailbox.state.Load(); state != awake {
		e.memory.Sleep(e.rank, state, timeout)
	}
	return e.mailbox.state.Swap(awake) == awake
}

// Rouse undoes Drowse and ends a Sleep. Any goroutine may call it at any time.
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

package engine

import "time"

// The pump stands in while the program is outside the library. It sends what a
// call left unsent and, between processes, listens for the job's failure.
const (
	pumpDelay  = 500 * time.Microsecond
	pumpPeriod = 100 * time.Millisecond

	// lingerLimit bounds how long a call stays to see its last frames off.
	lingerLimit = 2 * time.Millisecond
)

// unsent reports whether peers may be waiting for frames that need this rank.
func (e *Engine) unsent() bool {
	return len(e.backlogged) > 0 || e.remote != nil && e.remote.Unsent()
}

func (e *Engine) armPump() {
	if e.pump == nil || !e.live {
		return
	}
	if e.pumpSoon = e.waiters == 0 && (e.transfers > 0 || e.unsent()); e.pumpSoon {
		e.pump.Reset(pumpDelay)
	} else if e.Causes == nil {
		e.pump.Reset(pumpPeriod)
	}
}

// runPump is called by the timer, without the lock.
func (e *Engine) runPump() {
	e.lock()
	defer e.unlock()
	if !e.live || e.fatal.Load() != nil {
		return
	}
	for moves := e.moves - 1; moves != e.moves && e.waiters == 0 && e.contenders.Load() == 0; {
		moves = e.moves
		if e.transfers > 0 {
			e.sweep(patient)
		} else {
			e.sweep(absent)
		}
	}
	e.armPump()
}

// linger lets MPI finish sending before the program takes the core, which on a
// rank bound to one core would keep the pump waiting.
func (e *Engine) linger() {
	if !e.remote.Unsent() {
		return
	}
	for began := now(); e.live && e.remote.Unsent() && e.fatal.Load() == nil && now()-began < lingerLimit; {
		e.sweep(patient)
		e.pause(now() - began)
	}
}

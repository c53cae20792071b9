package progress

import "github.com/tutti/tutti/internal/engine/diagnose"

// lookEvery is how many fruitless polls may pass without a look at the rank's waits.
const lookEvery = 64

// Poll makes progress once, for a program that asks again and again instead of waiting. Unless
// that has brought what it asks for, it does a little of what a long wait would.
func (l *Loop) Poll(brought func() bool) bool {
	if !l.live {
		return brought()
	}
	l.driver.Sweep(Thorough)
	if brought() {
		return true
	}
	if l.polls++; l.polls%lookEvery == 0 {
		l.Idle(diagnose.ProbeAfter * l.stretch)
	}
	if l.waiters > 0 || l.helpers > 0 || l.spins == 0 {
		l.yield(true, 0)
		return brought()
	}
	return false
}

// Glance polls a task for about as long as a round trip within a host takes.
func (l *Loop) Glance(t Task) bool {
	for range l.spins / 8 {
		if t.Poll() {
			return true
		}
	}
	return false
}

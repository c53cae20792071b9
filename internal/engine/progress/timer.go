package progress

import (
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
)

// The progress timer stands in while the program is outside the library. It soon goes
// on with what a call left unfinished. Between processes it also listens for the job's
// failure, and on any rank for what must be passed on.
const (
	unfinishedPeriod = 500 * time.Microsecond
	relayPeriod      = 10 * time.Millisecond
	failurePeriod    = 100 * time.Millisecond
)

type standIn struct {
	timer *time.Timer
	// reminded says that work may be unfinished, and soon that the timer is set for it.
	reminded, soon bool
	// period is that of listening, or zero.
	period time.Duration
}

func (l *Loop) startTimer() {
	l.standIn = standIn{timer: time.AfterFunc(failurePeriod, l.standInOnce), reminded: l.session.Remote}
	if l.goroutines {
		l.timer.Stop()
	} else {
		l.period = failurePeriod
	}
}

// Remind has the next Unlock ask the driver whether work is unfinished.
func (l *Loop) Remind() { l.reminded = true }

// Relay has the rank take frames even while it is outside the library, for the rest of
// the Run, because other ranks depend on its passing them on.
func (l *Loop) Relay() {
	l.period = relayPeriod * l.stretch
	if !l.soon && l.live {
		l.timer.Reset(l.period)
	}
}

func (l *Loop) setTimerIfUnfinished() {
	l.soon = l.live && l.driver.Unfinished()
	if l.soon {
		l.timer.Reset(unfinishedPeriod * l.stretch)
	}
	l.reminded = l.soon || l.session.Remote
}

// standInOnce is called by the timer, without the lock.
func (l *Loop) standInOnce() {
	l.Lock()
	defer l.Unlock()
	if !l.Usable() {
		return
	}
	for moves := l.driver.Moves() - 1; moves != l.driver.Moves() && l.waiters == 0 && !l.Contended(); {
		moves = l.driver.Moves()
		l.driver.Sweep(Unattended)
		l.driver.Idle(l.Now(), diagnose.RoomAfter*l.stretch)
	}
	l.soon, l.reminded = false, true // for Unlock, if no goroutine is waiting
	if l.period > 0 {
		l.timer.Reset(l.period)
	}
}

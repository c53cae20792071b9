// Package progress is one rank's lock, and the one way in which its goroutines wait.
//
// The lock guards all of the engine's parts. There is no progress thread: whichever
// goroutine waits in the library advances everything that is pending, and a timer
// stands in while none does. Methods expect the lock to be held unless they say otherwise.
//
// All times come from package time, so a test injects its clock with testing/synctest.
package progress

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Effort says how hard a sweep tries to empty the transports. A frame that cannot be
// used yet is better left there, which saves a copy, but a later one may be what the
// rank is waiting for.
type Effort uint8

// The efforts.
const (
	// Unattended is the timer's: the program is elsewhere, so none of its ops may run.
	Unattended Effort = iota
	// Lazy leaves long frames that the collective in progress will take in its turn.
	Lazy
	// Thorough takes every frame.
	Thorough
)

// Driver is the rest of the engine, as the loop sees it.
type Driver interface {
	// Sweep advances everything that is pending, once.
	Sweep(Effort)
	// Moves counts the frames of payload that have been sent or taken.
	Moves() uint64
	// Idle is called while nothing has moved for the given time.
	Idle(now, quiet time.Duration)
	// Blame returns the ranks that hold a wait up.
	Blame(*diagnose.Wait) []int
	// Blocked reports whether something waits for room in a transport.
	Blocked() bool
	// Unfinished reports whether anything needs sweeps although no goroutine waits for it.
	Unfinished() bool
	// Panicked ends all calls after the job has failed in the middle of one.
	Panicked(*fault.Error)
}

// Session is what a loop is given for one Run.
type Session struct {
	Context context.Context
	// Endless says that nothing but the job's failure ends Context.
	Endless bool
	Log     *slog.Logger
	// Fail ends the job. It is called without the lock.
	Fail func(*fault.Error)
	// Remote says that some peers cannot wake the rank.
	Remote bool
	// Meanwhile, unless nil, advances another library's transfers. A long wait keeps calling it,
	// on its own goroutine and without the lock.
	Meanwhile func()
}

// Loop is one rank's. It outlasts a Run.
type Loop struct {
	mu sync.Mutex
	// contenders counts goroutines blocked on mu, for which a spinning holder makes way.
	contenders atomic.Int32
	// fatal is set once, when the job fails.
	fatal    atomic.Pointer[fault.Error]
	observer atomic.Pointer[observe.Observer]
	live     bool
	// handling says that a handler is running, without the lock.
	handling bool
	// calls counts the sends, receives, collectives and handlers that have begun, and
	// handlerCall is its value for the latest handler.
	calls, handlerCall uint64

	rank       int
	goroutines bool // the ranks share a process
	driver     Driver
	bell       transport.Bell
	origin     time.Time
	session    Session
	machine    machine.Machine

	waiting
	sleeping
	account
	standIn
}

// New returns the loop of a rank, which peers wake through bell.
func New(rank int, goroutines bool, bell transport.Bell, driver Driver) *Loop {
	return &Loop{rank: rank, goroutines: goroutines, bell: bell, driver: driver, origin: time.Now()}
}

// Begin starts a Run.
func (l *Loop) Begin(s Session) {
	l.session, l.live = s, true
	l.SetMachine(machine.Unsurveyed)
	l.startTimer()
}

// End makes all further calls fail.
func (l *Loop) End() {
	l.live = false
	l.Observe(nil)
	l.timer.Stop()
}

// Lock takes the rank's lock.
func (l *Loop) Lock() {
	if !l.mu.TryLock() {
		l.contend()
	}
}

// Enter is Lock for a send, a receive or a collective. It shows that the rank is not
// held up by the waits that began before.
func (l *Loop) Enter() {
	l.Lock()
	l.calls++
}

func (l *Loop) contend() {
	l.contenders.Add(1)
	l.mu.Lock()
	l.contenders.Add(-1)
}

// Unlock wakes the sleepers whose wait is over, sets the timer if work is left
// unfinished, and releases the lock. Nothing else wakes a sleeper but a frame.
func (l *Loop) Unlock() {
	if len(l.sleepers) > 0 || l.reminded {
		l.handOff()
	}
	l.mu.Unlock()
}

// Unlocked calls the program's code without the lock.
func (l *Loop) Unlocked(f func()) {
	l.Unlock()
	defer l.Lock()
	f()
}

// Calls grows whenever a call begins, or a long wait begins or ends.
func (l *Loop) Calls() uint64 { return l.calls + l.serials }

// Contended reports whether another goroutine is waiting for the lock.
func (l *Loop) Contended() bool { return l.contenders.Load() > 0 }

// Rank returns the world rank. It needs no lock.
func (l *Loop) Rank() int { return l.rank }

// Goroutines reports whether the ranks share a process.
func (l *Loop) Goroutines() bool { return l.goroutines }

// Guest reports whether the rank serves a program that also waits in another library.
func (l *Loop) Guest() bool { return l.session.Meanwhile != nil }

// Now reads the monotonic clock alone, at half the cost of time.Now.
func (l *Loop) Now() time.Duration { return time.Since(l.origin) }

// Context returns the Run's context.
func (l *Loop) Context() context.Context { return l.session.Context }

// Log returns the rank's logger.
func (l *Loop) Log() *slog.Logger { return l.session.Log }

// Machine returns what is known of the hardware.
func (l *Loop) Machine() *machine.Machine { return &l.machine }

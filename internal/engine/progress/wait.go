package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// A wait spins, then yields its core, then sleeps. The times count from the last
// frame that moved.
const (
	spinPolls = 256
	// A fast path looks this often at one slot, and on a crowded machine yields each time.
	spinGlances, crowdedGlances = 4096, 16

	yieldAfter = 20 * time.Microsecond
	sleepAfter = time.Millisecond
	// meanwhileAfter is when a wait begins to call Session.Meanwhile.
	meanwhileAfter = 5 * time.Microsecond
	// crowdedTurns is how often a wait yields a crowded core before it sleeps,
	// however soon that is. A yield may come straight back although other ranks
	// want the core: Linux can schedule each session as a group, and MPICH starts
	// every rank in a session of its own.
	crowdedTurns = 32
	// ranksPerStretch is the most ranks to a core at which yielding pays. With more,
	// waits sleep at once, and all intervals stretch with the time that a round takes.
	ranksPerStretch = 16

	// thoroughEvery bounds how long other traffic can keep a wait from the frames
	// behind one that it has left.
	thoroughEvery = 10 * time.Millisecond
	// sweepEvery is how many quick waits may pass without a look at the peers
	// that they did not wait for.
	sweepEvery = 64
)

// Task is what a goroutine can wait for.
type Task interface {
	// Poll makes what progress it can cheaply, and reports Ready.
	Poll() bool
	// Ready reports whether the wait is over. Any goroutine may ask.
	Ready() bool
}

// Call is a task on which a call of the program's is blocked. Abandon makes it Ready.
type Call interface {
	Task
	Subject
}

// Condition is a Task that sweeps alone bring about.
type Condition func() bool

// Poll implements Task.
func (c Condition) Poll() bool { return c() }

// Ready implements Task.
func (c Condition) Ready() bool { return c() }

type waiting struct {
	spins, glances, turns int
	stretch               time.Duration

	waiters int // goroutines that are past spinning
	// watchers are the waiters in Watch.
	watchers          int
	helpers           int // goroutines that the library has started for the program
	quickWaits, polls uint
}

// SetMachine suits waiting to the hardware.
func (l *Loop) SetMachine(m machine.Machine) {
	l.machine, l.stretch = m, time.Duration(max((m.Crowding+ranksPerStretch-1)/ranksPerStretch, 1))
	l.spins, l.glances, l.turns = 0, 0, crowdedTurns
	switch {
	case l.stretch > 1:
		l.turns = 0
	case l.session.Remote && m.Crowded():
	case m.Crowded():
		l.glances = crowdedGlances
	default:
		l.spins, l.glances = spinPolls, spinGlances
	}
}

// Spins returns how often a wait polls before it does anything else.
func (l *Loop) Spins() int { return l.spins }

// Glances returns how often a fast path looks for a frame before it waits properly.
func (l *Loop) Glances() int { return l.glances }

// YieldFor gives the core away until a frame has come, that many times at most, and reports
// whether one has. The port is that of a world rank.
func (l *Loop) YieldFor(port transport.Port, rank, turns int) bool {
	if ob := l.Observer(); ob != nil && turns > 0 && !port.Await(0) {
		defer ob.Resume(ob.Stall(rank), observe.Throughout)
	}
	for ; !port.Await(0); turns-- {
		if turns == 0 || !l.GiveWay() {
			return false
		}
	}
	return true
}

// Stretch returns the factor by which intervals are longer on this machine.
func (l *Loop) Stretch() time.Duration { return l.stretch }

// Slow reports whether some wait is past spinning.
func (l *Loop) Slow() bool { return l.waiters > 0 }

// Idle lets a caller that has long been busy to no end have its wait looked at.
func (l *Loop) Idle(age time.Duration) { l.driver.Idle(l.Now(), age) }

// Helpers returns how many goroutines the library is running for the program.
func (l *Loop) Helpers() int { return l.helpers }

// Go runs f on such a goroutine, and then done under the lock, as fault.Guard does.
func (l *Loop) Go(f func() error, done func(err error, returned bool)) {
	l.helpers++
	go fault.Guard(f, func(err error, returned bool) {
		l.Lock()
		defer l.Unlock()
		l.helpers--
		done(err, returned)
	})
}

// Sweep advances everything that is pending, once.
func (l *Loop) Sweep(effort Effort) { l.driver.Sweep(effort) }

// Tick sweeps once in a given number of calls, a power of two, for calls that may never have to wait.
func (l *Loop) Tick(every uint) {
	l.quickWaits++
	if l.quickWaits&(every-1) == 0 {
		l.driver.Sweep(Lazy)
	}
}

// Wait returns when c is Ready, and abandons it if that is Interrupted. A long wait is
// listed under e.
func (l *Loop) Wait(ctx context.Context, c Call, e *Entry) {
	if l.spin(c) {
		return
	}
	confidence := Foreground
	if l.InBackground(ctx) {
		confidence = Background
	}
	l.List(ctx, e, c, confidence)
	defer l.Unlist(e)
	if !l.waitLong(ctx, c, e, true) {
		c.Abandon(l.Interruption(ctx, c.Describe()))
	}
}

// Await is Wait for a task that is not listed, and that may become Ready by itself. It
// reports false if it was Interrupted.
func (l *Loop) Await(ctx context.Context, t Task) bool { return l.AwaitListed(ctx, t, nil) }

// AwaitListed is Await for a task that its owner has listed under e.
func (l *Loop) AwaitListed(ctx context.Context, t Task, e *Entry) bool {
	return l.spin(t) || l.waitLong(ctx, t, e, false)
}

// Outlast is Await for what ends by itself, even after the job has failed.
func (l *Loop) Outlast(t Task) { l.waitLong(nil, t, nil, false) } //nolint:staticcheck // nothing interrupts it

func (l *Loop) spin(t Task) bool {
	l.Tick(sweepEvery)
	for range l.spins {
		if t.Poll() {
			return true
		}
		if l.waiters > 0 || l.Contended() {
			break
		}
	}
	return false
}

// waitLong is interrupted unless ctx is nil. e may be nil. woken says that only a frame or
// another goroutine can make t ready.
func (l *Loop) waitLong(ctx context.Context, t Task, e *Entry, woken bool) (ready bool) {
	l.waiters++
	defer func() { l.waiters-- }()
	var observed observedWait
	if ob := l.Observer(); ob != nil {
		observed.begin(ob, e)
		defer observed.end(l, ob)
	}
	began := l.Now()
	if e != nil && e.since == 0 {
		e.since = began
	}
	moves, moved, last, swept := l.driver.Moves(), began, began, began
	for effort, turns, frozen := Lazy, 0, 0; ; turns++ {
		if t.Poll() {
			return true
		}
		if l.live && l.turns > 0 { // otherwise the sweep before a sleep will do
			l.driver.Sweep(effort)
		}
		if t.Ready() {
			return true
		}
		if ctx != nil && l.Interrupted(ctx) {
			return false
		}
		now := l.Now()
		if m := l.driver.Moves(); m != moves {
			moves, moved, turns = m, now, 0
		}
		// A clock that stands still, as a test's does, moves only once all sleep.
		frozen++
		if now != last {
			last, frozen = now, 0
		}
		if e != nil && e.callers == nil && now-e.since >= l.locateAfter() {
			l.locate(e)
		}
		quiet := now - moved
		if age := now - began; l.live && age > diagnose.LongestInterval*l.stretch { // the moves may all be others'
			l.driver.Idle(now, age)
		} else if l.live && (quiet >= yieldAfter || turns >= l.turns) {
			l.driver.Idle(now, quiet)
		}
		outOfTurns := turns >= l.turns && (l.machine.Crowded() || frozen >= l.turns)
		tired := outOfTurns || effort == Thorough && quiet > sleepAfter
		effort = Lazy
		if quiet >= sleepAfter || now-swept > thoroughEvery || tired && l.stretch > 1 {
			effort, swept = Thorough, now
		}
		if other := l.session.Meanwhile; other != nil && (tired || quiet >= meanwhileAfter) {
			l.Unlocked(other)
			tired = tired && l.machine.Crowded() // its transfers move only while it is called
		}
		if observed.observer != nil && (turns <= 1 || tired) {
			observed.follow(l)
		}
		if tired {
			l.sleep(ctx, t, e, effort, l.nap(quiet, woken), woken)
		} else {
			l.Pause(quiet)
		}
	}
}

// locateAfter is the age from which the microsecond that it takes to walk a stack is lost in a wait.
func (l *Loop) locateAfter() time.Duration { return sleepAfter * l.stretch }

// GiveWay yields the core but keeps the lock, unless another goroutine may want that.
func (l *Loop) GiveWay() bool {
	if l.waiters > 0 || l.helpers > 0 || l.Contended() {
		return false
	}
	if l.goroutines {
		runtime.Gosched()
	} else {
		machine.YieldCore()
	}
	return true
}

// Pause lets others have the lock and, if they may need it, the core.
func (l *Loop) Pause(quiet time.Duration) {
	company, crowded := l.waiters > 1 || l.helpers > 0 || l.Contended(), l.machine.Crowded()
	if !company && !crowded && quiet < yieldAfter {
		return
	}
	l.yield(company, quiet)
}

func (l *Loop) yield(company bool, quiet time.Duration) {
	crowded := l.machine.Crowded()
	l.Unlock()
	if company || l.goroutines {
		runtime.Gosched()
	}
	if !l.goroutines && crowded || quiet > yieldAfter {
		machine.YieldCore()
	}
	l.Lock()
}

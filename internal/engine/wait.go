package engine

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/fault"
)

// A wait spins, then yields its core, then sleeps. The times count from the last
// frame that moved.
const (
	spinPolls = 256
	// A sprint looks this often at one slot, and on a crowded machine yields each time.
	spinGlances, crowdedGlances = 4096, 16
	yieldAfter                  = 20 * time.Microsecond
	sleepAfter                  = time.Millisecond
	// crowdedTurns is how often a wait yields a crowded core before it sleeps,
	// however soon that is. A yield may come straight back although other ranks
	// want the core: Linux can schedule each session as a group, and MPICH starts
	// every rank in a session of its own.
	crowdedTurns = 32

	// Sleep is cut into naps, between which the context is checked. No wake-up
	// comes from MPI, so a rank with peers there naps more briefly.
	longestNap       = 10 * time.Millisecond
	longestRemoteNap = time.Millisecond

	// sweepEvery is how many quick waits may pass without a look at the peers
	// that they did not wait for.
	sweepEvery = 64
)

// task is what a goroutine can wait for.
type task interface {
	// poll makes what progress it can cheaply, and reports ready.
	poll() bool
	// ready reports whether the wait is over. It has no effects.
	ready() bool
	// subject says what the task is waiting for.
	subject() subject
}

// subject describes a wait, for probes, errors and logs.
type subject struct {
	call  string
	comm  *Comm // nil if the wait is on no communicator
	op    *op   // the collective in progress, if any
	ranks []int // world ranks
	// needs are those of ranks that must make a matching call, and anyOf says
	// that one of them would do.
	needs []int
	anyOf bool
	// warned, unless nil, is shared by waits that should be logged only once.
	warned *bool
	// deserted, unless nil, outlasts the wait: when needs were first seen to be gone.
	deserted *desertion
}

// waiting is the engine's state for the goroutines that wait.
type waiting struct {
	waiters  int
	sleepers []*sleeper
	listener *sleeper // the one that sleeps on the shared memory, not on its channel
	idle     []*sleeper
	stalls   []*stall
	// unwatched holds the transfers whose channel is in use, but that no watcher has.
	unwatched queue[*started]
	watchers  int
	joining   int // goroutines that wait for a request
	// ended counts waits that may now be over, and news counts control frames.
	ended, news uint64
	seen        uint64 // their sum, with moves, when sleepers were last checked
	probes      uint64
	quickWaits  uint
	nextSender  int
}

type sleeper struct {
	task  task
	wake  chan struct{}
	timer *time.Timer
}

// wait returns nil when t is ready, or why it gave up.
func (e *Engine) wait(ctx context.Context, t task) *fault.Error {
	if e.quickWaits++; e.quickWaits%sweepEvery == 0 {
		e.sweep(patient)
	}
	for range e.machine.spins {
		if t.poll() {
			return nil
		}
		if e.waiters > 0 || e.contenders.Load() > 0 {
			break
		}
	}
	return e.waitLong(ctx, t)
}

func (e *Engine) waitLong(ctx context.Context, t task) *fault.Error {
	e.waiters++
	var watch *stall
	defer func() {
		e.waiters--
		e.endStall(watch)
	}()

	began := now()
	moves, steps, moved, stepped := e.moves, e.steps, began, began
	if t, ok := t.(turn); ok { // a watcher's turns count as one wait
		began = t.since
	}
	if e.Trace != nil {
		defer e.traceWait(t.subject(), time.Now())
	}
	for u, turns := patient, 0; ; turns++ {
		if t.poll() {
			return nil
		}
		if e.sweep(u); t.ready() {
			return nil
		}
		if err := e.interruption(ctx, t, watch); err != nil {
			return err
		}
		clock := now()
		if e.steps != steps {
			steps, stepped, u = e.steps, clock, patient
		}
		if e.moves != moves {
			moves, moved, turns = e.moves, clock, 0
		}
		e.relieveStarved(ctx, clock)
		stalledFor := clock - stepped
		if clock-began > longestProbeInterval { // the steps may all be other goroutines'
			stalledFor = clock - began
		}
		if stalledFor > probeAfter {
			if watch == nil {
				watch = e.beginStall(t)
			}
			if err := e.investigate(watch, clock, stalledFor); err != nil {
				return err
			}
		}
		tired := u == stalled && clock-moved > sleepAfter || e.machine.crowded && turns >= crowdedTurns
		if clock-stepped > sleepAfter {
			u = stalled
		}
		if tired {
			e.sleep(t, u, max(clock-moved, sleepAfter))
		} else {
			e.pause(clock - moved)
		}
	}
}

var clockOrigin = time.Now()

// now reads the monotonic clock alone, at half the cost of time.Now.
func now() time.Duration { return time.Since(clockOrigin) }

// interruption returns why a wait must end although its task is not ready.
func (e *Engine) interruption(ctx context.Context, t task, watch *stall) *fault.Error {
	// The context is read first: a job's failure is set before it is cancelled.
	cause := ctx.Err()
	if cause == nil && e.fatal.Load() == nil && e.live {
		return nil
	}
	s := t.subject()
	if err := e.unusable(s.call); err != nil {
		return err
	}
	return e.gaveUp(s.call, watch.blame(s.ranks), cause)
}

func (e *Engine) gaveUp(call string, ranks []int, cause error) *fault.Error {
	if len(ranks) == 0 {
		return fault.New(fault.ErrCancelled, call, nil, "gave up").Because(cause)
	}
	return fault.New(fault.ErrCancelled, call, ranks, "gave up waiting for %s", fault.Ranks(ranks)).Because(cause)
}

// giveWay yields the core but keeps the lock, unless another goroutine may want that.
func (e *Engine) giveWay() bool {
	if e.waiters > 0 || e.copies > 0 || e.contenders.Load() > 0 {
		return false
	}
	if e.Causes != nil {
		runtime.Gosched()
	} else {
		yieldCore()
	}
	return true
}

// pause lets others have the lock and, if they may need it, the core.
func (e *Engine) pause(idle time.Duration) {
	company := e.waiters > 1 || e.copies > 0 || e.contenders.Load() > 0
	if !company && !e.machine.crowded && idle < yieldAfter {
		return
	}
	goroutines, crowded := e.Causes != nil, e.machine.crowded
	e.unlock()
	if company || goroutines {
		runtime.Gosched()
	}
	if !goroutines && crowded || idle > yieldAfter {
		yieldCore()
	}
	e.lock()
}

// sleep waits for a frame, for t to become ready, or for one nap.
func (e *Engine) sleep(t task, u urgency, idle time.Duration) {
	nap := min(idle, longestNap)
	if e.remote != nil {
		nap = min(idle/16, longestRemoteNap)
	}
	if len(e.idle) == 0 {
		e.idle = append(e.idle, &sleeper{wake: make(chan struct{}, 1), timer: time.NewTimer(0)})
	}
	s := e.idle[len(e.idle)-1]
	e.idle = e.idle[:len(e.idle)-1]
	s.task = t
	e.sleepers = append(e.sleepers, s)

	if e.listener == nil {
		e.listener = s
		e.listen(t, u, nap)
		e.listener = nil
	} else {
		s.timer.Reset(nap)
		e.unlock()
		select {
		case <-s.wake:
		case <-s.timer.C:
		}
		e.lock()
	}

	i := slices.Index(e.sleepers, s)
	e.sleepers = slices.Delete(e.sleepers, i, i+1)
	s.task = nil
	e.idle = append(e.idle, s)
}

// listen sleeps on the shared memory, where peers can wake the rank.
func (e *Engine) listen(t task, u urgency, nap time.Duration) {
	e.Local.Drowse(e.runnable.len() > 0 || len(e.backlogged) > 0)
	moves := e.moves
	if e.sweep(u); e.moves != moves || t.ready() || e.fatal.Load() != nil {
		e.Local.Rouse()
		return
	}
	e.unlock()
	if e.Causes == nil {
		// The system call keeps Go's only processor on a rank bound to one core.
		runtime.Gosched()
	}
	e.Local.Sleep(nap)
	e.lock()
}

// handOff wakes the sleepers that are ready, and one more if nobody else would
// notice frames. It leaves what is still unsent to the pump.
func (e *Engine) handOff() {
	if len(e.sleepers) > 0 {
		if seen := e.moves + e.ended + e.news; seen != e.seen {
			e.seen = seen
			for i, s := range e.sleepers {
				if s.task.ready() {
					e.wakeSleeper(i)
				}
			}
		}
		if e.waiters == len(e.sleepers) && e.listener == nil {
			e.wakeSleeper(0)
		}
	}
	if !e.pumpSoon && e.waiters == 0 && (e.transfers > 0 || e.unsent()) {
		e.armPump()
	}
}

func (e *Engine) wakeSleeper(i int) {
	if e.sleepers[i] == e.listener {
		e.Local.Rouse()
		return
	}
	select {
	case e.sleepers[i].wake <- struct{}{}:
	default:
	}
}

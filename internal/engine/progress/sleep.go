package progress

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/pool"
)

// Sleep is cut into naps, after which a wait looks at its context and at its diagnosis.
// No wake-up comes from MPI, so a rank with peers there naps more briefly.
const (
	usualNap         = 10 * time.Millisecond
	longestRemoteNap = time.Millisecond
)

type sleeping struct {
	sleepers []*sleeper
	// listener is the one that sleeps on the bell, where peers can wake the rank. The
	// others sleep on their channels.
	listener *sleeper
	spare    pool.Records[sleeper]
}

type sleeper struct {
	task  Task
	entry *Entry // or nil
	wake  chan struct{}
	timer *time.Timer
}

// nap returns how long to sleep. woken says that whatever ends the wait also ends the nap.
func (l *Loop) nap(quiet time.Duration, woken bool) time.Duration {
	quiet = max(quiet, sleepAfter*l.stretch)
	if l.session.Remote || l.Guest() {
		return min(quiet/16, longestRemoteNap)
	}
	nap := min(quiet, usualNap*l.stretch)
	if woken && l.goroutines { // a futex does not follow the context
		nap = max(nap, min(quiet/8, diagnose.LongestInterval))
	}
	return nap
}

// sleep waits for a frame, for t to become ready, or for one nap.
func (l *Loop) sleep(ctx context.Context, t Task, e *Entry, effort Effort, nap time.Duration, woken bool) {
	var done <-chan struct{}
	if ctx != nil {
		done = ctx.Done()
	}
	if _, ok := t.(*watched); ok {
		nap = watchingNap(nap)
	}
	s := l.spare.Get()
	if s.wake == nil {
		s.wake, s.timer = make(chan struct{}, 1), time.NewTimer(nap)
	}
	s.task, s.entry, l.sleepers = t, e, append(l.sleepers, s)
	if l.listener == nil {
		l.listener = s
		l.listen(t, effort, nap, done)
		l.listener = nil
	} else if !t.Ready() {
		s.timer.Stop()
		if !woken { // otherwise the listener naps for it
			s.timer.Reset(nap)
		}
		l.Unlock()
		select {
		case <-s.wake:
		case <-s.timer.C:
		case <-done:
		}
		l.Lock()
	}
	i := slices.Index(l.sleepers, s)
	l.sleepers, s.task, s.entry = slices.Delete(l.sleepers, i, i+1), nil, nil
	l.spare.Keep(s)
}

func (l *Loop) listen(t Task, effort Effort, nap time.Duration, done <-chan struct{}) {
	failed := l.fatal.Load()
	l.bell.Drowse(l.driver.Blocked())
	moves := l.driver.Moves()
	if l.live {
		l.driver.Sweep(effort)
	}
	// A job that fails from here on finds the bell armed.
	if l.driver.Moves() != moves || t.Ready() || failed != l.fatal.Load() || failed != nil && done != nil {
		l.bell.Rouse()
		return
	}
	l.Unlock()
	if !l.goroutines {
		// The system call keeps Go's only processor on a rank bound to one core.
		runtime.Gosched()
	}
	l.bell.Sleep(nap, done)
	l.Lock()
}

// Wake ends the listener's nap, because there is something new to look at.
func (l *Loop) Wake() {
	if l.listener != nil {
		l.bell.Rouse()
	}
}

// handOff wakes the sleepers that are ready, and one more if nobody else would notice
// frames. It leaves what is unfinished to the timer.
func (l *Loop) handOff() {
	for _, s := range l.sleepers {
		if s.task.Ready() {
			l.wake(s)
		}
	}
	if len(l.sleepers) > 0 && l.waiters == len(l.sleepers) && l.listener == nil {
		l.wake(l.sleepers[0])
	}
	if l.reminded && !l.soon && l.waiters == 0 {
		l.setTimerIfUnfinished()
	}
}

func (l *Loop) wake(s *sleeper) {
	if s == l.listener {
		l.bell.Rouse()
		return
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

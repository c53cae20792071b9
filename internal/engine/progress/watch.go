package progress

import "time"

// watched is a Task that something outside the library ends, without waking anybody.
type watched struct {
	loop *Loop
	look func() bool
	over bool
}

func (w *watched) Poll() bool {
	w.loop.Unlock()
	over := w.look()
	w.loop.Lock()
	w.over = over
	return w.Ready()
}

func (w *watched) Ready() bool { return w.over || !w.loop.live }

const longestWatchingNap = 200 * time.Microsecond

// watchingNap shortens a nap, so that it adds little to the wait.
func watchingNap(nap time.Duration) time.Duration {
	return min(max(nap/32, yieldAfter), longestWatchingNap)
}

// Watch is Outlast for work outside the library, such as a device's. It is called without
// the lock, and calls look without it until that returns true, also after the Run's end.
func (l *Loop) Watch(look func() bool) {
	for range spinPolls / 8 {
		if look() {
			return
		}
	}
	w := &watched{loop: l, look: look}
	l.Lock()
	if l.live {
		l.watchers++
		l.Outlast(w)
		l.watchers--
	}
	over := w.over
	l.Unlock()
	for ; !over; over = look() {
		time.Sleep(longestWatchingNap)
	}
}

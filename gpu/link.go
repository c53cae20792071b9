package gpu

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/nccl"
)

var errAborted = errors.New("the NCCL communicator was aborted for another call")

// link is the NCCL communicator of some leaders. All communicators with those
// leaders use it, in turn.
type link struct {
	cuda    cuda.Context
	comm    nccl.Comm
	aborted atomic.Bool
}

// use calls f, which calls NCCL.
func (l *link) use(f func() error) error {
	if l.aborted.Load() {
		return errAborted
	}
	return l.cuda.Do(f)
}

// abort follows a failure, which says more than its own would.
func (l *link) abort() {
	if !l.aborted.Swap(true) {
		_ = l.cuda.Do(l.comm.Abort)
	}
}

// working returns the team's link, or nil if it has none or that was aborted.
func (t *team) working() *link {
	if l := t.link.Load(); l != nil && !l.aborted.Load() {
		return l
	}
	return nil
}

// relink makes a new link if any leader lacks one. All ranks call it, the leaders
// in their turn.
func (c *call) relink() error {
	d, t := c.device, c.team
	lacking, err := c.highest(flag(t.leads() && t.working() == nil))
	if err != nil || lacking[0] == 0 {
		return err
	}
	var id nccl.ID
	if t.rank == 0 {
		if err := d.cuda.Do(func() (err error) { id, err = d.nccl.NewID(); return err }); err != nil {
			return err
		}
	}
	var ids []nccl.ID
	if err := gather(c, &ids, 1, id); err != nil || !t.leads() {
		return err
	}
	if old := t.working(); old != nil {
		old.abort()
	}
	l, err := c.join(ids[0])
	if err != nil {
		return err
	}
	d.comm.Log().Debug("made an NCCL communicator", slog.Any("ranks", t.leaders))
	t.link.Store(l)
	return nil
}

// join cannot interrupt NCCL, so it leaves a goroutine to clean up if it must end.
func (c *call) join(id nccl.ID) (*link, error) {
	d, t, l, joined := c.device, c.team, &link{cuda: c.device.cuda}, make(chan struct{})
	var failure error
	d.joining.Add(1)
	go func() {
		defer close(joined)
		failure = d.cuda.Do(func() (err error) {
			l.comm, err = d.nccl.Join(id, t.gpu(), len(t.gpus))
			return err
		})
	}()
	if err := c.awaitSignal(joined); err != nil {
		go func() {
			defer d.joining.Add(-1)
			if <-joined; failure == nil {
				l.abort()
			}
		}()
		return nil, err
	}
	d.joining.Add(-1)
	return l, failure
}

// awaitSignal waits for a channel that depends on the other leaders.
func (c *call) awaitSignal(done <-chan struct{}) error {
	for ticks := (<-chan time.Time)(nil); ; {
		select {
		case <-done:
			return nil
		default:
		}
		if err := c.attend(c.team.partners); err != nil {
			return err
		}
		if ticks == nil {
			ticks = time.Tick(time.Millisecond)
		}
		select {
		case <-done:
			return nil
		case <-ticks:
		}
	}
}

// drive has enqueue queue work through the call's link, and waits for that. If
// either fails or is interrupted, it aborts the link.
func (c *call) drive(enqueue func() error) error {
	d, l := c.device, c.link
	err := d.watchdog.guard(c, enqueue)
	if c.interruption != nil {
		err = c.interruption
	} else if err == nil {
		// NCCL's failures need no quick answer, and asking would slow the poll.
		err = c.awaitWhile(c.team.partners, l.comm.Err, func() (bool, error) { return d.cuda.Idle(c.lane.stream) })
	}
	if err != nil {
		err = c.abort(err)
		c.drain()
	}
	return err
}

// abort tells the other ranks why first: they will see the connections close. For
// the same reason, what another rank has told goes before NCCL's own error.
func (c *call) abort(err error) error {
	err = c.comm.Abandon(c.comm.DeviceError(c.name, cmp.Or(c.attend(c.team.partners), err)), true)
	if !c.link.aborted.Load() {
		c.link.abort()
		c.comm.Log().Debug("aborted an NCCL communicator", slog.Any("ranks", c.team.leaders))
	}
	return err
}

// watchdog looks after a call that is stuck inside NCCL, as the first on a link is
// until its peers connect. A timer for each call would cost a system call.
type watchdog struct {
	mu      sync.Mutex
	inside  *call
	guards  uint64 // counts them
	running bool
}

// guard calls f, and aborts c if that takes long and c must end.
func (w *watchdog) guard(c *call, f func() error) error {
	w.mu.Lock()
	w.inside = c
	if w.guards++; !w.running {
		w.running = true
		go w.run(&c.device.closed)
	}
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.inside = nil
	}()
	return f()
}

func (w *watchdog) run(closed *atomic.Bool) {
	const period, idlePeriods = 100 * time.Millisecond, 100
	for seen, idle, running := uint64(0), 0, true; running; idle++ {
		time.Sleep(period)
		w.mu.Lock()
		if c := w.inside; w.guards == seen && c != nil && c.interruption == nil {
			if err := c.attend(c.team.partners); err != nil {
				c.interruption = c.abort(err)
			}
		}
		if w.guards != seen {
			idle = 0
		}
		w.running = w.inside != nil || idle < idlePeriods && !closed.Load()
		seen, running = w.guards, w.running
		w.mu.Unlock()
	}
}

// destroyLinks reports false if NCCL is still waiting for ranks that have not
// closed their devices.
func (d *Device) destroyLinks() (gone bool, err error) {
	const patience = 2 * time.Second
	results := make(chan error, len(d.links))
	for _, slot := range d.links {
		go func() {
			if l := slot.Load(); l != nil {
				results <- l.use(l.comm.Destroy)
			} else {
				results <- nil
			}
		}()
	}
	deadline := time.After(patience)
	for range d.links {
		select {
		case result := <-results:
			if !errors.Is(result, errAborted) {
				err = errors.Join(err, result)
			}
		case <-deadline:
			return false, err
		}
	}
	return true, err
}

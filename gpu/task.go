package gpu

import (
	"cmp"
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"time"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/internal/cuda"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
)

// task is what collectives and transfers have in common: they follow the
// program's work, queue their own on a lane, and wait without blocking the rank.
type task struct {
	device *Device
	name   string
	// follows holds the events to wait for, and pooled those that are the device's.
	follows, pooled []cuda.Event
	markErr         error

	ctx  untilClosed
	comm *engine.Comm
	lane *lane
	// borrowing says that other ranks wait, in their next collective, for this one
	// to be done with their buffers.
	borrowing bool
}

// untilClosed lets Close end a wait in the engine, which polls Err.
type untilClosed struct {
	context.Context
	device *Device
}

func (c *untilClosed) Err() error {
	if c.device.closed.Load() {
		return errClosed
	}
	return c.Context.Err()
}

// mark notes how far the program's streams have got.
func (t *task) mark(operands ...operand) {
	t.markErr = t.device.use(func() error {
		var few [4]cuda.Stream
		streams := few[:0]
		for _, o := range operands {
			for _, v := range o.views {
				if v.after != 0 {
					t.follows = append(t.follows, v.after)
				} else if !slices.Contains(streams, v.stream) {
					streams = append(streams, v.stream)
					if err := t.markStream(v.stream); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

func (t *task) markStream(s cuda.Stream) error {
	d := t.device
	if idle, err := d.cuda.Idle(s); idle || err != nil {
		return err
	}
	e, err := d.takeEvent()
	if err != nil {
		return err
	}
	t.follows, t.pooled = append(t.follows, e), append(t.pooled, e)
	return d.cuda.Record(e, s)
}

// perform calls f once the marked work is done. Nothing that f queued on the lane
// is left when it returns.
func (t *task) perform(ctx context.Context, comm *engine.Comm, f func() error) *fault.Error {
	d := t.device
	t.ctx, t.comm = untilClosed{ctx, d}, comm
	err := d.use(func() (err error) {
		defer d.returnEvents(t.pooled)
		if t.markErr != nil {
			return t.markErr
		}
		for _, e := range t.follows {
			if err := t.await(nil, func() (bool, error) { return d.cuda.Reached(e) }); err != nil {
				return err
			}
		}
		if t.lane, err = d.takeLane(); err != nil {
			return err
		}
		defer d.returnLane(t.lane)
		if err = f(); err != nil {
			t.drain()
		}
		return err
	})
	if err == nil {
		return nil
	}
	return comm.DeviceError(t.name, err)
}

// drain waits for the lane after a failure, which says more than its own would.
func (t *task) drain() { _ = t.device.cuda.Synchronize(t.lane.stream) }

// finish waits for the work on the lane.
func (t *task) finish() error {
	return t.await(nil, func() (bool, error) { return t.device.cuda.Idle(t.lane.stream) })
}

// launch queues the lane's pass.
func (t *task) launch() error {
	d, l := t.device, t.lane
	return d.kernels.Launch(&l.pass, l.stream, func(bytes int) (cuda.Pointer, error) { return l.table.reserve(d, bytes, l.stream) })
}

// A wait spins, as the driver's own does, and looks up now and then. It takes
// naps instead once it is long, or if enough others spin.
const (
	attendEvery  = 500 * time.Microsecond
	spinLimit    = 50 * time.Millisecond
	nap          = 200 * time.Microsecond
	mostSpinners = 2
)

// await polls until done. ranks, unless nil, are the world ranks that it depends on.
func (t *task) await(ranks []int, done func() (bool, error)) error {
	return t.awaitWhile(ranks, func() error { return nil }, done)
}

// awaitWhile also ends if healthy fails, which it asks less often.
func (t *task) awaitWhile(ranks []int, healthy func() error, done func() (bool, error)) error {
	spinners := &t.device.spinners
	spinners.Add(1)
	defer spinners.Add(-1)
	for began, due := time.Now(), attendEvery; ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		waited := time.Since(began)
		if waited < due && (waited < nap || spinners.Load() <= mostSpinners) {
			continue
		}
		if err := cmp.Or(t.attend(ranks), healthy()); err != nil {
			return err
		}
		if waited < spinLimit && spinners.Load() <= mostSpinners {
			due = waited + attendEvery
			goruntime.Gosched()
			continue
		}
		spinners.Add(-1)
		time.Sleep(nap)
		spinners.Add(1)
	}
}

// attend returns why the task must end, if so.
func (t *task) attend(ranks []int) error {
	if len(ranks) == 0 {
		ranks = []int{t.device.rank}
	}
	return t.comm.Attend(&t.ctx, t.name, ranks, t.borrowing)
}

// lane is what one task at a time needs on the GPU.
type lane struct {
	cuda           cuda.Context
	stream         cuda.Stream
	table, scratch room
	pass           fused.Pass
	pinned         []byte
}

func (d *Device) takeLane() (*lane, error) {
	d.mu.Lock()
	if last := len(d.lanes) - 1; last >= 0 {
		defer d.mu.Unlock()
		l := d.lanes[last]
		d.lanes = d.lanes[:last]
		return l, nil
	}
	d.mu.Unlock()
	stream, err := d.cuda.NewStream(true)
	return &lane{cuda: d.cuda, stream: stream}, err
}

func (d *Device) returnLane(l *lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lanes = append(d.lanes, l)
}

// pin returns at least the given bytes of pinned memory.
func (l *lane) pin(bytes int) (memory []byte, err error) {
	if len(l.pinned) < bytes {
		if err = l.unpin(); err == nil {
			l.pinned, err = l.cuda.AllocPinned(grown(bytes))
		}
	}
	return l.pinned, err
}

func (l *lane) unpin() (err error) {
	if l.pinned != nil {
		err = l.cuda.FreePinned(l.pinned)
	}
	l.pinned = nil
	return err
}

// destroy leaves the rooms, which are among the device's allocations.
func (l *lane) destroy() error { return errors.Join(l.unpin(), l.cuda.DestroyStream(l.stream)) }

func (d *Device) takeEvent() (cuda.Event, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.idleEvents) - 1; last >= 0 {
		e := d.idleEvents[last]
		d.idleEvents = d.idleEvents[:last]
		return e, nil
	}
	e, err := d.cuda.NewEvent()
	if err == nil {
		d.events = append(d.events, e)
	}
	return e, err
}

func (d *Device) returnEvents(events []cuda.Event) {
	if len(events) > 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.idleEvents = append(d.idleEvents, events...)
	}
}

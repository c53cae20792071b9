// Package tail looks after the work that stream-ordered calls leave on the program's streams.
// Each call's follows the last's, so one event marks the end of all.
//
// Recording that takes a third as long as NCCL's own call. So while all calls are on the device's
// stream, whose order serves as well, it is left until somebody needs the event. The event then
// also covers the program's kernels since the last call.
package tail

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/gpu/internal/link"
	"github.com/tutti/tutti/gpu/internal/work"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/fault"
)

// lookEvery is how often outstanding work is looked at. The program may be waiting for it in
// the driver, which a kernel whose peer has failed would never let it leave.
const lookEvery = 10 * time.Millisecond

// Tail is safe for concurrent use, but only the call whose turn it is may queue through it.
// A nil one never has any work.
type Tail struct {
	station *work.Station
	event   accel.Event
	signals

	// pending is set from a Record until its work is known to be over.
	pending atomic.Bool
	// failure has yet to be reported.
	failure atomic.Pointer[error]
	// stuck says that a stream waits for a process that has died.
	stuck atomic.Bool
	// aborting counts the links that have yet to end.
	aborting atomic.Int32

	mu     sync.Mutex
	stream accel.Stream // of the latest work
	// unrecorded says that the event is behind that work, and several that it must never be again.
	unrecorded, several bool
	links               []*link.Link // that pending work uses
	timer               *time.Timer
	armed               bool
}

// New returns the tail of a station.
func New(s *work.Station) (*Tail, error) {
	event, err := s.TakeEvent()
	return &Tail{station: s, event: event}, err
}

// Follow has a stream's later work wait for all that calls have left.
func (t *Tail) Follow(s accel.Stream) error {
	if t == nil {
		return nil
	}
	// Another library's stream could have been destroyed, and its handle used again.
	own := s == t.station.Stream
	if own && s == t.stream {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.several = t.several || !own; !t.pending.Load() {
		return nil
	}
	if err := t.record(); err != nil {
		return err
	}
	return t.station.GPU.Follow(s, t.event)
}

// Expect precedes a call that will Follow on a stream of its own, once the program has gone on.
func (t *Tail) Expect() error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.several = true
	return t.record()
}

func (t *Tail) record() error {
	if !t.unrecorded {
		return nil
	}
	t.unrecorded = false
	return t.station.GPU.Record(t.event, t.stream)
}

// Record ends a call's work on a stream that follows the tail. Its link may be nil.
func (t *Tail) Record(s accel.Stream, l *link.Link) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stream, t.unrecorded = s, true; t.several {
		if err := t.record(); err != nil {
			return err
		}
	}
	if l != nil && !slices.Contains(t.links, l) {
		t.links = append(t.links, l)
	}
	t.pending.Store(true)
	if !t.armed {
		t.armed, t.timer = true, time.AfterFunc(lookEvery, t.tick)
	}
	return nil
}

func (t *Tail) tick() {
	if t.station.Enter() != nil { // Close looks from now on
		return
	}
	defer t.station.Leave()
	t.Look()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.armed = t.pending.Load(); t.armed {
		t.timer.Reset(lookEvery)
	}
}

// Look reports whether the work is over. It aborts the links that have failed.
func (t *Tail) Look() (over bool) {
	if t == nil || !t.pending.Load() {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.record()
	if err == nil {
		over, err = t.station.GPU.Reached(t.event)
	}
	t.fail(err)
	t.links = slices.DeleteFunc(t.links, func(l *link.Link) bool {
		broken := cmp.Or(l.Broken(), err)
		if broken == nil && !over {
			_, broken = l.Ready()
		}
		if broken != nil {
			t.fail(broken)
			t.abort(l, broken)
		}
		return over || broken != nil
	})
	if !over && t.station.Bereaved() {
		t.fail(t.station.Comm.JobFailure())
		t.stuck.Store(true)
	}
	over = (over || err != nil) && t.aborting.Load() == 0 || t.stuck.Load()
	t.pending.Store(!over)
	return over
}

// abort does not wait. NCCL waits for the whole GPU, where another link's kernel may spin until
// this look or a later one aborts that too.
func (t *Tail) abort(l *link.Link, why error) {
	l.Condemn(why)
	t.aborting.Add(1)
	go func() {
		defer t.aborting.Add(-1)
		l.Abort(why)
	}()
}

func (t *Tail) fail(cause error) {
	if cause != nil {
		t.failure.CompareAndSwap(nil, &cause)
	}
}

// Stuck reports whether some stream will never be done, so that the driver must not be made to wait.
func (t *Tail) Stuck() bool { return t != nil && t.stuck.Load() }

// Failure returns what earlier work has failed with as the error of a call: once, unless it is Stuck.
func (t *Tail) Failure(call string) error {
	if t == nil || t.failure.Load() == nil {
		return nil
	}
	cause, rank := t.failure.Load(), t.station.Rank
	if cause == nil || !t.Stuck() && !t.failure.CompareAndSwap(cause, nil) {
		return nil
	}
	return fault.New(fault.ErrPeerFailed, call, []int{rank}, "an earlier stream-ordered call has failed on rank %d", rank).Because(*cause)
}

// Wait returns the Failure once no work is left, or else the first error of interrupted.
func (t *Tail) Wait(call string, interrupted func() error) (err error) {
	if !t.Look() {
		t.station.Comm.Watch(func() bool {
			if t.Look() {
				return true
			}
			err = interrupted()
			return err != nil
		})
	}
	if err != nil {
		return err
	}
	return t.Failure(call)
}

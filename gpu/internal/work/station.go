// Package work is how a rank's calls use its GPU: they follow the program's work, queue their
// own on streams of the library's, and wait for it as the rank waits for anything else.
package work

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
)

// ErrClosed is the error of using a station that has been shut.
var ErrClosed = &fault.Error{Kind: fault.ErrClosed, Call: "gpu", Detail: "the device is closed"}

// Station is one rank's GPU. It is safe for concurrent use, once its exported fields are set.
type Station struct {
	GPU  accel.Context
	Info accel.Info
	// Comm opened it, and Rank is this one's in the world.
	Comm *engine.Comm
	Rank int
	// Stream is that of the buffers that it allocates.
	Stream  accel.Stream
	Heap    vram.Heap
	Kernels fused.Compiled

	// Whatever uses the GPU holds inUse for reading, and ends soon once closed is set.
	inUse  sync.RWMutex
	closed atomic.Bool
	// opened ends after closed is set.
	opened context.Context
	close  context.CancelFunc
	// used is when this process was last known to have the GPU, by the host's clock.
	used atomic.Int64

	mu         sync.Mutex
	lanes      []*Lane // the idle ones
	events     []accel.Event
	idleEvents []accel.Event
}

// Open begins the station of a rank of c.
func (s *Station) Open(c *engine.Comm) {
	s.Comm, s.Rank = c, c.WorldRanks()[c.Rank()]
	s.opened, s.close = context.WithCancel(context.Background())
}

// Closed reports whether s has been shut.
func (s *Station) Closed() bool { return s.closed.Load() }

// Enter keeps the station open until Leave, unless it fails.
func (s *Station) Enter() error {
	if !s.inUse.TryRLock() { // only Shut writes
		return ErrClosed
	}
	if s.closed.Load() {
		s.Leave()
		return ErrClosed
	}
	return nil
}

// Leave follows an Enter that has succeeded, on any goroutine.
func (s *Station) Leave() { s.inUse.RUnlock() }

// Use runs f between Enter and Leave.
func (s *Station) Use(f func() error) error {
	if err := s.Enter(); err != nil {
		return err
	}
	defer s.Leave()
	return f()
}

// Shut ends all uses, and waits for that. It reports false if it had been called before.
func (s *Station) Shut() bool {
	if s.closed.Swap(true) {
		return false
	}
	s.close()
	s.inUse.Lock() // for good
	return true
}

// Release frees all that a station holds once it is shut, but for its context.
func (s *Station) Release() error {
	errs := []error{s.Heap.Close()}
	for _, l := range s.lanes {
		errs = append(errs, l.unpin(), s.GPU.DestroyStream(l.Stream))
	}
	for _, e := range s.events {
		errs = append(errs, s.GPU.DestroyEvent(e))
	}
	if s.Stream != 0 {
		errs = append(errs, s.GPU.DestroyStream(s.Stream))
	}
	return errors.Join(errs...)
}

// NoteUse records that work of this process has just ended on the GPU. That runs one process's
// kernels at a time, and changing to another takes ten times as long as a short call.
func (s *Station) NoteUse() {
	if s.Heap.Desk != nil {
		s.used.Store(time.Now().UnixNano())
	}
}

// LastUse returns a number that is highest in the process that has noted a use last.
func (s *Station) LastUse() int64 { return s.used.Load() }

// Lane is what one task at a time needs on the GPU.
type Lane struct {
	Stream         accel.Stream
	Table, Scratch vram.Room

	gpu    accel.Context
	pinned []byte
}

// TakeLane returns the lane that was given back last, or a new one.
func (s *Station) TakeLane() (*Lane, error) {
	s.mu.Lock()
	if last := len(s.lanes) - 1; last >= 0 {
		defer s.mu.Unlock()
		l := s.lanes[last]
		s.lanes = s.lanes[:last]
		return l, nil
	}
	s.mu.Unlock()
	stream, err := s.GPU.NewStream(true)
	if err != nil {
		return nil, err
	}
	return &Lane{Stream: stream, Table: vram.Room{Heap: &s.Heap}, Scratch: vram.Room{Heap: &s.Heap}, gpu: s.GPU}, nil
}

// ReturnLane gives one back.
func (s *Station) ReturnLane(l *Lane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lanes = append(s.lanes, l)
}

// Pin returns at least the given bytes of pinned memory.
func (l *Lane) Pin(bytes int) (memory []byte, err error) {
	if len(l.pinned) < bytes {
		if err = l.unpin(); err == nil {
			l.pinned, err = l.gpu.AllocPinned(vram.Grown(bytes))
		}
	}
	return l.pinned, err
}

func (l *Lane) unpin() (err error) {
	if l.pinned != nil {
		err = l.gpu.FreePinned(l.pinned)
	}
	l.pinned = nil
	return err
}

// TakeEvent returns an event that lasts until Release.
func (s *Station) TakeEvent() (accel.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idleEvents) - 1; last >= 0 {
		e := s.idleEvents[last]
		s.idleEvents = s.idleEvents[:last]
		return e, nil
	}
	e, err := s.GPU.NewEvent()
	if err == nil {
		s.events = append(s.events, e)
	}
	return e, err
}

func (s *Station) returnEvents(events []accel.Event) {
	if len(events) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idleEvents = append(s.idleEvents, events...)
	}
}

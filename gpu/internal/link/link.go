// Package link keeps a rank's NCCL communicators, and tells their other ranks when one is aborted.
package link

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
)

// ErrAborted is the error of a call whose link has been aborted under it.
var ErrAborted = errors.New("the NCCL communicator was aborted for another call")

// Link is the NCCL communicator of some leaders. All communicators with those leaders use it,
// in turn. It is safe for concurrent use, and no method waits for another rank.
type Link struct {
	set     *Set
	id      accel.ID
	leaders []int
	// lifeline is a communicator of the leaders that only ever fails. A stream-ordered call
	// outlasts its own, which may be closed before anything goes wrong.
	lifeline *engine.Comm
	// cause is why it was aborted, or nil.
	cause              atomic.Pointer[fault.Error]
	condemned, aborted sync.Once

	// mu keeps Abort from a communicator that another thread is inside.
	mu   sync.Mutex
	comm accel.Comm // nil once it has ended
	// queue is the method queueGroup, and the rest its arguments, which a closure would allocate.
	queue    func() error
	calls    []accel.Call
	messages []accel.Message
	stream   accel.Stream
}

// Queue queues calls or messages as one group. Unless it reports ready, they are on the stream
// only once Ready does.
func (l *Link) Queue(calls []accel.Call, messages []accel.Message, s accel.Stream) (ready bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.comm == nil {
		return false, ErrAborted
	}
	l.calls, l.messages, l.stream = calls, messages, s
	if err := l.set.GPU.Do(l.queue); err != nil {
		return false, err
	}
	return l.comm.Ready()
}

func (l *Link) queueGroup() error {
	switch len(l.calls) {
	case 0:
		return accel.Exchange(l.comm, l.messages, l.stream)
	case 1:
		return l.comm.Collective(l.calls[0], l.stream)
	}
	return l.comm.Group(func() error {
		for _, call := range l.calls {
			if err := l.comm.Collective(call, l.stream); err != nil {
				return err
			}
		}
		return nil
	})
}

// Ready is accel.Comm.Ready.
func (l *Link) Ready() (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.comm == nil {
		return false, ErrAborted
	}
	return l.comm.Ready()
}

// Broken returns why some leader has aborted the link, or why the job has failed, or nil.
// Work that has ended meanwhile may have been cut short.
func (l *Link) Broken() error {
	if cause := l.cause.Load(); cause != nil {
		return cause
	}
	return fault.AsError(l.lifeline.Broken())
}

// Aborted reports whether this rank has condemned the link.
func (l *Link) Aborted() bool { return l.cause.Load() != nil }

// Condemn takes the link out of use, and tells the other leaders why, since they will see the
// connections close. Abort must follow.
func (l *Link) Condemn(why error) {
	l.condemned.Do(func() {
		rank := l.leaders[l.lifeline.Rank()]
		cause := fault.New(fault.ErrPeerFailed, "gpu", []int{rank}, "rank %d aborted the NCCL communicator", rank).Because(why)
		l.cause.Store(cause)
		_ = l.lifeline.Abandon(cause, true)
		l.set.Comm.Log().Debug("aborted an NCCL communicator", slog.Any("ranks", l.leaders))
	})
}

// Abort condemns the link, and returns once it has ended. That may wait for all of the GPU's
// work, including the kernels of other links.
func (l *Link) Abort(why error) {
	l.Condemn(why)
	l.aborted.Do(func() {
		l.end(accel.Comm.Abort)
		leaveParty(l)
	})
}

// end does nothing the second time. Its failure is only logged: an abort follows one that says
// more, and nobody waits for the rest.
func (l *Link) end(how func(accel.Comm) error) {
	l.mu.Lock()
	comm := l.comm
	l.comm = nil
	l.mu.Unlock()
	if comm == nil {
		return
	}
	l.lifeline.Close()
	if err := errors.Join(l.set.GPU.Do(func() error { return how(comm) }), l.set.release()); err != nil {
		l.set.Comm.Log().Warn("an NCCL communicator did not end well", slog.Any("ranks", l.leaders), slog.Any("error", err))
	}
}

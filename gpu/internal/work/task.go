package work

import (
	"context"
	"slices"

	"github.com/tutti/tutti/gpu/internal/fused"
	"github.com/tutti/tutti/gpu/internal/vram"
	"github.com/tutti/tutti/internal/accel"
	"github.com/tutti/tutti/internal/engine"
)

// Task is one collective or transfer, from when the program makes it.
type Task struct {
	*Station
	Name string
	// More says that other ranks wait, in their next collective, for this one to be done.
	More bool

	// These are set from Begin to End.
	Ctx  *UntilClosed
	Comm *engine.Comm
	Lane *Lane

	first UntilClosed // spares an allocation
	// marks holds the events to follow, and pooled those that are the station's.
	marks, pooled []accel.Event
	markErr       error
}

// Mark notes how far the program has got with some views, except on the given streams.
func (t *Task) Mark(views []*vram.View, except ...accel.Stream) {
	var few [4]accel.Stream
	streams := append(few[:0], except...)
	for _, v := range views {
		if v.After != 0 {
			t.marks = append(t.marks, v.After)
		} else if t.markErr == nil && !slices.Contains(streams, v.Stream) {
			streams, t.markErr = append(streams, v.Stream), t.Use(func() error { return t.markStream(v.Stream) })
		}
	}
}

func (t *Task) markStream(s accel.Stream) error {
	if idle, err := t.GPU.Idle(s); idle || err != nil {
		return err
	}
	e, err := t.TakeEvent()
	if err != nil {
		return err
	}
	t.marks, t.pooled = append(t.marks, e), append(t.pooled, e)
	return t.GPU.Record(e, s)
}

// Marked reports whether there is work to follow.
func (t *Task) Marked() bool { return len(t.marks) > 0 }

// PassedMarks reports whether that work is over.
func (t *Task) PassedMarks() (bool, error) {
	for ; len(t.marks) > 0; t.marks = t.marks[1:] {
		if reached, err := t.GPU.Reached(t.marks[0]); !reached || err != nil {
			return false, err
		}
		t.NoteUse()
	}
	return true, nil
}

// AwaitMarks waits for it.
func (t *Task) AwaitMarks() error {
	if !t.Marked() {
		return nil
	}
	return t.Await(nil, nil, t.PassedMarks)
}

// FollowMarks has a stream wait for it instead.
func (t *Task) FollowMarks(s accel.Stream) error {
	for ; len(t.marks) > 0; t.marks = t.marks[1:] {
		if err := t.GPU.Follow(s, t.marks[0]); err != nil {
			return err
		}
	}
	return nil
}

// Begin gives the task a lane. Unless it fails, End follows.
func (t *Task) Begin(ctx context.Context, comm *engine.Comm) (err error) {
	t.first.Context, t.first.station = ctx, t.Station
	t.Ctx, t.Comm = &t.first, comm
	if t.markErr != nil {
		return t.markErr
	}
	if err := t.Enter(); err != nil {
		return err
	}
	if t.Lane, err = t.TakeLane(); err != nil {
		t.Leave()
	}
	return err
}

// Detach has the task go on with a communicator, whatever becomes of the program's context. A
// handler may wait for it from then on.
func (t *Task) Detach(comm *engine.Comm) {
	t.Ctx.release()
	t.Ctx, t.Comm = &UntilClosed{Context: comm.Background(context.WithoutCancel(t.Ctx.Context)), station: t.Station}, comm
}

// End gives the lane back, which must be idle.
func (t *Task) End() {
	t.Ctx.release()
	t.returnEvents(t.pooled)
	t.ReturnLane(t.Lane)
	t.Leave()
}

// Finish waits for the work on the lane.
func (t *Task) Finish() error { return t.Await(nil, nil, t.Finished) }

// Finished reports whether there is none.
func (t *Task) Finished() (bool, error) { return t.GPU.Idle(t.Lane.Stream) }

// Drain waits for a stream after a failure, however long that takes. Only a process that has
// died can keep the stream from ever getting there.
func (t *Task) Drain(s accel.Stream) {
	t.Comm.Watch(func() bool {
		idle, err := t.GPU.Idle(s)
		return idle || err != nil || s != t.Lane.Stream && t.Bereaved()
	})
}

// Bereaved reports whether the job has failed, and a process that shared the GPU is gone.
func (s *Station) Bereaved() bool {
	return s.Heap.Desk != nil && s.Comm.JobFailure() != nil && s.Heap.Desk.Bereaved()
}

// attendEvery is how many polls pass before a look at why a wait should end, which would slow them.
const attendEvery = 16

// Await waits until done, or until the task must end. ranks are the world ranks that it depends
// on, if any. healthy, unless nil, may end it too.
func (t *Task) Await(ranks []int, healthy func() error, done func() (bool, error)) (err error) {
	polls := 0
	t.Comm.Watch(func() (over bool) {
		if over, err = done(); over || err != nil {
			return true
		}
		if polls++; polls%attendEvery != 0 {
			return false
		}
		if err = t.Attend(ranks); err == nil && healthy != nil {
			err = healthy()
		}
		return err != nil
	})
	return err
}

// Attend returns why the task must end, if so.
func (t *Task) Attend(ranks []int) error {
	if len(ranks) == 0 {
		ranks = []int{t.Rank}
	}
	return t.Comm.Attend(t.Ctx, t.Name, ranks, t.More)
}

// Move queues on the lane a copy of v to or from the host's memory.
func (t *Task) Move(v fused.Vector, host []byte, up bool) (err error) {
	for _, s := range v {
		if up {
			err = t.GPU.Upload(s.At, host[:s.Bytes], t.Lane.Stream)
		} else {
			err = t.GPU.Download(host[:s.Bytes], s.At, t.Lane.Stream)
		}
		if err != nil {
			return err
		}
		host = host[s.Bytes:]
	}
	return nil
}

// Stage is Move for pinned memory, and waits for the copy.
func (t *Task) Stage(v fused.Vector, pinned []byte, up bool) error {
	if err := t.Move(v, pinned, up); err != nil || len(v) == 0 {
		return err
	}
	return t.Finish()
}

package engine

import (
	"context"
	"math"
	"time"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/observe"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/kernel"
)

// Whole is a call of the program's that consists of several of the engine's, or of none. The
// profile gives it one row. It is nil unless the Run is observed.
type Whole struct {
	loop     *progress.Loop
	observer *observe.Observer
	call     observe.Whole
}

// Whole begins one, also on a nil Comm. Its End must follow.
func (c *Comm) Whole(name string) *Whole {
	if c == nil || c.engine.loop.Observer() == nil {
		return nil
	}
	return c.whole(name)
}

func (c *Comm) whole(name string) *Whole {
	return locked(c, func() *Whole {
		loop := c.engine.loop
		if ob := loop.Observer(); ob != nil {
			return &Whole{loop, ob, ob.BeginWhole(name, c.state.Name())}
		}
		return nil
	})
}

// End ends the call.
func (w *Whole) End() {
	if w != nil {
		w.loop.Lock()
		w.observer.EndWhole(w.call)
		w.loop.Unlock()
	}
}

// StopObserving hands the recorders back to the caller of Begin.
func (e *Engine) StopObserving() {
	e.loop.Lock()
	defer e.loop.Unlock()
	e.loop.Observe(nil)
}

// observe is collective between processes.
func (e *Engine) observe(ctx context.Context, ob *observe.Observer) error {
	if e.place.Commons == nil {
		origin, err := e.agreeOnOrigin(ctx)
		if err != nil {
			return err
		}
		ob.SetOrigin(origin)
	}
	e.loop.Lock()
	defer e.loop.Unlock()
	e.loop.Observe(ob)
	return nil
}

const clockTrials = 8

// agreeOnOrigin returns one moment in the past, on each process's own clock. Rank 0 reads its
// clock between two collectives, and so between two readings of every other rank's. A rank
// whose clock could be right by those takes it to be, as it is on rank 0's machine.
func (e *Engine) agreeOnOrigin(ctx context.Context) (time.Time, error) {
	ch, began := e.run.closing.channel, time.Now()
	now := func() time.Duration { return time.Duration(began.UnixNano()) + time.Since(began) }
	var origin time.Duration
	// Rank 0's clock is ahead of this one by least to most.
	least, most := time.Duration(math.MinInt64), time.Duration(math.MaxInt64)
	for trial := range clockTrials {
		before := now()
		if err := ch.Barrier(ctx, RunLabel); err != nil {
			return began, err
		}
		reading := make([]time.Duration, 1)
		if e.place.Rank == 0 {
			reading[0] = now()
		}
		if err := coll.Exchange(ctx, ch, plan.Spec{Collective: schedule.Allreduce, Op: kernel.Max, Label: RunLabel, Rare: true}, reading, reading); err != nil {
			return began, err
		}
		if least, most = max(least, reading[0]-now()), min(most, reading[0]-before); trial == 0 {
			origin = reading[0]
		}
	}
	if least > 0 || most < 0 {
		origin -= least + (most-least)/2
	}
	return began.Add(origin - time.Duration(began.UnixNano())), nil
}

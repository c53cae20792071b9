package active

import (
	"cmp"

	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// The methods in this file end a Run, in the order given. They take the lock.

var runLabel = &plan.Label{Call: "Run"}

// ServeWhile runs handlers for as long as pending returns a condition to wait for, since
// another rank may need a message handled before it does its part in a request.
func (s *Scheduler) ServeWhile(pending func() progress.Condition) error {
	s.loop.Lock()
	defer s.loop.Unlock()
	if len(s.objects) == 0 || pending() == nil {
		return nil
	}
	if err := s.becomeServer(s.loop.Context(), s.root.channel.Comm(), runLabel.Call); err != nil {
		return err
	}
	defer s.stopServing()
	for ready := pending(); ready != nil; ready = pending() { // handlers may start more
		if err := s.serve(s.loop.Context(), &goal{handles: true, flushes: true, epoch: s.root, ready: ready}); err != nil || s.root.failure != nil {
			return cmp.Or(s.root.failure, err)
		}
	}
	return nil
}

// Finish runs handlers until no rank has any left.
func (s *Scheduler) Finish() error {
	s.loop.Lock()
	defer s.loop.Unlock()
	return fault.AsError(s.root.finish(s.loop.Context()))
}

// Audit waits until every frame has arrived, and fails if any shows that ranks
// disagreed. It returns nil only if no rank found that.
func (s *Scheduler) Audit() error {
	s.loop.Lock()
	defer s.loop.Unlock()
	ctx, closing := s.loop.Context(), s.root.channel.Comm()
	if err := s.becomeServer(ctx, closing, runLabel.Call); err != nil {
		return err
	}
	defer s.stopServing()
	for previous := (tally{1}); ; {
		var frames tally
		s.loop.Sweep(progress.Thorough)
		frames[0], frames[1] = s.network.Frames(func(int) bool { return true })
		if s.network.Blocked() {
			frames[2] = 1
		}
		if err := s.root.sum(ctx, &frames, kernel.Sum, false); err != nil {
			return err
		}
		if frames[0] == frames[1] && frames[2] == 0 && frames == previous {
			break
		}
		previous = frames
	}
	for c := range s.comms.All() {
		if c != closing {
			s.executor.Channel(c).RejectEarly()
		}
	}
	if err := s.comms.Unreported(); err != nil {
		return err
	}
	return fault.AsError(s.root.sum(ctx, new(tally), kernel.Sum, false))
}

package active

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/termination"
)

// Waves compete with the work that they wait for, so they thin out: a rank first
// waits for more and more polls without a message, and a rank with open work
// waits for that to end, for longer and longer.
const (
	eagerWaves     = 2
	quietPollsStep = 32
	quietPollsMost = 512

	firstPatience = 2 * time.Millisecond
	lastPatience  = 250 * time.Millisecond
)

// tally is what a wave sums. It fits in a frame's first cache line.
type tally [4]uint64

// finish runs handlers and waves until the epoch has ended on all its members.
func (ep *Epoch) finish(ctx context.Context) *fault.Error {
	s := ep.scheduler
	err := s.becomeServer(ctx, ep.channel.Comm(), ep.label.Call)
	if err == nil {
		defer s.stopServing()
		err = ep.detect(ctx)
	}
	if err == nil {
		ep.ended = true
		if ep.failure == nil {
			ep.forget()
		}
		return ep.failure
	}
	if ep.failure != nil && !s.loop.Interrupted(ctx) {
		err = ep.failure
	}
	ep.fail(err, false)
	return err
}

func (ep *Epoch) detect(ctx context.Context) *fault.Error {
	s := ep.scheduler
	var waves termination.Waves
	var began time.Duration
	ep.patience = firstPatience
	for wave, verdict := 0, termination.Busy; ; wave++ {
		// No handler runs in a wave that may be the last, since its message
		// could come from a rank that has already gone on.
		confirming := verdict == termination.Balanced
		if !confirming {
			if err := ep.settle(ctx, wave); err != nil {
				return err
			}
		}
		own := ep.node.Counts()
		sum := tally{own.Started, own.Finished}
		if ep.failure != nil {
			sum[2] = 1
		}
		if err := ep.sum(ctx, &sum, kernel.Sum, !confirming); err != nil {
			return err
		}
		ep.outstanding, verdict = sum[0]-sum[1], waves.Observe(termination.Counts{Started: sum[0], Finished: sum[1]})
		switch verdict {
		case termination.Done:
			if sum[2] > 0 && ep.failure == nil { // the notice is on its way
				return s.serve(ctx, &goal{epoch: ep})
			}
			return nil
		case termination.Unchanged:
			ep.patience = min(2*ep.patience, lastPatience)
			if err := ep.failIfStuck(ctx); err != nil {
				return err
			}
		}
		if wave == eagerWaves {
			began = s.loop.Now()
		} else if wave > eagerWaves {
			s.loop.Idle(s.loop.Now() - began)
		}
	}
}

// details describes, for the log, the work that keeps the epoch open: its
// count on all ranks, and one of this rank's reductions.
func (ep *Epoch) details() (attrs []slog.Attr) {
	if ep.outstanding > 0 {
		attrs = append(attrs, slog.Uint64("outstanding", ep.outstanding))
	}
	if holds := ep.scheduler.holds; holds > 0 {
		attrs = append(attrs, slog.Int("holds", holds))
	}
	if ep.failure != nil {
		attrs = append(attrs, slog.String("failed", ep.failure.Error()))
	}
	reductions := ep.scheduler.reductions
	if i := slices.IndexFunc(reductions, func(r *reduction) bool { return r.epoch == ep }); i >= 0 {
		attrs = append(attrs, slog.String("including", reductions[i].stream.comm.Name()))
	}
	return attrs
}

// awaited describes a wait for handlers on c, outside a wave, by the first of the reductions
// that hold it up, which it returns. Unless it is in Until, the waves look after those that
// involve members only.
func (ep *Epoch) awaited(c *comm.Comm, until bool) (w diagnose.Wait, first *reduction) {
	w.Comm = c.Describe()
	for rank, messages := range ep.unacknowledged {
		if messages > 0 && !until {
			w.Others = append(w.Others, rank)
		}
	}
	for _, r := range ep.scheduler.reductions {
		o := r.stream.channel.Active()
		if o == nil || !until && r.epoch != ep {
			continue
		}
		about := o.Describe()
		w.Others, w.Rooms = append(w.Others, about.Others...), append(w.Rooms, about.Rooms...)
		if first == nil && (until || !ep.encloses(r.object.team)) {
			first, about.Collective.Refused = r, r.refusedBefore
			w.Comm, w.Collective, w.Needs = about.Comm, about.Collective, about.Needs
		} else {
			w.Others = append(w.Others, about.Needs...)
		}
	}
	return w, first
}

// settle runs handlers until this rank has none left for the moment.
func (ep *Epoch) settle(ctx context.Context, wave int) *fault.Error {
	s, quiet := ep.scheduler, min(max(wave-eagerWaves, 0)*quietPollsStep, quietPollsMost)
	if s.loop.Spins() == 0 { // each poll costs a system call
		quiet = min(quiet, 4)
	}
	if ep.local {
		quiet = 0
	}
	return s.serve(ctx, &goal{handles: true, flushes: true, epoch: ep, settling: true, quiet: quiet})
}

// sum reduces a tally over the epoch's members.
func (ep *Epoch) sum(ctx context.Context, t *tally, op kernel.Op, handles bool) *fault.Error {
	s, ch := ep.scheduler, ep.channel
	if ep.local {
		if s.loop.Interrupted(ctx) {
			return s.loop.Interruption(ctx, (*serverWait)(&s.server).Describe())
		}
		return nil
	}
	s.tally = *t
	o, err := ch.BeginWave(ctx, ep.label, op, s.tally[:])
	if o == nil {
		*t = s.tally
		return err
	}
	defer ch.End()
	for !o.Advance(s.loop.Spins()) {
		if err := s.serve(ctx, &goal{handles: handles, flushes: handles, epoch: ep, wave: o}); err != nil {
			o.Abandon(err)
		}
	}
	*t = s.tally
	return o.Err()
}

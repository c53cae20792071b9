package engine

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/tutti/tutti/collective/schedule"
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
func (ep *Epoch) finish(ctx context.Context, call string) *fault.Error {
	e, c := ep.engine, ep.comm
	err := c.becomeServer(call)
	if err == nil {
		defer e.stopServing()
		err = ep.detect(ctx)
	}
	if err == nil {
		if ep.ended = true; ep.failure == nil {
			ep.forget()
		}
		return ep.failure
	}
	if ep.failure != nil && e.fatal.Load() == nil && ctx.Err() == nil {
		err = ep.failure
	}
	ep.fail(err, false)
	return err
}

func (ep *Epoch) detect(ctx context.Context) *fault.Error {
	e := ep.engine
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
		switch verdict = waves.Observe(termination.Counts{Started: sum[0], Finished: sum[1]}); verdict {
		case termination.Done:
			if sum[2] > 0 && ep.failure == nil { // the notice is on its way
				return e.serve(ctx, server{epoch: ep})
			}
			return nil
		case termination.Unchanged:
			ep.patience = min(2*ep.patience, lastPatience)
			if err := ep.failIfStuck(ctx); err != nil {
				return err
			}
		}
		if wave == eagerWaves {
			began = now()
		} else if wave > eagerWaves && !ep.warned && now()-began > e.Patience {
			ep.warned = true
			e.warn(e.server.call, ep.comm, now()-began, ep.awaited(ep.comm, false).ranks, ep.outstanding(sum[0]-sum[1])...)
		}
	}
}

// outstanding describes, for the log, the work that keeps the epoch open: its
// count on all ranks, and one of this rank's reductions.
func (ep *Epoch) outstanding(total uint64) []slog.Attr {
	attrs := []slog.Attr{slog.Uint64("outstanding", total)}
	if i := slices.IndexFunc(ep.engine.reductions, func(r *reduction) bool { return r.epoch == ep }); i >= 0 {
		attrs = append(attrs, slog.String("including", ep.engine.reductions[i].stream.name))
	}
	return attrs
}

// awaited describes a wait for handlers on c, outside a wave. Unless it is in
// Until, the waves look after the reductions that involve members only.
func (ep *Epoch) awaited(c *Comm, until bool) subject {
	about := subject{comm: c}
	for rank, messages := range ep.unacknowledged {
		if messages > 0 && !until {
			about.ranks = append(about.ranks, rank)
		}
	}
	for _, r := range ep.engine.reductions {
		if r.stream.active == nil || !until && r.epoch != ep {
			continue
		}
		s := r.stream.active.subject()
		if about.ranks = append(about.ranks, s.ranks...); about.op == nil && (until || !ep.encloses(r)) {
			about.comm, about.op, about.needs, about.deserted = s.comm, s.op, s.needs, s.deserted
		}
	}
	if len(about.ranks) == 0 {
		about.ranks = c.team.others()
	}
	return about
}

// settle runs handlers until this rank has none left for the moment.
func (ep *Epoch) settle(ctx context.Context, wave int) *fault.Error {
	e, quiet := ep.engine, min(max(wave-eagerWaves, 0)*quietPollsStep, quietPollsMost)
	if e.machine.spins == 0 { // each poll costs a system call
		quiet = min(quiet, 4)
	}
	if ep.local {
		quiet = 0
	}
	return e.serve(ctx, server{handles: true, epoch: ep, settling: true, quiet: quiet})
}

// sum reduces a tally over the epoch's members.
func (ep *Epoch) sum(ctx context.Context, t *tally, op kernel.Op, handles bool) *fault.Error {
	e, c := ep.engine, ep.comm
	if ep.failure != nil && now() > ep.giveUp {
		return ep.failure
	}
	if ep.local {
		return e.interruption(ctx, &e.server, nil)
	}
	if c.inCall {
		return c.collide(e.server.call)
	}
	e.tally = *t
	memory := MemoryOf(e.tally[:])
	call := Call{Dst: memory, Src: memory, Spec: Spec{
		Collective: schedule.Allreduce, Op: op, quiet: true, Count: len(t), Type: reflect.TypeFor[uint64](), Label: ep.label,
	}}
	if err := c.begin(ctx, &c.own, &call); err != nil {
		return err
	}
	c.inCall = true
	defer func() { c.inCall = false }()
	for !c.own.advance(e.machine.spins) {
		if ep.failure != nil && now() > ep.giveUp {
			return c.cutShort(ep.failure)
		}
		if err := e.serve(ctx, server{handles: handles, epoch: ep, op: &c.own}); err != nil {
			return c.cutShort(err)
		}
	}
	if *t = e.tally; !c.own.complete {
		return c.unusable(e.server.call)
	}
	return nil
}

package engine

import (
	"context"
	"math"
	"math/bits"
	"time"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
)

// survey is collective between processes.
func (e *Engine) survey(ctx context.Context, s Settings) (machine.Machine, error) {
	ranks := e.place.World.Size()
	if shared := e.place.Commons; shared != nil {
		// The first rank speaks for all, since its function may change GOMAXPROCS before the last has begun.
		return commons.Meet(shared, 0, ranks, func() machine.Machine { return machine.OfGoroutines(ranks) }), nil
	}
	type report struct {
		survey  machine.Survey
		tuning  [64]byte
		tracing bool
		link    machine.Link
	}
	link, err := e.measureLink(ctx)
	if err != nil {
		return machine.Machine{}, err
	}
	own, all := report{survey: machine.Look(), tracing: s.Trace != nil, link: link}, make([]report, ranks)
	copy(own.tuning[:], s.Tuning.Digest())
	spec := plan.Spec{Collective: schedule.Allgather, Label: RunLabel, Rare: true}
	if err := coll.Exchange(ctx, e.run.closing.channel, spec, all, []report{own}); err != nil {
		return machine.Machine{}, err
	}
	surveys := make([]machine.Survey, ranks)
	for rank, r := range all {
		if r.tuning != all[0].tuning {
			return machine.Machine{}, fault.New(fault.ErrMismatch, "Run", []int{0, rank},
				"rank 0 and rank %d have different tuning tables: give TUTTI_TUNING the same table on all ranks", rank)
		}
		if r.tracing != all[0].tracing {
			return machine.Machine{}, fault.New(fault.ErrMismatch, "Run", []int{0, rank}, "TUTTI_TRACE is set on only one of ranks 0, %d", rank)
		}
		surveys[rank], link = r.survey, max(link, r.link)
	}
	m := machine.OfProcesses(e.place.Rank, surveys, s.Machines)
	m.Link = link
	return m, nil
}

// linkTrials is enough for one to come after connections are made, and undisturbed.
const linkTrials = 8

// measureLink is collective. It times pairs of barriers, since a late rank passes one at once.
func (e *Engine) measureLink(ctx context.Context) (machine.Link, error) {
	hosts := e.place.World.HostCount()
	if hosts == 1 {
		return machine.UsualLink, nil
	}
	const barriers = 2
	best := time.Duration(math.MaxInt64)
	for range linkTrials {
		began := time.Now()
		for range barriers {
			if err := e.run.closing.channel.Barrier(ctx, RunLabel); err != nil {
				return 0, err
			}
		}
		best = min(best, time.Since(began))
	}
	return machine.LinkOf(best / time.Duration(barriers*bits.Len(uint(hosts-1)))), nil
}

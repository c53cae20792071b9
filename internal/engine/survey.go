package engine

import (
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/coll"
	"github.com/tutti/tutti/internal/engine/commons"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/plan"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/kernel"
)

// survey is collective between processes.
func (e *Engine) survey(ctx context.Context, s Settings) (machine.Machine, error) {
	ranks := e.place.World.Size()
	if shared := e.place.Commons; shared != nil {
		// The first rank speaks for all, since its function may change GOMAXPROCS before the last has begun.
		return commons.Meet(shared, 0, ranks, func() machine.Machine { return machine.OfGoroutines(ranks) }), nil
	}
	type report struct {
		survey             machine.Survey
		tuning             [64]byte
		tracing, profiling bool
		job                uint64
	}
	own, all := report{survey: machine.Look(), tracing: s.Observer.Tracing(), profiling: s.Observer.Profiling(), job: rand.Uint64()}, make([]report, ranks)
	copy(own.tuning[:], s.Tuning.Digest())
	spec := plan.Spec{Collective: schedule.Allgather, Label: RunLabel, Rare: true}
	if err := coll.Exchange(ctx, e.run.closing.channel, spec, all, []report{own}); err != nil {
		return machine.Machine{}, err
	}
	e.loop.Lock()
	e.run.job = all[0].job
	e.loop.Unlock()
	surveys := make([]machine.Survey, ranks)
	for rank, r := range all {
		if r.tuning != all[0].tuning {
			return machine.Machine{}, fault.New(fault.ErrMismatch, "Run", []int{0, rank},
				"rank 0 and rank %d have different tuning tables: give TUTTI_TUNING the same table on all ranks", rank)
		}
		if r.tracing != all[0].tracing {
			return machine.Machine{}, fault.New(fault.ErrMismatch, "Run", []int{0, rank}, "TUTTI_TRACE is set on only one of ranks 0, %d", rank)
		}
		if r.profiling != all[0].profiling {
			return machine.Machine{}, fault.New(fault.ErrMismatch, "Run", []int{0, rank}, "TUTTI_PROFILE is set on only one of ranks 0, %d", rank)
		}
		surveys[rank] = r.survey
	}
	return machine.OfProcesses(e.place.Rank, surveys, s.Machines), nil
}

// linkTrials is enough for one to come after connections are made, and undisturbed.
const linkTrials, barriersPerTrial = 8, 4

// measureLink is collective among ranks on several hosts, and gives them all the same result.
// A trial has several barriers, since a late rank passes one at once.
func (e *Engine) measureLink(ctx context.Context) (machine.Link, error) {
	ch, best := e.run.closing.channel, time.Duration(math.MaxInt64)
	for range linkTrials {
		began := time.Now()
		for range barriersPerTrial {
			if err := ch.Barrier(ctx, RunLabel); err != nil {
				return 0, err
			}
		}
		best = min(best, time.Since(began))
	}
	rounds := barriersPerTrial * bits.Len(uint(e.place.World.HostCount()-1))
	latency := []int64{int64(best) / int64(rounds)}
	err := coll.Exchange(ctx, ch, plan.Spec{Collective: schedule.Allreduce, Op: kernel.Max, Label: RunLabel, Rare: true}, latency, latency)
	return machine.LinkOf(time.Duration(latency[0])), err
}

package model

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/plan"
)

// staged models one segment of a [schedule.Hierarchical] algorithm as its stages, one
// after the other.
func (w work) staged(within, between schedule.Algorithm) (formula, error) {
	h := hierarchy{work: w, within: within, between: between}
	splitting := []schedule.Algorithm{schedule.Direct, schedule.Rabenseifner, schedule.Ring, schedule.Circulant}
	switch {
	case h.hosts() == 1:
		h.local(w.Collective, w.bytes())
	case slices.Contains(splitting, within) && w.RanksPerHost > 1 && w.Collective != schedule.Barrier:
		h.shared()
	default:
		h.led()
	}
	return sequence(h.stages...), h.err
}

type hierarchy struct {
	work
	within, between schedule.Algorithm
	stages          []formula
	err             error
}

// add appends a stage, with the stand-ins that [schedule.Hierarchical] has for it.
func (h *hierarchy) add(stage work, bytes int) {
	stage.Root = 0
	c, err := stage.withBytes(bytes).cost(math.MaxInt)
	if local := stage.hosts() == 1; errors.Is(err, schedule.ErrUnsupported) {
		switch builtin := plan.IsBuiltin(stage.Algorithm); {
		case !builtin && local && stage.Collective == schedule.Reduce && stage.Algorithm != Switch:
			stage.Collective = schedule.Allreduce
		case builtin || local && stage.Collective != h.Collective:
			stage.Algorithm = schedule.Tree
		}
		c, err = stage.withBytes(bytes).cost(math.MaxInt)
	}
	h.stages, h.err = append(h.stages, c.path), cmp.Or(h.err, err)
}

func (h *hierarchy) local(c schedule.Collective, bytes int) {
	if stage := h.work; h.RanksPerHost > 1 {
		stage.Algorithm, stage.Collective, stage.Ranks = h.within, c, h.RanksPerHost
		h.add(stage, bytes)
	}
}

// across runs its lanes side by side, but on a short last host each rank serves several.
func (h *hierarchy) across(lanes int) {
	stage := h.work
	stage.Algorithm, stage.Ranks, stage.RanksPerHost, stage.lanes = h.between, h.hosts(), 1, lanes
	h.add(stage, h.bytes()/lanes)
	crossing, served := h.stages[len(h.stages)-1], float64((lanes+h.lastHostRanks()-1)/h.lastHostRanks())
	h.stages[len(h.stages)-1] = func(m Machine) float64 {
		m.Compute, m.Between.Overhead = served*m.Compute, served*m.Between.Overhead
		return crossing(m)
	}
}

// led adds the stages of the form in which one rank acts for each host.
func (h *hierarchy) led() {
	bytes := h.bytes()
	if h.Collective == schedule.Allgather {
		h.local(schedule.Gather, bytes/h.hosts())
	} else if h.Collective != schedule.Broadcast {
		h.local(schedule.Reduce, bytes)
	}
	h.across(1)
	if h.Collective == schedule.ReduceScatter {
		h.local(schedule.Scatter, bytes/h.hosts())
	} else if h.Collective != schedule.Reduce {
		h.local(schedule.Broadcast, bytes)
	}
}

// shared adds the stages of the form in which every rank carries a share.
func (h *hierarchy) shared() {
	bytes := h.bytes()
	if h.Collective == schedule.ReduceScatter || h.Collective == schedule.Allgather {
		h.stages = append(h.stages, compute(float64(bytes))) // reordering the blocks
	}
	if h.Collective.Reduces() {
		h.local(schedule.ReduceScatter, bytes)
	} else if h.Collective == schedule.Broadcast {
		h.within = schedule.Direct
		h.local(schedule.Scatter, bytes)
	}
	h.across(h.RanksPerHost)
	if h.Collective == schedule.Reduce {
		h.within = schedule.Direct
		h.local(schedule.Gather, bytes)
	} else if h.Collective != schedule.ReduceScatter {
		h.local(schedule.Allgather, bytes)
	}
}

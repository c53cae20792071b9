package model

import (
	"errors"
	"slices"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
)

// staged models a [schedule.Hierarchical] algorithm that is too long to play as
// its stages, one after the other. Any other algorithm is an error.
func staged(j Job) (cost, error) {
	withinName, betweenName, _ := strings.Cut(j.Algorithm.Name(), "+")
	within, _ := schedule.ByName(withinName)
	between, _ := schedule.ByName(betweenName)
	if within == nil || between == nil || j.Algorithm != schedule.Hierarchical(within, between) {
		return cost{}, errTooLong
	}
	h := hierarchy{Job: j, within: within, between: between, hosts: (j.Ranks + j.RanksPerHost - 1) / j.RanksPerHost}
	splitting := []schedule.Algorithm{schedule.Direct, schedule.Rabenseifner, schedule.Ring, schedule.Circulant}
	switch {
	case h.hosts == 1:
		h.local(j.Collective, j.Bytes)
	case slices.Contains(splitting, within) && j.RanksPerHost > 1 && j.Collective != schedule.Barrier:
		h.shared()
	default:
		h.led()
	}
	return sequence(h.stages), h.err
}

type hierarchy struct {
	Job
	within, between schedule.Algorithm
	hosts           int
	stages          []cost
	err             error
}

// add appends a stage that runs once in each lane. The lanes run side by side, but
// on a short last host each rank has to serve several.
func (h *hierarchy) add(j Job, lanes int) {
	j.ElemSize = h.ElemSize
	c, err := newCost(j)
	if errors.Is(err, schedule.ErrUnsupported) {
		j.Algorithm = schedule.Tree
		c, err = newCost(j)
	}
	busiest := (lanes + h.lastHostRanks() - 1) / h.lastHostRanks()
	stage := cost{path: func(m Machine) float64 { return float64(busiest) * c.path(m) }, crossing: float64(lanes) * c.crossing}
	h.stages, h.err = append(h.stages, stage), errors.Join(h.err, err)
}

func (h *hierarchy) local(c schedule.Collective, bytes int) {
	if h.RanksPerHost > 1 {
		h.add(Job{Algorithm: h.within, Collective: c, Ranks: h.RanksPerHost, Bytes: bytes}, 1)
	}
}

func (h *hierarchy) across(lanes int) {
	h.add(Job{Algorithm: h.between, Collective: h.Collective, Ranks: h.hosts, RanksPerHost: 1, Bytes: h.Bytes / lanes}, lanes)
}

// led adds the stages of the form in which one rank acts for each host.
func (h *hierarchy) led() {
	bytes := h.Bytes
	if h.Collective == schedule.Barrier {
		bytes = 0
	}
	if h.Collective == schedule.Allgather {
		h.local(schedule.Gather, bytes/h.hosts)
	} else if h.Collective != schedule.Broadcast {
		h.local(schedule.Reduce, bytes)
	}
	h.across(1)
	if h.Collective == schedule.ReduceScatter {
		h.local(schedule.Scatter, bytes/h.hosts)
	} else if h.Collective != schedule.Reduce {
		h.local(schedule.Broadcast, bytes)
	}
}

// shared adds the stages of the form in which every rank carries a share.
func (h *hierarchy) shared() {
	if h.Collective == schedule.ReduceScatter || h.Collective == schedule.Allgather {
		h.stages = append(h.stages, compute(float64(h.Bytes))) // reordering the blocks
	}
	if h.Collective.Reduces() {
		h.local(schedule.ReduceScatter, h.Bytes)
	} else if h.Collective == schedule.Broadcast {
		h.within = schedule.Direct
		h.local(schedule.Scatter, h.Bytes)
	}
	h.across(h.RanksPerHost)
	if h.Collective == schedule.Reduce {
		h.within = schedule.Direct
		h.local(schedule.Gather, h.Bytes)
	} else if h.Collective != schedule.ReduceScatter {
		h.local(schedule.Allgather, h.Bytes)
	}
}

// Package model predicts the time of a collective by playing its schedules, in the
// executor's segments, through LogGP.
//
// A message of k bytes takes o of its sender's time, then (k-1)G on the way out, L under
// way, and o of its receiver's time. It holds a port at either end for (k-1)G + g. Within
// a host each rank has a port; between hosts the ranks share those of their host, and
// the links of a [Topology]. Ports and links serve messages in order of departure.
// The model knows nothing of caches, of a rendezvous, or of ranks that share a core.
package model

import (
	"errors"
	"fmt"
	"math"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/plan"
)

// Prediction is the modelled time from the start of a call until its last rank is done.
type Prediction struct {
	Seconds float64
	// ClosedForm is set if the schedules were too long to play, so that a formula
	// stood in for them.
	ClosedForm bool
	// Messages and Sent give, by rank, the messages and bytes sent. They are nil
	// unless the schedules were played.
	Messages, Sent []int64
}

// SitsOut reports whether an error says only that an algorithm has no schedule for a job,
// or one too long to model.
func SitsOut(err error) bool {
	return errors.Is(err, schedule.ErrUnsupported) || errors.Is(err, errTooLong)
}

// Predict models one job. It proves a program's own algorithm first.
func (m Machine) Predict(j Job) (Prediction, error) {
	c, err := m.newCost(j, maxQuadraticRanks)
	if err != nil {
		return Prediction{}, err
	}
	p := Prediction{Seconds: c.seconds(m), ClosedForm: c.played == nil && j.Algorithm != Switch}
	if c.played != nil {
		p.Messages, p.Sent = c.played.traffic()
	}
	return p, nil
}

// A formula is the time of some work on any machine.
type formula func(Machine) float64

// A cost is a job made ready to be timed on machines that differ in their times alone.
type cost struct {
	path   formula
	played *score // nil for a closed form
}

func (c cost) seconds(m Machine) float64 { return m.Call + c.path(m) }

// newCost plays schedules that have a closed form on up to playedRanks.
func (m Machine) newCost(j Job, playedRanks int) (cost, error) {
	w, err := j.work()
	if err = errors.Join(m.validate(), err); err != nil {
		return cost{}, err
	}
	if m.Topology != nil {
		if err := m.Topology.holds(w.hosts()); err != nil {
			return cost{}, err
		}
	}
	w.playedRanks, w.topology = playedRanks, m.Topology
	segment := math.MaxInt
	if w.Algorithm != Switch && !m.Whole {
		segment = plan.Segment(w.Algorithm, w.params(), w.AccSize, m.executor())
	}
	c, err := w.cost(segment)
	if err != nil {
		return cost{}, fmt.Errorf("modelling %v by %s on %d ranks: %w", j.Collective, j.Algorithm.Name(), j.Ranks, err)
	}
	return c, nil
}

// cost cuts the work into segments of the given count.
func (w work) cost(segment int) (cost, error) {
	whole, last := w, w
	whole.count, last.count = min(segment, w.count), w.count%segment
	wholes, pieces := max(w.count/segment, 1), []work{whole}
	if w.count > segment && last.count > 0 {
		pieces = append(pieces, last)
	}
	if !w.prefersFormula() {
		s, err := newScore(pieces, wholes)
		if err == nil {
			return cost{s.seconds, s}, nil
		} else if !errors.Is(err, errTooLong) {
			return cost{}, err
		}
	}
	latest := w.Arrivals.latest(w.Ranks)
	stages := []formula{func(Machine) float64 { return latest }}
	for i, piece := range pieces {
		piece.Arrivals = Arrivals{}
		f, err := piece.closedForm()
		if err != nil {
			return cost{}, err
		}
		if i == 0 {
			f = times(wholes, f)
		}
		stages = append(stages, f)
	}
	return cost{path: sequence(stages...)}, nil
}

// prefersFormula reports whether to go to the closed form without trying to play.
func (w work) prefersFormula() bool {
	return UsesSwitch(w.Algorithm) || w.Ranks > w.playedRanks && w.quadratic() != nil
}

func (w work) closedForm() (formula, error) {
	if w.Algorithm == Switch {
		return w.inSwitch()
	}
	if f := w.quadratic(); f != nil {
		return f, nil
	}
	if within, between := Parts(w.Algorithm); within != nil {
		return w.staged(within, between)
	}
	return nil, errTooLong
}

// Parts returns the arguments of a [schedule.Hierarchical] algorithm, and nil for any other.
func Parts(a schedule.Algorithm) (within, between schedule.Algorithm) {
	if h, ok := a.(interface {
		Parts() (within, between schedule.Algorithm)
	}); ok {
		return h.Parts()
	}
	return nil, nil
}

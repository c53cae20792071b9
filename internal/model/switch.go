package model

import (
	"fmt"

	"github.com/tutti/tutti/collective/schedule"
)

// Switch is a reduction in the network, as with SHARP or NVLS: every rank streams its vector
// up, the switches combine it as it passes, and the result streams down. It serves
// allreduce, reduce and barrier, alone or as the second argument of
// [schedule.Hierarchical], in the model only.
var Switch schedule.Algorithm = inSwitch{}

// UsesSwitch reports whether an algorithm is [Switch], or has it between hosts.
func UsesSwitch(a schedule.Algorithm) bool {
	_, between := Parts(a)
	return a == Switch || between == Switch
}

type inSwitch struct{}

func (inSwitch) Name() string { return "switch" }

func (inSwitch) Schedule(schedule.Params) (schedule.Schedule, error) {
	return schedule.Schedule{}, fmt.Errorf("a switch reduces only between hosts, or alone: %w", schedule.ErrUnsupported)
}

// inSwitch sends one stream over each link between switches, so none is contended.
func (w work) inSwitch() (formula, error) {
	if c := w.Collective; c != schedule.Allreduce && c != schedule.Reduce && c != schedule.Barrier {
		return nil, fmt.Errorf("a switch only reduces: %w", schedule.ErrUnsupported)
	}
	if _, ok := w.topology.(Torus); ok && w.hosts() > 1 {
		return nil, fmt.Errorf("a torus has no switch: %w", schedule.ErrUnsupported)
	}
	bytes, hops := float64(w.bytes()), w.hops(0, w.hosts()-1)
	return func(m Machine) float64 {
		link, streams := m.Between, m.sharers(w.RanksPerHost*w.lanes)
		if w.hosts() == 1 {
			link, streams = m.Within, 1
		}
		streaming := max(float64(streams)*link.holding(bytes)-link.Gap, float64(w.lanes)*bytes*m.SwitchCompute)
		return link.time(0) + streaming + hops*m.Hop
	}, nil
}

// Package model predicts the time of a collective by playing its schedules through
// a model of latency, bandwidth and computation.
//
// A message of n bytes occupies first its sender's port and then its receiver for
// Latency + n*PerByte of their link, and the two periods may coincide. Sending
// does not hold up a rank's other steps. Combining or copying n bytes takes
// n*Compute. The ranks of a host share one full-duplex link to the other hosts,
// so a collective lasts at least as long as the busiest such link needs for its
// bytes. The model knows nothing of caches or of ranks that share a core, and
// plays a vector whole, not in pipelined segments.
package model

import (
	"errors"
	"fmt"
	"math"

	"github.com/tutti/tutti/collective/schedule"
)

// MaxRanks is the largest job that the model accepts.
const MaxRanks = 1 << 16

// Link is the cost of a message, in seconds.
type Link struct{ Latency, PerByte float64 }

func (l Link) time(bytes float64) float64 { return l.Latency + bytes*l.PerByte }

// Machine holds the model's parameters, in seconds.
type Machine struct {
	// Call is paid once for each collective.
	Call float64
	// Compute is paid for each byte that a step combines or copies.
	Compute float64
	// Within links two ranks of one host, and Between those of different hosts.
	Within, Between Link
}

// Typical returns round numbers, not measurements: 0.2 µs and 10 GB/s within a
// host, 2 µs and 100 Gbit/s between hosts, and 20 GB/s of computation.
func Typical() Machine {
	return Machine{Call: 50e-9, Compute: 1 / 20e9, Within: Link{0.2e-6, 1 / 10e9}, Between: Link{2e-6, 8 / 100e9}}
}

const parameterCount = 6

// parameters come in the order in which Fit prefers them when data cannot tell
// them apart.
func (m *Machine) parameters() [parameterCount]*float64 {
	return [...]*float64{&m.Within.Latency, &m.Within.PerByte, &m.Between.Latency, &m.Between.PerByte, &m.Compute, &m.Call}
}

func (m Machine) validate() error {
	for _, value := range m.parameters() {
		if !(*value >= 0) || math.IsInf(*value, 0) {
			return fmt.Errorf("the model's parameters must be finite and not negative: %+v", m)
		}
	}
	return nil
}

// Job is one collective call. Its root, if it has one, is rank 0.
type Job struct {
	Algorithm  schedule.Algorithm
	Collective schedule.Collective
	Ranks      int
	// RanksPerHost fills hosts with consecutive ranks. Zero means one host.
	RanksPerHost int
	// Bytes is the length of the longer of the root's two buffers. It is rounded
	// down to whole elements, and to equal blocks where the collective has them.
	Bytes int
	// ElemSize is the size of an element in bytes. Zero means 1.
	ElemSize int
}

// Hosts returns the [schedule.Params.Hosts] of consecutive ranks on equal hosts,
// of which the last may be short. It is nil if there is one host.
func Hosts(ranks, ranksPerHost int) []int {
	if ranksPerHost <= 0 || ranksPerHost >= ranks {
		return nil
	}
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = rank / ranksPerHost
	}
	return hosts
}

// normalised checks the job and fills in its defaults.
func (j Job) normalised() (Job, error) {
	switch {
	case j.Algorithm == nil:
		return j, errors.New("the model needs an algorithm")
	case j.Ranks < 1 || j.Ranks > MaxRanks:
		return j, fmt.Errorf("%d ranks: the model takes 1 to %d", j.Ranks, MaxRanks)
	case j.RanksPerHost < 0 || j.Bytes < 0 || j.ElemSize < 0:
		return j, fmt.Errorf("%d ranks per host, %d bytes, elements of %d bytes: none may be negative",
			j.RanksPerHost, j.Bytes, j.ElemSize)
	case j.Collective.Uneven():
		return j, fmt.Errorf("the model takes collectives of equal blocks, not %v", j.Collective)
	}
	if j.RanksPerHost == 0 || j.RanksPerHost > j.Ranks {
		j.RanksPerHost = j.Ranks
	}
	j.ElemSize = max(j.ElemSize, 1)
	return j, nil
}

// count returns the job's [schedule.Params.Count].
func (j Job) count() int {
	src, dst := schedule.Params{Collective: j.Collective, Size: j.Ranks, Count: 1}.Lengths()
	if blocks := max(src, dst); blocks > 0 {
		return j.Bytes / j.ElemSize / blocks
	}
	return 0
}

// Prediction is the modelled time until the last rank is done.
type Prediction struct {
	Seconds float64
	// ClosedForm is set if the schedules were too long to play, so that a formula
	// stood in for them.
	ClosedForm bool
}

// Predict models one job.
func (m Machine) Predict(j Job) (Prediction, error) {
	if err := m.validate(); err != nil {
		return Prediction{}, err
	}
	c, err := newCost(j)
	if err != nil {
		return Prediction{}, err
	}
	return Prediction{c.seconds(m), c.closedForm}, nil
}

// A cost is a job made ready to be timed on any machine.
type cost struct {
	// path is the time of the critical path, if no two ranks shared a link.
	path func(Machine) float64
	// crossing is the most bytes that leave, or enter, any one host.
	crossing   float64
	closedForm bool
}

func (c cost) seconds(m Machine) float64 {
	return m.Call + max(c.path(m), c.crossing*m.Between.PerByte)
}

func newCost(j Job) (cost, error) {
	j, err := j.normalised()
	if err != nil {
		return cost{}, err
	}
	if stages := quadraticStages(j); stages != nil && j.Ranks > maxQuadraticRanks {
		return sequence(stages), nil
	}
	c, err := played(j)
	if errors.Is(err, errTooLong) {
		c, err = staged(j)
	}
	if err != nil {
		return cost{}, fmt.Errorf("modelling %v by %s on %d ranks: %w", j.Collective, j.Algorithm.Name(), j.Ranks, err)
	}
	return c, nil
}

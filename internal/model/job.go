package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// MaxRanks is the largest job that the model accepts.
const MaxRanks = 1 << 16

// Job is one collective call.
type Job struct {
	Algorithm   schedule.Algorithm
	Collective  schedule.Collective
	Ranks, Root int
	// RanksPerHost fills hosts with consecutive ranks. Zero means one host.
	RanksPerHost int
	// Bytes is the length of the longer of the root's two buffers. It is rounded
	// down to whole elements, and to equal blocks where the collective has them.
	Bytes int
	// ElemSize is the size of an element in bytes; zero means 1. AccSize is that of
	// a partial result, if it is wider.
	ElemSize, AccSize int
	Arrivals          Arrivals
}

// Arrivals says how many seconds after the start each rank makes the call.
type Arrivals struct {
	// Late delays single ranks.
	Late map[int]float64
	// Skew delays every rank further, by a uniform random part of it. The parts are the
	// same for all jobs.
	Skew float64
}

func (a Arrivals) times(ranks int) []float64 {
	times, random := make([]float64, ranks), rand.New(rand.NewPCG(1, 2))
	for rank := range times {
		times[rank] = a.Late[rank] + a.Skew*random.Float64()
	}
	return times
}

func (a Arrivals) latest(ranks int) float64 { return slices.Max(a.times(ranks)) }

func (a Arrivals) validate(ranks int) error {
	for rank, delay := range a.Late {
		if rank < 0 || rank >= ranks {
			return fmt.Errorf("the late rank %d is not among the %d ranks", rank, ranks)
		}
		if !isTime(delay) {
			return fmt.Errorf("rank %d cannot be late by %g s", rank, delay)
		}
	}
	if !isTime(a.Skew) {
		return fmt.Errorf("the skew cannot be %g s", a.Skew)
	}
	return nil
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

// work is a job with its defaults filled in, or a segment or a stage of one.
type work struct {
	Job
	// count is its [schedule.Params.Count], and stands for Bytes.
	count int
	// lanes is how many copies of it run side by side, through the same ports and links.
	lanes       int
	playedRanks int
	topology    Topology
}

func (j Job) work() (work, error) {
	switch {
	case j.Algorithm == nil:
		return work{}, errors.New("the model needs an algorithm")
	case j.Ranks < 1 || j.Ranks > MaxRanks:
		return work{}, fmt.Errorf("%d ranks: the model takes 1 to %d", j.Ranks, MaxRanks)
	case j.Root < 0 || j.Root >= j.Ranks:
		return work{}, fmt.Errorf("root %d is not among the %d ranks", j.Root, j.Ranks)
	case j.RanksPerHost < 0 || j.Bytes < 0 || j.ElemSize < 0:
		return work{}, fmt.Errorf("%d ranks per host, %d bytes, elements of %d bytes: none may be negative",
			j.RanksPerHost, j.Bytes, j.ElemSize)
	case j.Collective.Uneven():
		return work{}, fmt.Errorf("the model takes collectives of equal blocks, not %v", j.Collective)
	}
	if j.RanksPerHost == 0 || j.RanksPerHost > j.Ranks {
		j.RanksPerHost = j.Ranks
	}
	j.ElemSize = max(j.ElemSize, 1)
	j.AccSize = max(j.AccSize, j.ElemSize)
	w := work{Job: j, lanes: 1}
	return w.withBytes(j.Bytes), j.Arrivals.validate(j.Ranks)
}

// blocks returns how many times the count fits in the root's longer buffer.
func (w work) blocks() int {
	src, dst := schedule.Params{Collective: w.Collective, Size: w.Ranks, Count: 1}.Lengths()
	return max(src, dst)
}

func (w work) withBytes(bytes int) work {
	if w.count = 0; w.blocks() > 0 {
		w.count = bytes / w.ElemSize / w.blocks()
	}
	return w
}

func (w work) bytes() int { return w.count * w.ElemSize * w.blocks() }

func (w work) hosts() int { return (w.Ranks + w.RanksPerHost - 1) / w.RanksPerHost }

func (w work) lastHostRanks() int { return (w.Ranks-1)%w.RanksPerHost + 1 }

func (w work) params() schedule.Params {
	return schedule.Params{
		Collective: w.Collective, Size: w.Ranks, Root: w.Root, Count: w.count, ElemSize: w.ElemSize,
		Hosts: Hosts(w.Ranks, w.RanksPerHost),
	}
}

package main

import (
	"context"
	"fmt"
	"math"
	goruntime "runtime"
	"slices"
	"time"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

const (
	warmUps = 1
	// The libraries add in different orders, so their answers agree only this closely.
	tolerance = 1e-3
)

// contender runs a program once. The function that it returns, which is not timed,
// sums up the answer in one number.
type contender func(ctx context.Context, c *runtime.Comm) (answer func() float64, err error)

type program struct {
	name       string
	tutti, mpi contender
}

// times holds the seconds that each round took.
type times struct{ tutti, mpi []float64 }

// race runs the contenders in turn, swapping who goes first, and requires the same
// answer from both.
func (p program) race(ctx context.Context, c *runtime.Comm, rounds int) (times, error) {
	var t times
	contenders := [2]contender{p.tutti, p.mpi}
	for round := range warmUps + rounds {
		var seconds, answers [2]float64
		for turn := range contenders {
			who := (round + turn) % 2
			var err error
			if seconds[who], answers[who], err = contenders[who].time(ctx, c); err != nil {
				return times{}, err
			}
		}
		if !(math.Abs(answers[0]-answers[1]) <= tolerance*math.Abs(answers[0])) {
			return times{}, fmt.Errorf("the answer is %g with tutti and %g with MPI", answers[0], answers[1])
		}
		if round >= warmUps {
			t.tutti, t.mpi = append(t.tutti, seconds[0]), append(t.mpi, seconds[1])
		}
	}
	return t, nil
}

// time returns the slowest rank's time, and this rank's answer.
func (run contender) time(ctx context.Context, c *runtime.Comm) (seconds, answer float64, err error) {
	goruntime.GC() // so that neither pays for the other's garbage
	// The first barrier wakes the ranks that slept while they waited.
	for range 2 {
		if err := collective.Barrier(ctx, c); err != nil {
			return 0, 0, err
		}
	}
	began := time.Now()
	summary, err := run(ctx, c)
	took := []float64{time.Since(began).Seconds()}
	if err != nil {
		return 0, 0, err
	}
	err = collective.Allreduce(ctx, c, took, took, collective.Max)
	return took[0], summary(), err
}

// ratios returns the rounds' speed-ups in order of size, with allowance taken off
// each of MPI's times.
func (t times) ratios(allowance float64) []float64 {
	ratios := make([]float64, len(t.tutti))
	for i := range ratios {
		ratios[i] = (t.mpi[i] - allowance) / t.tutti[i]
	}
	slices.Sort(ratios)
	return ratios
}

func median(x []float64) float64 {
	x = slices.Sorted(slices.Values(x))
	return (x[(len(x)-1)/2] + x[len(x)/2]) / 2
}

// Algorithm defines two allreduces of its own, proves them, and races them against the
// built-in ones, without touching the library.
//
//	go run ./examples/algorithm
//	go run ./examples/algorithm explain allreduce --algo one-round --ranks 3
//	go run ./examples/algorithm model allreduce --algo one-round,recursive-doubling --ranks 4,64
//	go run ./examples/algorithm model allreduce --algo 'swing(row=32),recursive-doubling' --ranks 1024 --torus 32x32
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tutti/tutti/bench"
	"github.com/tutti/tutti/collective/schedule"
)

// oneRound has every rank send its whole vector to every other, and reduce all p
// vectors itself. No allreduce has fewer rounds, and few send more: p(p-1) vectors.
type oneRound struct{}

func (oneRound) Name() string { return "one-round" }

func (oneRound) Schedule(p schedule.Params) (schedule.Schedule, error) {
	if p.Collective != schedule.Allreduce {
		return schedule.Schedule{}, fmt.Errorf("one-round, %v: %w", p.Collective, schedule.ErrUnsupported)
	}
	src := schedule.Place{Buffer: schedule.Src}
	var steps []schedule.Step
	for peer := range p.Size {
		if peer != p.Rank {
			steps = append(steps, schedule.Step{Action: schedule.Send, Peer: peer, Count: p.Count, From: src})
		}
	}
	for rank := range p.Size {
		steps = append(steps, takeIn(p, rank))
	}
	return schedule.Schedule{Steps: steps, RankOrder: true}, nil
}

// takeIn returns the step that adds one rank's vector to the result so far. That
// stays in Work until the last step, because Dst may be Src, and holds no
// partial results.
func takeIn(p schedule.Params, rank int) schedule.Step {
	src, sum := schedule.Place{Buffer: schedule.Src}, schedule.Place{Buffer: schedule.Work}
	step := schedule.Step{Count: p.Count, To: sum}
	if rank == p.Size-1 {
		step.To = schedule.Place{Buffer: schedule.Dst}
	}
	switch first, own := rank == 0, rank == p.Rank; {
	case first && own:
		step.Action, step.From = schedule.Copy, src
	case first:
		step.Action, step.Peer = schedule.Recv, rank
	case own:
		step.Action, step.From, step.With = schedule.Combine, sum, src
	default:
		step.Action, step.Peer, step.From = schedule.RecvRight, rank, sum
	}
	return step
}

// prove shows that the algorithm cannot deadlock, and that every rank's input
// reaches every element once, and in rank order if it claims so.
func prove(a schedule.Algorithm) error {
	for size := 1; size <= 16; size++ {
		for _, count := range []int{0, 1, 5} {
			_, err := schedule.Check(a, schedule.Params{Collective: schedule.Allreduce, Size: size, Count: count, ElemSize: 4})
			if err != nil && !errors.Is(err, schedule.ErrUnsupported) {
				return err
			}
		}
	}
	return nil
}

func main() {
	if err := errors.Join(prove(oneRound{}), prove(swing{row: 4})); err != nil {
		log.Fatal(err)
	}
	if len(os.Args) == 1 {
		os.Args = append(os.Args, strings.Fields("bench allreduce --algo all --ranks 4 --sizes 8,4K,256K --place out --time 20ms")...)
	}
	bench.Main(oneRound{}, swing{row: 16})
}

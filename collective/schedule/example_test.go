package schedule_test

import (
	"fmt"

	"github.com/tutti/tutti/collective/schedule"
)

// relay passes a running total up the ranks, and the result back down.
type relay struct{}

func (relay) Name() string { return "relay" }

func (relay) Schedule(p schedule.Params) (schedule.Schedule, error) {
	if p.Collective != schedule.Allreduce {
		return schedule.Schedule{}, schedule.ErrUnsupported
	}
	var steps []schedule.Step
	add := func(action schedule.Action, peer int, from, to schedule.Buffer) {
		steps = append(steps, schedule.Step{Action: action, Peer: peer, Count: p.Count,
			From: schedule.Place{Buffer: from}, To: schedule.Place{Buffer: to}})
	}
	const src, dst, work, unused = schedule.Src, schedule.Dst, schedule.Work, 0
	below, above := p.Rank-1, p.Rank+1
	switch {
	case p.Size == 1:
		add(schedule.Copy, unused, src, dst)
	case p.Rank == 0:
		add(schedule.Send, above, src, unused)
		add(schedule.Recv, above, unused, dst)
	case above == p.Size:
		add(schedule.RecvLeft, below, src, dst)
		add(schedule.Send, below, dst, unused)
	default:
		add(schedule.RecvLeft, below, src, work)
		add(schedule.Send, above, work, unused)
		add(schedule.Recv, above, unused, dst)
		add(schedule.Send, below, dst, unused)
	}
	return schedule.Schedule{Steps: steps, RankOrder: true}, nil
}

func ExampleCheck() {
	report, err := schedule.Check(relay{}, schedule.Params{Collective: schedule.Allreduce, Size: 4, Count: 10})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Printf("%+v %s\n", report.Cost, report.Ranks[0].Tree)
	// Output: {Messages:6 Elements:60 Rounds:6} (((0+1)+2)+3)
}

func ExampleHierarchical() {
	a := schedule.Hierarchical(schedule.Direct, schedule.RecursiveDoubling)
	s, err := a.Schedule(schedule.Params{Rank: 0, Size: 4, Count: 8, Hosts: []int{0, 0, 1, 1}})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, step := range s.Steps {
		fmt.Println(step)
	}
	// Output:
	// send(1, src[4:8])
	// work[0:4] = src[0:4] + recv(1)
	// send(2, work[0:4])
	// dst[0:4] = work[0:4] + recv(2)
	// send(1, dst[0:4])
	// dst[4:8] = recv(1)
}

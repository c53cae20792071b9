package main

import (
	"fmt"
	"math/bits"

	"github.com/tutti/tutti/collective/schedule"
)

// swing is the short form of Swing (De Sensi et al., NSDI 2024), for a power of two of ranks
// that lie on a torus in rows of the given length. Along each dimension a rank's partners are
// 1, 1, 3, 5, 11... away, on alternate sides, where those of recursive doubling are 1, 2, 4, 8, 16...
type swing struct{ row int }

// Name shows the parameter, since ranks and results tell algorithms apart by name.
func (a swing) Name() string { return fmt.Sprintf("swing(row=%d)", a.row) }

// With lets commands take a name such as swing(row=64).
func (swing) With(parameter string, value int) (schedule.Algorithm, error) {
	if parameter != "row" || !powerOfTwo(value) {
		return nil, fmt.Errorf("swing takes a row that is a power of two, not %s=%d", parameter, value)
	}
	return swing{value}, nil
}

func powerOfTwo(n int) bool { return n > 0 && bits.OnesCount(uint(n)) == 1 }

func (a swing) Schedule(p schedule.Params) (schedule.Schedule, error) {
	if p.Collective != schedule.Allreduce || !powerOfTwo(p.Size) || p.Size == 1 {
		return schedule.Schedule{}, fmt.Errorf("swing is an allreduce on 2, 4, 8... ranks: %w", schedule.ErrUnsupported)
	}
	row := min(a.row, p.Size)
	peers := append(partners(p.Rank, 1, row), partners(p.Rank, row, p.Size/row)...)
	s := schedule.Schedule{RanksMayDiffer: true} // each rank adds in an order of its own
	from, to := schedule.Place{Buffer: schedule.Src}, schedule.Place{Buffer: schedule.Work}
	for i, peer := range peers {
		if i == len(peers)-1 {
			to.Buffer = schedule.Dst
		}
		s.Steps = append(s.Steps, schedule.Step{Action: schedule.Send, Peer: peer, Count: p.Count, From: from},
			schedule.Step{Action: schedule.RecvRight, Peer: peer, Count: p.Count, From: from, To: to})
		from = to
	}
	return s, nil
}

// partners returns a rank's partners on its ring of side ranks, which are stride apart.
func partners(rank, stride, side int) (peers []int) {
	at := rank / stride % side
	for reach, distance := 1, 1; reach < side; reach, distance = 2*reach, 1-2*distance {
		other := (at + side + distance*(1-at%2*2)) % side
		peers = append(peers, rank+(other-at)*stride)
	}
	return peers
}

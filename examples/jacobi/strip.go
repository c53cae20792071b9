package main

import (
	"context"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/objgroup"
	"github.com/tutti/tutti/runtime"
)

// strip is the group's object: one rank's rows. Its handlers run one at a time, so
// it needs no locks.
type strip struct {
	*plate
	group      objgroup.Proxy[strip]
	tolerance  float64
	neighbours map[int]*neighbour // by rank

	checking bool // an allreduce is under way
	steady   bool // the last one found all changes within the tolerance
	done     bool
}

// neighbour is the strip above or below.
type neighbour struct {
	edge, frame int // the row that it needs, and the row that it supplies
	// Messages from one sender are handled in order, so rows[0] is for the next sweep.
	rows [][]float64
}

// halo is a strip's edge. It travels as raw bytes.
type halo struct {
	From int
	Row  []float64
}

// solve returns this rank's rows of the steady plate. c has at most n ranks.
func solve(ctx context.Context, c *runtime.Comm, n int, tolerance float64) (*plate, error) {
	rank := c.Rank()
	rows := (rank+1)*n/c.Size() - rank*n/c.Size()
	s := &strip{plate: newPlate(rows, n, rank == 0), tolerance: tolerance, neighbours: map[int]*neighbour{}}
	if rank > 0 {
		s.neighbours[rank-1] = &neighbour{edge: 1, frame: 0}
	}
	if rank < c.Size()-1 {
		s.neighbours[rank+1] = &neighbour{edge: rows, frame: rows + 1}
	}
	var err error
	if s.group, err = objgroup.New(ctx, c, "plate", s); err != nil {
		return nil, err
	}
	// The first halos cause all the rest. The epoch ends when no strip sends any more.
	err = c.Epoch(ctx, func(ctx context.Context) error {
		if err := s.sendHalos(ctx); err != nil {
			return err
		}
		return s.advance(ctx)
	})
	if err != nil {
		return nil, err
	}
	return s.plate, s.group.Destroy(ctx)
}

// Halo handles a neighbour's edge.
func (s *strip) Halo(ctx context.Context, h halo) error {
	from := s.neighbours[h.From]
	from.rows = append(from.rows, h.Row) // a handler may keep what it receives
	return s.advance(ctx)
}

// Checked handles the largest change on the whole plate.
func (s *strip) Checked(ctx context.Context, change []float64) error {
	s.checking, s.steady = false, change[0] < s.tolerance
	return s.advance(ctx)
}

// ready reports whether all that the next sweep needs has arrived. A check's result
// is acted on at a fixed sweep, not when it happens to arrive, so that every strip
// stops at the same one.
func (s *strip) ready() bool {
	for _, n := range s.neighbours {
		if len(n.rows) == 0 {
			return false
		}
	}
	checkIsDue := (s.sweeps+1)%checkEvery == 0
	return !s.done && (!checkIsDue || !s.checking)
}

// advance sweeps for as long as it can.
func (s *strip) advance(ctx context.Context) error {
	for s.ready() {
		for _, n := range s.neighbours {
			s.cells[n.frame], n.rows = n.rows[0], n.rows[1:]
		}
		change := []float64{s.sweep()}
		if s.sweeps%checkEvery == 0 {
			if s.steady {
				s.done = true
				return nil
			}
			s.checking = true
			if err := objgroup.Allreduce(ctx, s.group, (*strip).Checked, change, change, collective.Max); err != nil {
				return err
			}
		}
		if err := s.sendHalos(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *strip) sendHalos(ctx context.Context) error {
	for rank, n := range s.neighbours {
		// Send copies the row, so the next sweeps are free to overwrite it.
		if err := objgroup.Send(ctx, s.group, rank, (*strip).Halo, halo{s.group.Comm().Rank(), s.cells[n.edge]}); err != nil {
			return err
		}
	}
	return nil
}

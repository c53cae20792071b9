package tail

import (
	"cmp"
	"errors"

	"github.com/tutti/tutti/gpu/internal/lease"
	"github.com/tutti/tutti/internal/accel"
)

// Signal is the event by which a rank's neighbours on its GPU follow its stream. It has no
// pointers, so it can travel.
type Signal struct {
	token  lease.Token
	event  accel.Event
	handle accel.Handle
	// apart says that the neighbours are processes, which need the handle.
	apart bool
}

type signals struct {
	own        *Signal
	neighbours map[int]Signal // by world rank
}

// NewSignal makes this rank's.
func (t *Tail) NewSignal(apart bool) (s Signal, err error) {
	if s.apart = apart; apart {
		s.event, s.handle, err = t.station.GPU.NewSharedEvent()
	} else {
		s.event, err = t.station.GPU.NewEvent()
	}
	if err != nil {
		return s, err
	}
	s.token, err = t.station.Heap.Desk.Offer()
	t.own, t.neighbours = &s, map[int]Signal{}
	return s, err
}

// Meet takes a neighbour's.
func (t *Tail) Meet(rank int, s Signal) (err error) {
	if s.apart {
		s.event, err = t.station.GPU.ImportEvent(s.handle)
	}
	if err == nil {
		t.neighbours[rank] = s
	}
	return err
}

// Signal marks how far a stream has got. Neighbours must have followed that before the next.
func (t *Tail) Signal(s accel.Stream) error { return t.station.GPU.Record(t.own.event, s) }

// FollowSignal has a stream's later work wait for a neighbour's latest signal.
func (t *Tail) FollowSignal(s accel.Stream, rank int) error {
	desk, signal := t.station.Heap.Desk, t.neighbours[rank]
	held, ok, err := desk.Borrow(rank, signal.token)
	if !ok {
		return cmp.Or(err, errors.New("a rank closed its device during the call"))
	}
	defer desk.Drop(held)
	return t.station.GPU.Follow(s, signal.event)
}

// Close destroys the signals, once no work is left.
func (t *Tail) Close() error {
	if t == nil || t.own == nil {
		return nil
	}
	t.station.Heap.Desk.Withdraw(t.own.token)
	errs := []error{t.station.GPU.DestroyEvent(t.own.event)}
	for _, s := range t.neighbours {
		if s.apart {
			errs = append(errs, t.station.GPU.DestroyEvent(s.event))
		}
	}
	return errors.Join(errs...)
}

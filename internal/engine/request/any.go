package request

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tutti/tutti/internal/engine/progress"
	"github.com/tutti/tutti/internal/fault"
)

// WaitAny returns the index and the error of the request that has ended first, once one has.
// It skips nil, and returns -1 if there is nothing else, or if it cannot wait.
func WaitAny(requests []*Request) (index int, err error) {
	const call = "WaitAny"
	var s *Set
	for i, r := range requests {
		switch {
		case r == nil:
		case r.set == nil:
			return i, r.err
		case s != nil && r.set != s:
			return -1, fault.Refused(call, s.loop.Rank(), errors.New("the requests belong to different ranks or Runs"))
		default:
			s = r.set
		}
	}
	if s == nil {
		return -1, nil
	}
	s.loop.Lock()
	defer s.loop.Unlock()
	if ob := s.loop.Observer(); ob != nil {
		defer ob.End(ob.Begin(call, "", 0))
	}
	if index = firstEnded(requests); index < 0 {
		pending := slices.DeleteFunc(slices.Clone(requests), func(r *Request) bool { return r == nil })
		if slices.ContainsFunc(pending, (*Request).needsPeers) {
			if err := s.loop.MayWait(context.Background(), call); err != nil {
				return -1, err
			}
		}
		s.awaitAny(pending)
		index = firstEnded(requests)
	}
	r := requests[index]
	r.await()
	s.forget(r)
	return index, r.err
}

func firstEnded(requests []*Request) (first int) {
	first = -1
	for i, r := range requests {
		if r != nil && r.ended() && (first < 0 || r.order < requests[first].order) {
			first = i
		}
	}
	return first
}

// anyEnded looks through its requests only after some request has ended.
type anyEnded struct {
	set      *Set
	requests []*Request
	ends     uint64
	found    bool
}

func (a *anyEnded) Ready() bool {
	if !a.found && a.ends != a.set.ends {
		a.ends, a.found = a.set.ends, firstEnded(a.requests) >= 0
	}
	return a.found
}

func (a *anyEnded) Poll() bool {
	a.set.loop.Sweep(progress.Lazy)
	return a.Ready()
}

func (s *Set) awaitAny(pending []*Request) {
	one := &anyEnded{set: s, requests: pending, ends: s.ends}
	if s.loop.Glance(one) {
		return
	}
	var first *progress.Entry
	confidence := progress.Alternative
	if len(pending) == 1 {
		confidence = progress.Background
	}
	for _, r := range pending {
		first = cmp.Or(first, s.list(r, confidence))
	}
	s.join(pending, func() {
		if !s.loop.AwaitListed(context.Background(), one, first) {
			for _, r := range pending {
				s.interrupt(r)
			}
			s.loop.Outlast(one)
		}
	})
}

// join calls wait, which returns once one of the requests has ended. None has yet.
func (s *Set) join(requests []*Request, wait func()) {
	for _, r := range requests {
		r.joiners++
	}
	s.loop.Join(wait)
	for _, r := range requests {
		if r.joiners--; r.ended() {
			s.waking--
		}
	}
}

// list enters a transfer in the account of waits, as one that the program wants but may not be
// held up by. It returns nil for a background function, which lists its own waits.
func (s *Set) list(r *Request, confidence progress.Confidence) *progress.Entry {
	x := r.transfer
	if x == nil {
		return nil
	}
	if !x.Ready() {
		s.loop.List(x.ctx, x.Entry(), &x.Operation, confidence)
	}
	return x.Entry()
}

// interrupt ends a transfer whose context has ended, or whose job has failed.
func (s *Set) interrupt(r *Request) {
	if x := r.transfer; x != nil && !x.Ready() && s.loop.Interrupted(x.ctx) {
		x.Abandon(s.loop.Interruption(x.ctx, x.Describe()))
	}
}

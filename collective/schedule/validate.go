package schedule

import (
	"errors"
	"fmt"
	"slices"
)

// Validate is the part of [Check] that needs only one rank: every step is well
// formed, names a peer that exists and stays within its buffers, and together they
// write all of the result.
func (s Schedule) Validate(p Params) error {
	if err := p.validate(); err != nil {
		return err
	}
	if _, err := inspect(p, s.Steps); err != nil {
		return err
	}
	if _, length := p.Lengths(); !p.keepsDst() {
		if first := firstUnwritten(s.Steps); first < length {
			return fmt.Errorf("rank %d never writes dst[%d]", p.Rank, first)
		}
	}
	return nil
}

// keepsDst reports whether the rank has a Dst but receives no result in it.
func (p Params) keepsDst() bool {
	return p.Collective == Broadcast && p.Rank == p.Root || p.Collective == ExclusiveScan && p.Rank == 0
}

// firstUnwritten returns the first element of Dst that no step writes.
func firstUnwritten(steps []Step) (first int) {
	for _, s := range slices.SortedFunc(slices.Values(steps), func(a, b Step) int { return a.To.Offset - b.To.Offset }) {
		if s.Action != Send && s.To.Buffer == Dst && s.To.Offset <= first {
			first = max(first, s.To.Offset+s.Count)
		}
	}
	return first
}

func stepError(rank, index int, s Step, err error) error {
	return fmt.Errorf("rank %d, step %d, %q: %w", rank, index, s, err)
}

func (a Action) receives() bool { return a == Recv || a == RecvLeft || a == RecvRight }

func (a Action) combines() bool { return a == RecvLeft || a == RecvRight || a == Combine }

// places returns the n places that the step uses. The one written, if any, is last.
func (s Step) places() (used [3]Place, n int) {
	switch s.Action {
	case Send:
		return [3]Place{s.From}, 1
	case Recv:
		return [3]Place{s.To}, 1
	case Combine:
		return [3]Place{s.From, s.With, s.To}, 3
	}
	return [3]Place{s.From, s.To}, 2
}

// capacities returns the length of each buffer. Work may hold the buffers of all
// ranks four times over, and 2^20 elements more: an offset beyond that is a mistake.
// With uneven counts, one rank cannot tell how long the others' buffers are.
func (p Params) capacities() [Work + 1]int {
	src, dst := p.Lengths()
	all := maxElements
	if longer := max(src, dst); !p.Collective.Uneven() && longer < maxElements/p.Size {
		all = p.Size * longer
	}
	return [...]int{Src: src, Dst: dst, Work: 4*all + 1<<20}
}

// inspect checks each step of a rank on its own, and adds up what they cost.
func inspect(p Params, steps []Step) (RankReport, error) {
	r, capacities := RankReport{Steps: steps}, p.capacities()
	for i, s := range steps {
		err := inspectAction(&p, s)
		if err == nil {
			r.Work, err = inspectPlaces(s, capacities, r.Work)
		}
		if err != nil {
			return r, stepError(p.Rank, i, s, err)
		}
		if s.Action == Send {
			r.Messages++
			r.Elements += s.Count
		}
	}
	return r, nil
}

func inspectAction(p *Params, s Step) error {
	writes := s.Action != Send && s.Count > 0
	switch {
	case s.Action > Combine:
		return errors.New("there is no such action")
	case s.Count < 0:
		return errors.New("the count is negative")
	case (s.Action == Send || s.Action.receives()) && (s.Peer < 0 || s.Peer >= p.Size || s.Peer == p.Rank):
		return fmt.Errorf("peer %d is not another of the %d ranks", s.Peer, p.Size)
	case s.Action.combines() && !p.Collective.Reduces():
		return fmt.Errorf("%v has no op to combine with", p.Collective)
	case writes && s.To.Buffer == Src:
		return errors.New("src must not be written")
	case writes && s.To.Buffer == Dst && p.Collective == ExclusiveScan && p.Rank == 0:
		return errors.New("an exclusive scan must leave dst alone on rank 0")
	}
	return nil
}

// inspectPlaces takes how far Work has been written before the step, and returns
// how far after it.
func inspectPlaces(s Step, capacities [Work + 1]int, work int) (int, error) {
	places, n := s.places()
	for i, at := range places[:n] {
		switch {
		case at.Buffer > Work:
			return 0, errors.New("there is no such buffer")
		case at.Offset < 0 || s.Count > capacities[at.Buffer]-at.Offset:
			return 0, fmt.Errorf("out of bounds: %v has %d elements", at.Buffer, capacities[at.Buffer])
		case at.Buffer != Work || s.Count == 0:
		case i == n-1 && s.Action != Send:
			work = max(work, at.Offset+s.Count)
		case at.Offset+s.Count > work:
			return 0, fmt.Errorf("work[%d] has not been written", max(work, at.Offset))
		}
	}
	return work, nil
}

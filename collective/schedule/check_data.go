package schedule

import (
	"errors"
	"fmt"
)

// A tracer follows the inputs through steps whose messages are known to match.
type tracer struct {
	terms     terms
	rankOrder bool
	messages  [][]stretch
	ranks     []tracedRank
}

type tracedRank struct {
	Params
	memories [Work + 1]memory
	// inPlace is set if Src lives in Dst's memory, each from its own base.
	inPlace bool
	base    [Work + 1]int
}

// trace proves that the steps compute the collective, and fills in the trees.
func trace(r *Report, p Params, order []event, inPlace bool) error {
	t := &tracer{newTerms(p.Size), r.RankOrder, make([][]stretch, max(1, r.Messages)), make([]tracedRank, p.Size)}
	for rank := range t.ranks {
		t.ranks[rank].start(p.forRank(rank), t.terms.inputs[rank], inPlace)
	}
	for _, e := range order {
		if s := r.Ranks[e.rank].Steps[e.step]; s.Count > 0 {
			if err := t.apply(&t.ranks[e.rank], s, &t.messages[e.message]); err != nil {
				return stepError(e.rank, e.step, s, err)
			}
		}
	}
	var first []stretch
	for rank := range t.ranks {
		result, err := t.verify(&t.ranks[rank])
		if err != nil {
			return fmt.Errorf("rank %d, after its last step: %w", rank, err)
		}
		if !inPlace && p.Collective.Reduces() {
			r.Ranks[rank].Tree = commonTree(result)
		}
		if rank == 0 {
			first = result
		} else if p.Collective == Allreduce && r.Divergence == "" {
			r.Divergence = divergence(first, result, rank)
		}
	}
	return nil
}

func (r *tracedRank) start(p Params, input *term, inPlace bool) {
	r.Params = p
	if inPlace {
		r.base[Src], r.base[Dst], r.inPlace = p.InPlace()
	}
	holder := Src
	n, _ := p.Lengths()
	if p.Collective == Broadcast {
		holder, n = Dst, p.onRoot(p.Count)
	}
	if n > 0 {
		at := r.locate(Place{Buffer: holder})
		r.memories[at.Buffer].write(stretch{offset: at.Offset, n: n, term: input})
	}
}

// locate returns where a place lies in the rank's memories.
func (r *tracedRank) locate(at Place) Place {
	at.Offset += r.base[at.Buffer]
	if r.inPlace && at.Buffer == Src {
		at.Buffer = Dst
	}
	return at
}

func (r *tracedRank) read(from Place, n int) ([]stretch, error) {
	at := r.locate(from)
	value, got := r.memories[at.Buffer].read(at.Offset, n)
	if got < n {
		return nil, fmt.Errorf("%v[%d] has not been written", from.Buffer, from.Offset+got)
	}
	for i := 0; i < len(value) && from.Buffer == Src; i++ {
		s := &value[i]
		if s.term.count > 1 || s.term.lo != r.Rank || s.element != from.Offset+s.offset {
			return nil, fmt.Errorf("src[%d] has been overwritten through dst", from.Offset+s.offset)
		}
		s.finished = false
	}
	return value, nil
}

func (r *tracedRank) write(to Place, value []stretch) error {
	at := r.locate(to)
	for _, s := range value {
		if s.finished && to.Buffer == Work {
			return errors.New("a value that was finished in dst must not return to work")
		}
		if r.Collective.Reduces() && to.Buffer == Dst {
			if s.term.count != r.Inputs() {
				return fmt.Errorf("dst[%d] gets %d of its %d inputs; partial results belong in work",
					to.Offset+s.offset, s.term.count, r.Inputs())
			}
			s.finished = true
		}
		s.offset += at.Offset
		r.memories[at.Buffer].write(s)
	}
	return nil
}

func (r *tracedRank) overlaps(s Step) bool {
	places, n := s.places()
	for i := range n {
		for j := range i {
			a, b := r.locate(places[i]), r.locate(places[j])
			if gap := a.Offset - b.Offset; a.Buffer == b.Buffer && gap != 0 && max(gap, -gap) < s.Count {
				return true
			}
		}
	}
	return false
}

// apply runs a step. If that sends or receives, message is the one concerned.
func (t *tracer) apply(r *tracedRank, s Step, message *[]stretch) (err error) {
	if r.overlaps(s) {
		return errors.New("its runs overlap without being the same")
	}
	var value, other []stretch
	if s.Action != Recv {
		if value, err = r.read(s.From, s.Count); err != nil {
			return err
		}
	}
	switch s.Action {
	case Send:
		*message = value
		return nil
	case Recv:
		value = *message
	case RecvLeft:
		value, err = t.combine(*message, value)
	case RecvRight:
		value, err = t.combine(value, *message)
	case Combine:
		if other, err = r.read(s.With, s.Count); err == nil {
			value, err = t.combine(value, other)
		}
	}
	if err != nil {
		return err
	}
	return r.write(s.To, value)
}

// combine works through two values of equal length, which may be cut differently.
func (t *tracer) combine(left, right []stretch) (value []stretch, err error) {
	for len(left) > 0 {
		lo, hi := max(left[0].offset, right[0].offset), min(left[0].end(), right[0].end())
		l, r := left[0].clip(lo, hi), right[0].clip(lo, hi)
		if l.finished || r.finished {
			return nil, errors.New("a value that was finished in dst must not be combined")
		}
		if l.element != r.element {
			return nil, fmt.Errorf("combines element %d of one input with element %d of another", l.element, r.element)
		}
		sum, err := t.terms.combine(l.term, r.term)
		if err != nil {
			return nil, err
		}
		if t.rankOrder && !sum.ordered {
			return nil, fmt.Errorf("rank order is claimed, but this computes %v", sum)
		}
		l.term = sum
		value = append(value, l)
		if left[0].end() == hi {
			left = left[1:]
		}
		if right[0].end() == hi {
			right = right[1:]
		}
	}
	return value, nil
}

package schedule

import (
	"fmt"
	"math/big"
	"slices"
	"sort"
)

// A term is the inputs of some ranks, combined in one particular way. Equal terms
// are the same pointer.
type term struct {
	left, right *term // nil for the input of one rank
	ranks       big.Int
	count       int
	lo, hi      int // the lowest and the highest rank
	// ordered is set if the ranks are consecutive from left to right.
	ordered bool
	// sorted is the term with the lowest rank on the left in every sum. Terms that
	// share it round alike.
	sorted *term
	text   string
}

func (t *term) String() string {
	if t.text == "" {
		t.text = fmt.Sprint(t.lo)
		if t.left != nil {
			t.text = "(" + t.left.String() + "+" + t.right.String() + ")"
		}
	}
	return t.text
}

// terms makes each term once.
type terms struct {
	inputs []*term
	sums   map[[2]*term]*term
}

func newTerms(size int) terms {
	ts := terms{make([]*term, size), map[[2]*term]*term{}}
	for rank := range size {
		t := &term{count: 1, lo: rank, hi: rank, ordered: true}
		t.ranks.SetBit(&t.ranks, rank, 1)
		t.sorted, ts.inputs[rank] = t, t
	}
	return ts
}

func (ts terms) combine(left, right *term) (*term, error) {
	if t, ok := ts.sums[[2]*term{left, right}]; ok {
		return t, nil
	}
	t := &term{
		left: left, right: right, count: left.count + right.count,
		lo: min(left.lo, right.lo), hi: max(left.hi, right.hi),
		ordered: left.ordered && right.ordered && left.hi+1 == right.lo,
	}
	if t.ranks.And(&left.ranks, &right.ranks).Sign() != 0 {
		return nil, fmt.Errorf("counts the input of rank %d twice", t.ranks.TrailingZeroBits())
	}
	t.ranks.Or(&left.ranks, &right.ranks)
	ts.sums[[2]*term{left, right}] = t
	low, high := left.sorted, right.sorted
	if high.lo < low.lo {
		low, high = high, low
	}
	if low == left && high == right {
		t.sorted = t
		return t, nil
	}
	var err error
	t.sorted, err = ts.combine(low, high)
	return t, err
}

// A stretch is n elements, from offset on, that hold one term of the consecutive
// input elements from element on.
type stretch struct {
	offset, n int
	element   int
	term      *term
	// finished is set once a reduction has written the value to Dst.
	finished bool
}

func (s stretch) end() int { return s.offset + s.n }

// clip returns what lies of s between lo and hi, which must overlap it.
func (s stretch) clip(lo, hi int) stretch {
	skipped := max(0, lo-s.offset)
	s.n = min(s.end(), hi) - s.offset - skipped
	s.offset += skipped
	s.element += skipped
	return s
}

func (s stretch) continuedBy(next stretch) bool {
	return s.end() == next.offset && s.element+s.n == next.element && s.term == next.term && s.finished == next.finished
}

// A memory is the written stretches of an array, in order.
type memory []stretch

// after returns the index of the first stretch that ends beyond offset.
func (m memory) after(offset int) int {
	return sort.Search(len(m), func(i int) bool { return m[i].end() > offset })
}

// read returns up to n elements from offset on, with offsets counted from there.
// It stops before the first element that was never written, and says how far it got.
func (m memory) read(offset, n int) (value []stretch, got int) {
	for i := m.after(offset); got < n && i < len(m) && m[i].offset <= offset+got; i++ {
		s := m[i].clip(offset, offset+n)
		s.offset = got
		value, got = append(value, s), got+s.n
	}
	return value, got
}

// write stores s. Joining it with its neighbours keeps memories short.
func (m *memory) write(s stretch) {
	old := *m
	i, j := old.after(s.offset-1), old.after(s.end())
	replacement := make([]stretch, 0, 3)
	if i < len(old) && old[i].offset < s.offset {
		if before := old[i].clip(0, s.offset); before.continuedBy(s) {
			before.n += s.n
			s = before
		} else {
			replacement = append(replacement, before)
		}
	}
	replacement = append(replacement, s)
	if j < len(old) && old[j].offset <= s.end() {
		if behind := old[j].clip(s.end(), old[j].end()); s.continuedBy(behind) {
			replacement[len(replacement)-1].n += behind.n
		} else {
			replacement = append(replacement, behind)
		}
		j++
	}
	*m = slices.Replace(old, i, j, replacement...)
}

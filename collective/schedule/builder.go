package schedule

import (
	"math/bits"
	"slices"
)

// A run is n consecutive elements.
type run struct {
	Place
	n int
}

// span returns the elements from lo up to hi.
func (r run) span(lo, hi int) run { return run{Place{r.Buffer, r.Offset + lo}, hi - lo} }

// parts returns the parts from i up to j.
func (r run) parts(c cuts, i, j int) run { return r.span(c(i), c(j)) }

func (r run) part(c cuts, i int) run { return r.parts(c, i, i+1) }

// cuts divides a vector into parts: it returns the offset of part i, and the
// vector's length for i equal to the number of parts.
type cuts func(i int) int

func blocks(count int) cuts { return func(i int) int { return i * count } }

func unevenBlocks(counts []int) cuts {
	offsets := make([]int, len(counts)+1)
	for i, n := range counts {
		offsets[i+1] = offsets[i] + n
	}
	return func(i int) int { return offsets[i] }
}

// A builder collects the steps of one rank and hands out its Work.
type builder struct {
	steps    []Step
	work     int
	elemSize int
	outcome
}

// newBuilder has room for the steps of a schedule of logarithmic length.
func newBuilder(p Params) *builder {
	return &builder{steps: make([]Step, 0, 4*bits.Len(uint(p.Size))), elemSize: p.ElemSize}
}

const cacheLine = 64

// shares cuts n elements into nearly equal parts, with the longer ones spread out
// so that halves and quarters are nearly equal too. Long parts begin on whole cache
// lines, so that vector stores stay aligned and no two ranks write one line.
func (b *builder) shares(n, parts int) cuts {
	grain := max(1, cacheLine/max(1, b.elemSize))
	if b.elemSize <= 0 || n/parts < 16*grain {
		grain = 1
	}
	grains := (n + grain - 1) / grain
	each, longer := grains/parts, grains%parts
	return func(i int) int { return min(n, grain*(i*each+i*longer/parts)) }
}

func (b *builder) alloc(n int) run {
	b.work += n
	return run{Place{Work, b.work - n}, n}
}

// window allocates the elements from lo up to hi of a longer vector. The result
// is indexed like that vector, and valid only between those bounds.
func (b *builder) window(lo, hi int) run { return b.alloc(hi-lo).span(-lo, hi-lo) }

// accumulator returns Work for the partial results between in and out.
func (b *builder) accumulator(out, in run) run {
	switch {
	case in.Buffer == Work:
		return in
	case out.Buffer == Work && out.n == in.n:
		return out
	}
	return b.alloc(in.n)
}

// add appends a step. An empty one matters only as a message, and needs no op.
func (b *builder) add(s Step) {
	if s.Count == 0 {
		switch s.Action {
		case Send:
			s = Step{Action: Send, Peer: s.Peer}
		case Recv, RecvLeft, RecvRight:
			s = Step{Action: Recv, Peer: s.Peer, To: Place{Buffer: Dst}}
		case Copy, Combine:
			return
		}
	}
	b.steps = append(b.steps, s)
}

// afterFirstSends keeps the sends with which build begins, and returns its other steps for
// the caller to add later.
func (b *builder) afterFirstSends(build func()) []Step {
	kept := len(b.steps)
	build()
	for kept < len(b.steps) && b.steps[kept].Action == Send {
		kept++
	}
	rest := slices.Clone(b.steps[kept:])
	b.steps = b.steps[:kept]
	return rest
}

func (b *builder) copy(to, from run) {
	if to.Place != from.Place {
		b.add(Step{Action: Copy, Count: from.n, From: from.Place, To: to.Place})
	}
}

func (b *builder) combine(to, left, right run) {
	b.add(Step{Action: Combine, Count: to.n, From: left.Place, With: right.Place, To: to.Place})
}

// A group is two or more ranks that run an algorithm among themselves, numbered
// from zero, as seen by one of them.
type group struct {
	*builder
	rank, size int
	// member turns a number in the group into a rank of the whole collective.
	member func(int) int
}

// after returns the rank that lies distance places further round the ring.
func (g group) after(distance int) int { return (g.rank + distance + g.size) % g.size }

func (g group) send(peer int, from run) {
	g.add(Step{Action: Send, Peer: g.member(peer), Count: from.n, From: from.Place})
}

func (g group) recv(peer int, to run) {
	g.add(Step{Action: Recv, Peer: g.member(peer), Count: to.n, To: to.Place})
}

// absorb combines peer's next message with held, the lower rank's on the left.
func (g group) absorb(peer int, to, held run) { g.absorbOnSide(peer < g.rank, peer, to, held) }

func (g group) absorbOnSide(left bool, peer int, to, held run) {
	action := RecvRight
	if left {
		action = RecvLeft
	}
	g.add(Step{Action: action, Peer: g.member(peer), Count: held.n, From: held.Place, To: to.Place})
}

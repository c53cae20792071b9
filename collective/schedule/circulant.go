package schedule

import (
	"iter"
	"slices"
)

// Circulant takes 2⌈log2 p⌉ rounds, in which a rank sends under 2n bytes in all,
// at any p and without folding. It is Träff's algorithm: with the skip going from
// p down to 1, halved and rounded up, each rank sends the further half of the
// shares that it holds to the rank one skip ahead, and the allgather runs that
// backwards. Shares that wrap round the vector's end travel as two messages, which
// saves rotating the vector.
//
// It serves allreduce and reduce-scatter, which do not keep rank order, allgather,
// and the dissemination barrier of ⌈log2 p⌉ rounds.
var Circulant Algorithm = &flat{
	name:          "circulant",
	rotates:       true,
	splits:        true,
	allreduce:     reduceScatterThenAllgather(circulantReduceScatter, circulantAllgather),
	reduceScatter: circulantReduceScatter,
	allgather:     circulantAllgather,
	barrier:       disseminationBarrier,
}

// A hop is a round in which the parts from skip up to end, counted from the
// rank's own, move by skip ranks.
type hop struct{ skip, end int }

func hops(size int) (all []hop) {
	for end := size; end > 1; end = (end + 1) / 2 {
		all = append(all, hop{(end + 1) / 2, end})
	}
	return all
}

// A rotation numbers the parts of a vector from the rank's own, round the end.
type rotation struct {
	group
	cuts cuts
}

// unwrapped splits the parts from i up to j where the vector ends.
func (r rotation) unwrapped(i, j int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if wrap := r.size - r.rank; i < wrap && wrap < j {
			_ = yield(i, wrap) && yield(wrap, j)
		} else {
			yield(i, j)
		}
	}
}

// within finds unwrapped parts in a vector in its natural order.
func (r rotation) within(vector run, i, j int) run {
	return vector.parts(r.cuts, r.after(i), r.after(i)+j-i)
}

// offset is the cuts of a vector that begins with the rank's own part.
func (r rotation) offset(i int) int {
	if r.rank+i <= r.size {
		return r.cuts(r.rank+i) - r.cuts(r.rank)
	}
	return r.cuts(r.size) - r.cuts(r.rank) + r.cuts(r.rank+i-r.size)
}

func circulantReduceScatter(g group, out, in run, c cuts) {
	r := rotation{g, c}
	half := (g.size + 1) / 2
	acc := g.alloc(r.offset(half))
	moved := 0 // The parts below this one are in acc, the others still in in.
	held := func(i, j int) run {
		if i < moved {
			return acc.parts(r.offset, i, j)
		}
		return r.within(in, i, j)
	}
	for _, h := range hops(g.size) {
		if h.skip < moved && moved < h.end {
			// At an odd size the first round leaves one part untouched, and
			// now it shares a message with parts that are in acc.
			g.copy(acc.part(r.offset, moved), held(moved, h.end))
			moved = h.end
		}
		for i, j := range r.unwrapped(h.skip, h.end) {
			g.send(g.after(h.skip), held(i, j))
		}
		for i, j := range r.unwrapped(0, h.end-h.skip) {
			to := acc.parts(r.offset, i, j)
			if h.skip == 1 {
				to = out
			}
			g.absorb(g.after(-h.skip), to, held(i, j))
		}
		moved = max(moved, h.end-h.skip)
	}
}

func circulantAllgather(g group, out, in run, c cuts) {
	r := rotation{g, c}
	for _, h := range slices.Backward(hops(g.size)) {
		if h.skip == 1 {
			g.send(g.after(-1), in)
			g.copy(out.part(c, g.rank), in)
		} else {
			for i, j := range r.unwrapped(0, h.end-h.skip) {
				g.send(g.after(-h.skip), r.within(out, i, j))
			}
		}
		for i, j := range r.unwrapped(h.skip, h.end) {
			g.recv(g.after(h.skip), r.within(out, i, j))
		}
	}
}

func disseminationBarrier(g group) {
	for _, h := range hops(g.size) {
		g.send(g.after(h.skip), run{})
		g.recv(g.after(-h.skip), run{})
	}
}

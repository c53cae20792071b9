package schedule

import (
	"errors"
	"fmt"
)

// An outcome is what a program's algorithms have said of the stages inlined so far.
type outcome struct {
	unordered, ranksMayDiffer bool
	err                       error
}

// inline adds the rank's steps in a collective of the group, with in for Src and out for
// Dst. After an error it has added none.
func (g group) inline(a Algorithm, p Params, out, in run) error {
	p.Rank, p.Size, p.ElemSize = g.rank, g.size, g.elemSize
	s, err := a.Schedule(p)
	var report RankReport
	if err == nil {
		report, err = inspect(p, s.Steps)
	}
	if err != nil {
		return fmt.Errorf("%v of %d elements by %s among %d ranks: %w", p.Collective, p.Count, a.Name(), p.Size, err)
	}
	bases := [...]Place{Src: in.Place, Dst: out.Place, Work: g.alloc(report.Work).Place}
	moved := func(at Place) Place { return Place{bases[at.Buffer].Buffer, bases[at.Buffer].Offset + at.Offset} }
	for _, step := range s.Steps {
		next := Step{Action: step.Action, Count: step.Count}
		if step.Action == Send || step.Action.receives() {
			next.Peer = g.member(step.Peer)
		}
		if step.Action != Recv {
			next.From = moved(step.From)
		}
		if step.Action == Combine {
			next.With = moved(step.With)
		}
		if step.Action != Send {
			next.To = moved(step.To)
		}
		g.add(next)
	}
	g.unordered = g.unordered || p.Collective.Reduces() && !s.RankOrder
	g.ranksMayDiffer = g.ranksMayDiffer || s.RanksMayDiffer
	return nil
}

func (o *outcome) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// inlinedBetween returns a program's algorithm as the stages between hosts, which
// have blocks of one length.
func inlinedBetween(a Algorithm) *flat {
	return &flat{
		name: a.Name(), inlined: true, irregular: true,
		allreduce: func(g group, out, in run) { g.fail(g.inline(a, Params{Collective: Allreduce, Count: in.n}, out, in)) },
		reduce: func(g group, out, in run, root int) {
			g.fail(g.inline(a, Params{Collective: Reduce, Count: in.n, Root: root}, out, in))
		},
		broadcast: func(g group, buf run, root int) {
			g.fail(g.inline(a, Params{Collective: Broadcast, Count: buf.n, Root: root}, buf, run{}))
		},
		reduceScatter: func(g group, out, in run, _ cuts) {
			g.fail(g.inline(a, Params{Collective: ReduceScatter, Count: out.n}, out, in))
		},
		allgather: func(g group, out, in run, _ cuts) {
			g.fail(g.inline(a, Params{Collective: Allgather, Count: in.n}, out, in))
		},
		barrier: func(g group) { g.fail(g.inline(a, Params{Collective: Barrier}, run{}, run{})) },
	}
}

// inlinedWithin returns a program's algorithm as the stages between a leader and its
// host, in a hierarchy for c. It has to take part: it reduces, if c does or is a barrier,
// and otherwise broadcasts. Tree stands in for the other stages that it lacks.
func inlinedWithin(a Algorithm, c Collective) *flat {
	lacks := func(g group, p Params, out, in run) bool {
		err := g.inline(a, p, out, in)
		if errors.Is(err, ErrUnsupported) {
			return true
		}
		g.fail(err)
		return false
	}
	return &flat{
		name: a.Name(), inlined: true,
		reduce: func(g group, out, in run, root int) {
			if !lacks(g, Params{Collective: Reduce, Count: in.n, Root: root}, out, in) {
				return
			}
			if g.rank != root {
				out = g.alloc(in.n)
			}
			g.fail(g.inline(a, Params{Collective: Allreduce, Count: in.n}, out, in))
		},
		broadcast: func(g group, buf run, root int) {
			p := Params{Collective: Broadcast, Count: buf.n, Root: root}
			if c == Broadcast || c == Allgather {
				g.fail(g.inline(a, p, buf, run{}))
			} else if lacks(g, p, buf, run{}) {
				treeBroadcast(g, buf, root)
			}
		},
		gather: func(g group, out, in run, blocks cuts, root int) {
			if lacks(g, Params{Collective: Gather, Count: in.n, Root: root}, out, in) {
				treeGather(g, out, in, blocks, root)
			}
		},
		scatter: func(g group, out, in run, blocks cuts, root int) {
			if lacks(g, Params{Collective: Scatter, Count: out.n, Root: root}, out, in) {
				treeScatter(g, out, in, blocks, root)
			}
		},
	}
}

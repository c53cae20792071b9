package schedule

import "fmt"

// Stages are collectives on a group, between any runs, so that algorithms can be
// composed from them. A stage may overwrite an input that lies in Work, and
// ignores the runs that only the root has on the other ranks.
type (
	allreduceStage func(g group, out, in run)
	reduceStage    func(g group, out, in run, root int)
	broadcastStage func(g group, buf run, root int)
	// In these two, the longer run has one part for each rank.
	partsStage       func(g group, out, in run, c cuts)
	rootedPartsStage func(g group, out, in run, c cuts, root int)
)

// A flat algorithm takes no notice of hosts. A nil stage is one that it lacks.
type flat struct {
	name string
	// rotates is set if allreduce and reduceScatter do not keep rank order.
	rotates bool
	// splits is set if it divides the vector among the ranks.
	splits bool
	// anyCounts is set if gather, scatter and alltoall work when each rank knows
	// only the lengths of what it sends and receives itself.
	anyCounts bool
	// irregular is set if its sequence of sends and receives may depend on the length.
	irregular bool
	// inlined is set if the stages are those of a program's algorithm.
	inlined bool

	allreduce                allreduceStage
	reduce                   reduceStage
	broadcast                broadcastStage
	reduceScatter, allgather partsStage
	gather, scatter          rootedPartsStage
	barrier                  func(g group)
	alltoall                 func(g group, out, in run, outCuts, inCuts cuts)
	// scan gives rank r the reduction of the inputs up to rank r-shift.
	scan func(g group, out, in run, shift int)
}

// A staged algorithm is a built-in one other than a hierarchy.
type staged interface {
	Algorithm
	// stages fails if a parameter is out of range.
	stages() (*flat, error)
}

func scheduleStaged(a staged, p Params) (Schedule, error) {
	stages, err := a.stages()
	if err != nil {
		return Schedule{}, fmt.Errorf("%s: %w", a.Name(), err)
	}
	return stages.Schedule(p)
}

func (a *flat) stages() (*flat, error) { return a, nil }

func (a *flat) Name() string { return a.name }

func (a *flat) String() string { return a.name }

func (a *flat) Schedule(p Params) (Schedule, error) {
	if err := p.validate(); err != nil {
		return Schedule{}, fmt.Errorf("%s: %w", a.name, err)
	}
	if !a.serves(p.Collective) {
		return Schedule{}, unsupported(a, p.Collective)
	}
	b := newBuilder(p)
	dst, src := buffers(p)
	if p.Size > 1 {
		a.build(group{b, p.Rank, p.Size, func(rank int) int { return rank }}, p, dst, src)
	} else if p.Collective != ExclusiveScan {
		b.copy(dst, src)
	}
	rotated := a.rotates && p.Size > 1 && (p.Collective == Allreduce || p.Collective == ReduceScatter)
	return Schedule{Steps: b.steps, RankOrder: !rotated}, nil
}

func unsupported(a Algorithm, c Collective) error {
	return fmt.Errorf("algorithm %s, %v: %w", a.Name(), c, ErrUnsupported)
}

func buffers(p Params) (dst, src run) {
	srcLen, dstLen := p.Lengths()
	return run{Place{Buffer: Dst}, dstLen}, run{Place{Buffer: Src}, srcLen}
}

func (a *flat) serves(c Collective) bool {
	switch c {
	case Allreduce:
		return a.allreduce != nil
	case Reduce:
		return a.reduce != nil
	case ReduceScatter:
		return a.reduceScatter != nil
	case Scan, ExclusiveScan:
		return a.scan != nil
	case Barrier:
		return a.barrier != nil
	case Broadcast:
		return a.broadcast != nil
	case Allgather, AllgatherV:
		return a.allgather != nil
	case Gather:
		return a.gather != nil
	case Scatter:
		return a.scatter != nil
	case Alltoall:
		return a.alltoall != nil
	}
	return a.anyCounts
}

func (a *flat) build(g group, p Params, dst, src run) {
	srcCuts, dstCuts := blocks(p.Count), blocks(p.Count)
	if p.Collective.Uneven() {
		srcCuts, dstCuts = unevenBlocks(p.SendCounts), unevenBlocks(p.RecvCounts)
	}
	switch p.Collective {
	case Allreduce:
		a.allreduce(g, dst, src)
	case Reduce:
		a.reduce(g, dst, src, p.Root)
	case ReduceScatter:
		a.reduceScatter(g, dst, src, srcCuts)
	case Scan:
		a.scan(g, dst, src, 0)
	case ExclusiveScan:
		a.scan(g, dst, src, 1)
	case Barrier:
		a.barrier(g)
	case Broadcast:
		a.broadcast(g, dst, p.Root)
	case Allgather, AllgatherV:
		a.allgather(g, dst, src, dstCuts)
	case Gather, GatherV:
		a.gather(g, dst, src, dstCuts, p.Root)
	case Scatter, ScatterV:
		a.scatter(g, dst, src, srcCuts, p.Root)
	case Alltoall, AlltoallV:
		a.alltoall(g, dst, src, dstCuts, srcCuts)
	}
}

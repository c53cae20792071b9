package schedule

// An evaluation reduces, on one rank and in the canonical tree, its own operand
// and one message from every other rank. It walks the tree depth first, and keeps
// the unfinished subtrees on a stack of runs in Work.
type evaluation struct {
	group
	fold     fold
	out, own run
	stack    []run
}

// result stands for out where a depth in the stack is expected.
const result = -1

func newEvaluation(g group, out, own run) *evaluation {
	e := &evaluation{group: g, fold: newFold(g.size, 0), out: out, own: own}
	if out.Buffer == Work && out != own {
		e.stack = []run{out}
	}
	return e
}

func (e *evaluation) all() subtree { return subtree{0, e.size} }

func (e *evaluation) slot(depth int) run {
	if depth == result {
		return e.out
	}
	for depth >= len(e.stack) {
		e.stack = append(e.stack, e.alloc(e.own.n))
	}
	return e.stack[depth]
}

// visit calls f for the other ranks in s, in the order in which reduce receives.
func (e *evaluation) visit(s subtree, f func(peer int)) {
	if !s.leaf() {
		near, far := e.fold.halves(s, e.rank)
		e.visit(near, f)
		e.visit(far, f)
	} else if s.lo != e.rank {
		f(s.lo)
	}
}

// reduce returns the run that holds the value of s: the slot at depth, unless s is
// the rank's own leaf. It may overwrite the deeper slots.
func (e *evaluation) reduce(s subtree, depth int) run {
	if s.leaf() {
		if s.lo == e.rank {
			return e.own
		}
		e.recv(s.lo, e.slot(depth))
		return e.slot(depth)
	}
	near, far := e.fold.halves(s, e.rank)
	free := max(depth, 0)
	held := e.reduce(near, free)
	if near != (subtree{e.rank, e.rank + 1}) {
		free++
	}
	to := e.slot(depth)
	switch {
	case far.leaf():
		e.absorbOnSide(far.lo < near.lo, far.lo, to, held)
	case far.lo < near.lo:
		e.combine(to, e.reduce(far, free), held)
	default:
		e.combine(to, held, e.reduce(far, free))
	}
	return to
}

package engine

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/internal/transport"
)

// Ranks that disagree may never send to each other, and a rank that has returned
// sends nothing. So a rank that has waited for probeAfter asks those it awaits
// what they are doing, and asks again at longer and longer intervals.
const (
	probeAfter           = 10 * time.Millisecond
	longestProbeInterval = 250 * time.Millisecond

	// lateStartLimit is how long a rank that has returned may still make an awaited
	// call, from a handler or a background function.
	lateStartLimit = 2 * time.Second
)

// stall is what a long wait has learned of the ranks that it waits for.
type stall struct {
	task task
	// The probes with this number asked about this call.
	probe uint64
	comm  *Comm
	call  uint32
	op    *op

	asked    map[int]bool // and not yet answered
	statuses map[int]notice
	due      time.Duration
	news     bool
	warned   bool
	deserted desertion
}

// desertion is when an awaited rank was first seen to be gone.
type desertion struct {
	rank  int
	since time.Duration
}

func (e *Engine) beginStall(t task) *stall {
	w := &stall{task: t}
	e.stalls = append(e.stalls, w)
	return w
}

func (e *Engine) endStall(w *stall) {
	if w != nil {
		e.stalls = slices.DeleteFunc(e.stalls, func(other *stall) bool { return other == w })
	}
}

// blame replaces each rank that is itself waiting in the same call by those that
// it waits for, which leads to the ranks that have not made the call.
func (w *stall) blame(ranks []int) []int {
	if w == nil {
		return ranks
	}
	var blamed []int
	for _, rank := range ranks {
		if further := w.statuses[rank].Ranks; len(further) > 0 {
			blamed = append(blamed, further...)
		} else {
			blamed = append(blamed, rank)
		}
	}
	return fault.Sorted(blamed)
}

// investigate returns an error once it is certain that a wait cannot end.
func (e *Engine) investigate(w *stall, clock, stalledFor time.Duration) *fault.Error {
	if clock < w.due && !w.news {
		return nil
	}
	s := w.task.subject()
	if s.comm != nil && (s.comm != w.comm || s.comm.calls != w.call || s.op != w.op) {
		e.probes++
		w.probe, w.comm, w.call, w.op = e.probes, s.comm, s.comm.calls, s.op
		w.deserted = desertion{}
		w.asked, w.statuses = map[int]bool{}, map[int]notice{}
	}
	w.news = false
	if err := e.conclude(w, s); err != nil || clock < w.due || s.op != nil && s.op.done {
		return err
	}
	w.due = clock + min(stalledFor/4, longestProbeInterval)
	for _, rank := range s.needs {
		// A probe would overtake a queued message, which may be what the rank needs.
		if !w.asked[rank] && e.peer(rank).parcels.len() == 0 {
			w.asked[rank] = true
			h := transport.Header{Kind: kindProbe, Stream: w.comm.id, Call: w.call}
			probe := notice{Probe: w.probe, Collective: s.op != nil, Origin: w.comm.origin}
			if w.comm.stream {
				probe.Refused = (*w.comm.reductions.front()).refusedBefore
			}
			e.tell([]int{rank}, h, probe)
		}
	}
	if s.warned == nil {
		s.warned = &w.warned
	}
	if stalledFor > e.Patience && !*s.warned {
		*s.warned = true
		e.warn(s.call, s.comm, stalledFor, w.blame(s.ranks))
	}
	return nil
}

func (e *Engine) warn(call string, c *Comm, waited time.Duration, ranks []int, more ...slog.Attr) {
	e.Log.LogAttrs(e.ctx, slog.LevelWarn, "still waiting", append([]slog.Attr{
		slog.String("call", call), slog.String("comm", c.name), slog.String("for", fault.Ranks(ranks)),
		slog.Duration("waited", waited.Round(time.Millisecond)),
	}, more...)...)
}

// conclude judges the answers so far. Frames keep their order, so whatever a
// rank sent before its answer has been seen.
func (e *Engine) conclude(w *stall, s subject) *fault.Error {
	var gone []int
	var why *fault.Error
	// late says that the call may yet come. A receive from any rank may get it from its own.
	late, failed := s.anyOf, false
	for _, rank := range s.needs {
		n, answered := w.statuses[rank]
		theirs := signature{n.Shape, n.Count}
		switch {
		case !answered:
			continue
		case n.Failure != nil:
			why, failed = e.imported(n.Failure).In(s.call), true
		case s.op != nil && (n.Past || n.Shape != nil && theirs.difference(s.op.program.signature) != ""):
			s.comm.disagree(e.peer(rank), w.call, theirs)
			return nil // the op is done, and its caller reports the failure
		case n.Gone == "":
			continue
		default:
			late = late || n.Lingers || s.comm.stream
			why = fault.New(fault.ErrPeerFailed, s.call, append(gone, rank),
				"%s %s while rank %d waited on %s", fault.Ranks(append(gone, rank)), n.Gone, e.Rank, s.comm.name)
		}
		gone = append(gone, rank)
	}
	if len(gone) == 0 || s.anyOf && len(gone) < len(s.needs) {
		return nil
	}
	if d := cmp.Or(s.deserted, &w.deserted); late && !failed {
		if d.since == 0 || d.rank != gone[0] { // each rank has its own time
			*d = desertion{gone[0], now()}
		}
		if now()-d.since < lateStartLimit {
			return nil
		}
	}
	if s.op != nil && s.op.reduction != nil {
		s.comm.fail(why, s.comm.calls) // which fails the reduction's epoch
		return nil
	}
	return why
}

func (e *Engine) onStatus(p *peer, n notice) {
	for _, w := range e.stalls {
		if w.probe == n.Probe && w.asked[p.rank] {
			w.asked[p.rank], w.statuses[p.rank], w.news = false, n, true
		}
	}
}

// status answers a probe from p.
func (e *Engine) status(p *peer, h transport.Header, probe notice) notice {
	n := notice{Probe: probe.Probe}
	if probe.Run != e.number {
		return n
	}
	c := e.comms[h.Stream]
	opened := c != nil && c.team != nil
	if opened && c.failure != nil {
		n.Failure = e.export(c.failure) // which a prober ignores if it already has its frames
		return n
	}
	if opened && probe.Collective && (c.stream && c.active != nil || !c.stream && c.begun(h.Call)) {
		if !c.stream {
			own := c.recall(h.Call)
			n.Shape, n.Count, n.Past = own.shape, own.count, c.past(h.Call)
		}
		if !n.Past {
			n.Ranks = slices.DeleteFunc(e.blameFor(c), func(rank int) bool { return rank == p.rank })
		}
		return n
	}
	switch forgotten := e.outlived(h.Stream, probe.Origin); {
	case p.parcels.len() > 0, c == e.closing: // on which returned ranks go on calling
	case opened && c.refused > probe.Refused && c.reductions.len() == 0:
		n.Failure = e.export(c.refusal)
	case opened && c.closed && c.background == c, forgotten && probe.Origin.Copy > 0:
		n.Gone = "returned from its background function"
	case opened && c.closed, forgotten:
		n.Gone = "closed the communicator"
	case e.returned && !e.handling && !e.hasMessage() && (e.copies == 0 || opened && !c.inBackground() && !c.stream):
		n.Gone, n.Lingers = "returned", e.copies > 0 || !probe.Collective && len(e.objects) > 0
	}
	return n
}

// blameFor returns the ranks that hold up the active op on c.
func (e *Engine) blameFor(c *Comm) []int {
	ranks := c.active.subject().ranks
	for _, w := range e.stalls {
		if w.comm == c && w.call == c.calls {
			return w.blame(ranks)
		}
	}
	return ranks
}

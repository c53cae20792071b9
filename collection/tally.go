package collection

import (
	"context"
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/engine/active"
	"github.com/tutti/tutti/internal/fault"
)

// No rank can tell that its own part of a reduction is complete, since elements come and go. So
// contributions stay where they are made, and only their number goes up a tree, whenever a rank is
// idle. When that equals the number of elements, rank 0 has all ranks combine what they hold.

// radix is the most children that a rank has in that tree.
const radix = 8

// reductions is a node's state of them.
type reductions[I comparable] struct {
	partials map[turn]*partial[I]
	widened  []byte
	// started counts each stream's reductions that ranks have begun to combine.
	started map[stream]uint64
	reports map[*active.Epoch]*report[I] // that have yet to go up
	// bulletins is those sent less those taken.
	bulletins uint64

	// running are by their place among all of the collection's, in which they are published.
	running   map[uint64]*running[I]
	published uint64

	// Rank 0's.
	elements int
	tallies  map[turn]*tally[I]
	opened   map[stream]uint64
	begun    uint64
	broken   map[stream]bool
}

// bulletin is one of these: a report, the start of reduction Place, a rank's Operands for it, or its Result.
type bulletin[I comparable] struct {
	Kind    bulletinKind
	Report  report[I]
	Start   count[I]
	Place   uint64
	Indices []I
	Data    []byte
}

type bulletinKind uint8

const (
	reportBulletin bulletinKind = iota
	startBulletin
	operandsBulletin
	resultBulletin
)

// report is what has changed on some ranks.
type report[I comparable] struct {
	Elements int
	Counts   []count[I]
}

// count is of contributions to one reduction.
type count[I comparable] struct {
	turn
	Spec spec[I]
	// Inputs are all of them, from so many Ranks, of which Holder is one. Live leaves out those of
	// elements that have been removed since.
	Inputs, Ranks, Holder, Live int
	// Target says that the element to which a Reduce goes has contributed.
	Target bool
}

type tally[I comparable] struct {
	count[I]
	epoch *active.Epoch
	// parking is nil once its epoch has failed. The rest of that epoch's reports may still complete it.
	parking *active.Parking
}

func (t *tally[I]) leave() {
	if t.parking != nil {
		t.parking.Leave()
		t.parking = nil
	}
}

func (n *node[I, E]) merge(epoch *active.Epoch, into *count[I], more count[I]) {
	if into.Inputs == 0 {
		into.Spec, into.Holder = more.Spec, more.Holder
	} else if more.Inputs > 0 && more.Spec != into.Spec {
		epoch.Fail(n.disagreement(into.turn, into.Spec, more.Spec))
	}
	into.Inputs, into.Ranks, into.Live, into.Target = into.Inputs+more.Inputs, into.Ranks+more.Ranks, into.Live+more.Live, into.Target || more.Target
}

func (n *node[I, E]) enterCount(epoch *active.Epoch, counts *[]count[I], c count[I]) {
	const recent = 8 // a longer search would cost more than an entry does
	for i := len(*counts) - 1; i >= max(len(*counts)-recent, 0); i-- {
		if (*counts)[i].turn == c.turn {
			n.merge(epoch, &(*counts)[i], c)
			return
		}
	}
	*counts = append(*counts, c)
}

// report returns what goes up under an epoch once the rank is idle.
func (n *node[I, E]) report(epoch *active.Epoch) *report[I] {
	r := n.reports[epoch]
	if r == nil {
		r = new(report[I])
		put(&n.reports, epoch, r)
		epoch.Defer(new(n.asHandler(func() {
			delete(n.reports, epoch)
			n.announce(epoch, max(n.rank-1, 0)/radix, &bulletin[I]{Kind: reportBulletin, Report: *r})
		})))
	}
	return r
}

// withdraw accounts for an element that is gone. What it has contributed stays in.
func (n *node[I, E]) withdraw(epoch *active.Epoch, gone *resident[E]) {
	r := n.report(epoch)
	if r.Elements--; gone.notes != nil {
		for t := range gone.notes.Awaited.all() {
			for ; t.Number < t.End; t.Number++ {
				n.enterCount(epoch, &r.Counts, count[I]{turn: t.turn, Live: -1})
			}
		}
	}
}

const everyRank = -1

func (n *node[I, E]) announce(epoch *active.Epoch, rank int, b *bulletin[I]) {
	data, _ := n.codecs.bulletin.Append(nil, unsafe.Pointer(b)) // a flat type cannot fail
	if rank == everyRank {
		n.bulletins += uint64(n.ranks)
		n.carryToAll(epoch, n.own(tallyMethod), data)
	} else {
		n.bulletins++
		n.carry(epoch, rank, n.own(tallyMethod), data, nil)
	}
}

// read is the receiver of announce.
func (n *node[I, E]) read(ctx context.Context, data []byte) error {
	b := new(bulletin[I])
	if err := n.codecs.bulletin.Decode(data, unsafe.Pointer(b), nil); err != nil {
		return err
	}
	epoch := n.enter(ctx)
	defer n.mu.Unlock()
	switch n.bulletins--; {
	case b.Kind != reportBulletin:
		n.advance(epoch, b)
	case n.rank == 0:
		n.tallyUp(epoch, &b.Report)
	default:
		r := n.report(epoch)
		r.Elements += b.Report.Elements
		for _, c := range b.Report.Counts {
			n.enterCount(epoch, &r.Counts, c)
		}
	}
	return nil
}

func (n *node[I, E]) tallyUp(epoch *active.Epoch, r *report[I]) {
	n.elements += r.Elements
	var changed []stream
	for _, c := range r.Counts {
		n.breakIfStale(epoch, c.stream)
		switch late := c.Number < n.opened[c.stream]; {
		case c.Inputs == 0 && (late || n.broken[c.stream]):
		case n.broken[c.stream]:
			epoch.Fail(n.failure(fault.ErrClosed, "%s was under way when an epoch failed: use another key", n.describe(c.turn)))
		case late:
			epoch.Fail(n.failure(fault.ErrMismatch, "an element was inserted during %s: insert it in an earlier epoch", n.describe(c.turn)))
		default:
			n.merge(epoch, &n.tallyOf(epoch, c.turn).count, c)
			changed = append(changed, c.stream)
		}
	}
	if r.Elements < 0 {
		for t := range n.tallies {
			changed = append(changed, t.stream)
		}
	}
	for _, s := range slices.Compact(changed) {
		n.startComplete(epoch, s)
	}
}

func (n *node[I, E]) tallyOf(epoch *active.Epoch, t turn) *tally[I] {
	if n.tallies[t] == nil {
		own := &tally[I]{count: count[I]{turn: t}, epoch: epoch}
		put(&n.tallies, t, own)
		// The message has no counts, since it is made without the node's lock.
		own.parking = n.object.Park(epoch, func() *fault.Error {
			return n.failure(fault.ErrMismatch, "some elements never contributed to %s", n.describe(t))
		}, new(n.asHandler(own.leave)))
	}
	return n.tallies[t]
}

// breakIfStale gives up a stream on which only some elements contributed before an epoch failed:
// their next contributions would meet others' earlier ones.
func (n *node[I, E]) breakIfStale(epoch *active.Epoch, s stream) {
	if t := n.tallies[turn{s, n.opened[s]}]; t == nil || !t.epoch.Failed() || epoch.Failed() {
		return
	}
	put(&n.broken, s, true)
	for t, open := range n.tallies {
		if t.stream == s {
			delete(n.tallies, t)
			open.leave()
		}
	}
}

func (n *node[I, E]) startComplete(epoch *active.Epoch, s stream) {
	for {
		n.breakIfStale(epoch, s)
		t := n.tallies[turn{s, n.opened[s]}]
		if t == nil || t.Live != n.elements {
			return
		}
		if t.Spec.Rooted && !t.Target {
			epoch.Fail(n.failure(fault.ErrArgument, "%s goes to element %v, which does not exist", n.describe(t.turn), t.Spec.To))
		}
		delete(n.tallies, t.turn)
		put(&n.opened, s, t.Number+1)
		n.announce(epoch, everyRank, &bulletin[I]{Kind: startBulletin, Start: t.count, Place: n.begun})
		n.begun++
		t.leave()
	}
}

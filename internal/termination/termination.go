// Package termination detects that an epoch's work is done on all ranks. It
// does no I/O: the caller carries its acknowledgements and sums its counts.
//
// An epoch has members, which all take part in ending it: the ranks of a
// communicator, or the one rank that started it alone. Work between members is
// counted, and the members sum their counts in waves. The counts only rise, so
// if the work finished by one wave equals the work started by the next, none was
// outstanding between the two. Work sent to any other rank is acknowledged, as
// in Dijkstra and Scholten's algorithm, and stays open on its sender until then.
package termination

// Node is one rank's account of one epoch.
type Node struct {
	counts Counts
	open   int
	member bool

	// A rank outside the epoch owes parent an acknowledgement while engaged.
	engaged bool
	parent  int
}

// Counts is the work that a rank, or all members together, started and finished.
type Counts struct{ Started, Finished uint64 }

// Join makes the rank a member. It may have had messages before.
func (n *Node) Join() { n.member = true }

// Counts returns the rank's part of a wave. A member may give it at any time
// after it has stopped starting work of its own accord.
func (n *Node) Counts() Counts { return n.counts }

// Open returns how much begun work has not ended.
func (n *Node) Open() int { return n.open }

// Disposable reports whether the rank may forget the epoch.
func (n *Node) Disposable() bool { return !n.member && n.open == 0 }

// Parent returns the rank that awaits this one's acknowledgement, if any.
func (n *Node) Parent() (rank int, ok bool) { return n.parent, n.engaged }

// SendCounted records a message from a member to a member.
func (n *Node) SendCounted() { n.counts.Started++ }

// HandledCounted records that such a message's handler has returned.
func (n *Node) HandledCounted() {
	n.member = true
	n.counts.Finished++
}

// Begin records work that ends on this rank: a message to be acknowledged, or a
// reduction.
func (n *Node) Begin() {
	n.counts.Started++
	n.open++
}

// End records the end of begun work, and names the rank to acknowledge, if any.
func (n *Node) End() (acknowledge int, ok bool) {
	n.counts.Finished++
	n.open--
	if n.open > 0 || !n.engaged {
		return 0, false
	}
	n.engaged = false
	return n.parent, true
}

// Handled records that the handler of a message to be acknowledged has
// returned, and reports whether to acknowledge it now.
func (n *Node) Handled(sender int) (acknowledge bool) {
	if n.member || n.engaged || n.open == 0 {
		return true
	}
	n.engaged, n.parent = true, sender
	return false
}

// Verdict is what the members conclude from a wave, all alike.
type Verdict uint8

// The verdicts.
const (
	// Busy means that work was outstanding.
	Busy Verdict = iota
	// Unchanged is Busy with the same counts as the wave before.
	Unchanged
	// Balanced means that the next wave may well be the last.
	Balanced
	// Done means that no work is outstanding and none can start. It only
	// follows Balanced.
	Done
)

// Waves judges the successive sums of the members' counts.
type Waves struct {
	last Counts
	seen bool
}

// Observe takes the sum of a wave that began after the one before had ended.
func (w *Waves) Observe(sum Counts) Verdict {
	repeated := w.seen && sum == w.last
	w.last, w.seen = sum, true
	switch balanced := sum.Started == sum.Finished; {
	case balanced && repeated:
		return Done
	case balanced:
		return Balanced
	case repeated:
		return Unchanged
	default:
		return Busy
	}
}

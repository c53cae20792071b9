// Package credit bounds what one rank may send another unasked. It does no I/O: the
// caller carries the grants.
//
// Both ends count the cost of all messages since the start. The sender may go up to
// a limit, which the receiver keeps one window ahead of what it has let go of. The
// windows to one rank start equal and small, and widen for the peers that use
// theirs, so that their sum is bounded however many ranks there are.
package credit

// Terms are the same for all ranks. Sizes are in bytes.
type Terms struct {
	// Shared is divided among all peers at the start, and Spare goes to those that talk.
	Shared, Spare int
	// Widest is the most that one window becomes.
	Widest int
}

// narrowest lets a few short messages through among any number of ranks.
const narrowest = 512

// Grant is what a receiver tells a sender.
type Grant struct{ Limit, Window uint64 }

// Sender is the sending end's account of one peer.
type Sender struct{ spent, limit, window uint64 }

// Short reports whether a message of this cost is one that credit is meant for.
// Such a message is always allowed once the receiver has let go of all before it.
func (s *Sender) Short(cost int) bool { return uint64(cost) <= s.window/2 }

// Allows reports whether the cost is within the limit.
func (s *Sender) Allows(cost int) bool { return s.spent+uint64(cost) <= s.limit }

// Spend records a message. A negative cost undoes one that never left.
func (s *Sender) Spend(cost int) { s.spent += uint64(cost) }

// Limit returns how far the sender may go in all.
func (s *Sender) Limit() uint64 { return s.limit }

// Receive takes the receiver's next grant.
func (s *Sender) Receive(g Grant) { s.limit, s.window = g.Limit, g.Window }

// Receiver is the receiving end's account of one peer.
type Receiver struct {
	// The next grant is worth a frame once the messages released have cost due, which is
	// slack more than they have.
	due           uint64
	slack         int
	limit, window uint64
}

// Release records that a message is gone, and reports whether Renew is due. A
// negative cost holds credit back until it is released again.
func (r *Receiver) Release(cost int) (due bool) {
	r.slack -= cost
	return r.slack <= 0
}

// Renew returns a grant of all that the window allows.
func (r *Receiver) Renew() Grant {
	released := r.due - uint64(r.slack) // which may be below zero
	if next := released + r.window; int64(next-r.limit) > 0 {
		r.limit = next
	}
	r.due = r.limit - r.window + r.window/4
	r.slack = int(r.due - released)
	return Grant{r.limit, r.window}
}

// Overdraw returns a grant beyond the window. Messages that are released repay it
// before they earn another.
func (r *Receiver) Overdraw(bytes int) Grant {
	r.limit += uint64(bytes)
	return r.Renew()
}

// Limit returns that of the latest grant.
func (r *Receiver) Limit() uint64 { return r.limit }

// Window returns the width of the window.
func (r *Receiver) Window() int { return int(r.window) }

// Bank is one rank's stock of window.
type Bank struct{ first, spare, widest uint64 }

// NewBank returns the bank of one of the given number of ranks.
func NewBank(t Terms, ranks int) Bank {
	first := min(max(t.Shared/max(ranks-1, 1), narrowest), t.Widest)
	return Bank{uint64(first), uint64(t.Spare), uint64(t.Widest)}
}

// Open returns both accounts of a peer with which nothing has been exchanged.
func (b *Bank) Open() (Sender, Receiver) {
	r := Receiver{window: b.first}
	g := r.Renew()
	return Sender{limit: g.Limit, window: g.Window}, r
}

// Close takes back what an account has had beyond its first window.
func (b *Bank) Close(r *Receiver) { b.spare += r.window - b.first }

// Spare returns what is left for widening windows.
func (b *Bank) Spare() int { return int(b.spare) }

// Widen lets two messages of the given cost pass as short ones, if the bank can
// afford that and the window is narrower. It reports whether Renew is due.
func (b *Bank) Widen(r *Receiver, cost int) bool {
	wanted := min(4*uint64(cost), b.widest)
	if wanted <= r.window || wanted-r.window > b.spare {
		return false
	}
	b.spare -= wanted - r.window
	r.window = wanted
	return true
}

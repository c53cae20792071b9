// Package diagnose is the account of who waits for whom. A rank describes its long
// waits, and an Inquiry says whom to ask what, and what follows from the answers: a
// disagreement, a rank that has left, a cycle that more memory would break, or just a
// warning. A Search finds deadlocks. The package does no I/O, and takes the time as an input.
package diagnose

import (
	"log/slog"
	"slices"
	"time"

	"github.com/tutti/tutti/internal/engine/wire"
)

// Comm identifies the communicator of a wait.
type Comm struct {
	ID      uint64
	Name    string
	Lineage wire.Lineage
	// Members are world ranks. They are shared, and not to be changed.
	Members []int
	// Stream says that it carries asynchronous reductions, which handlers may start.
	Stream bool
}

// Kind says what ends a wait.
type Kind uint8

// The kinds of wait.
const (
	// OnAll needs something of every rank that it lists.
	OnAll Kind = iota
	// OnAnyMember is a receive from any member of its communicator.
	OnAnyMember
	// OnAnyone runs handlers until a condition holds, which any rank may bring about.
	OnAnyone
)

// Wait describes one wait of this rank. Ranks are world ranks.
type Wait struct {
	// Serial tells the wait from all others of its rank.
	Serial uint64
	Age    time.Duration
	Call   string
	Comm   Comm
	Kind   Kind

	// Needs have yet to make a matching call.
	Needs []int
	// Rooms have yet to make room for what this rank sends.
	Rooms []Room
	// Others hold the wait up in any other way.
	Others []int

	// Collective, unless nil, is the call in progress.
	Collective *Collective
	// Doubtful says that the rank may be busy elsewhere while this waits.
	Doubtful bool
	// Passive says that no call waits: the work goes on by itself when it can.
	Passive bool
	// Alternative says that the program would do with another of its waits instead.
	Alternative bool
	// Closing says that it is for the end of the Run.
	Closing bool
	// WindingDown says that it is for the end of an epoch that has failed.
	WindingDown bool
	// Details go into the warning.
	Details []slog.Attr
}

// Collective is the collective that a wait is in.
type Collective struct {
	Number    uint32
	Signature wire.Signature
	// Turn tells apart calls on a stream, which have no numbers, and Refused is how many
	// starts this rank had refused before this one.
	Turn    uint64
	Refused int
}

// Room is a message that its receiver has not accepted yet.
type Room struct {
	Rank  int
	Class wire.Class
	// Transfer is the message if it has been announced. Otherwise it waits for credit
	// beyond Limit.
	Transfer, Limit uint64
}

// others returns the members other than self, or self if it is alone.
func (c *Comm) others(self int) []int {
	if len(c.Members) == 1 {
		return c.Members
	}
	return slices.DeleteFunc(slices.Clone(c.Members), func(rank int) bool { return rank == self })
}

// listed returns every rank that the wait names.
func (w *Wait) listed() []int {
	ranks := slices.Concat(w.Needs, w.Others)
	for _, room := range w.Rooms {
		ranks = append(ranks, room.Rank)
	}
	return ranks
}

// Awaited returns the ranks that a wait of rank self is directly held up by.
func (w *Wait) Awaited(self int) []int {
	ranks := w.listed()
	if w.Kind == OnAnyMember || len(ranks) == 0 && len(w.Comm.Members) > 1 {
		ranks = append(ranks, w.Comm.others(self)...)
	}
	return ranks
}

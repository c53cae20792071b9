package diagnose

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tutti/tutti/internal/engine/wire"
)

// Question asks a rank about a communicator, unless it has one of Graph, which asks for its
// edges, Poll, and Verdict, which gets no answer.
type Question struct {
	Run     uint64 // the sender's count of Runs
	Serial  uint64
	Graph   bool     `json:",omitempty"`
	Poll    *Poll    `json:",omitempty"`
	Verdict *Verdict `json:",omitempty"`

	Comm    uint64       `json:",omitempty"`
	Lineage wire.Lineage `json:",omitempty"`
	// Collective says that the sender is in call Number, before which it had Refused
	// that many starts on a stream.
	Collective bool   `json:",omitempty"`
	Number     uint32 `json:",omitempty"`
	Refused    int    `json:",omitempty"`
}

// Check implements wire.Checked.
func (q Question) Check(ranks int) error {
	if q.Verdict == nil {
		return nil
	}
	return wire.Notice{Failure: q.Verdict.Failure}.Check(ranks)
}

// Departure says why a rank will make no more calls on a communicator.
type Departure uint8

// The departures.
const (
	Present Departure = iota
	Returned
	Closed
	BackgroundReturned
)

var departures = [...]string{
	Returned: "returned", Closed: "closed the communicator", BackgroundReturned: "returned from its background function",
}

// Answer follows all that its sender had sent before, so the asker has seen that.
type Answer struct {
	Serial uint64

	// Failure is why the communicator has failed there.
	Failure *wire.Failure `json:",omitempty"`
	// Signature is that of the call in question, if begun. Past says that all of it has
	// been sent, and otherwise Blamed are the ranks that hold it up.
	Signature wire.Signature `json:",omitzero"`
	Past      bool           `json:",omitempty"`
	Blamed    []int          `json:",omitempty"`

	Gone Departure `json:",omitempty"`
	// Lingers says that handlers or background functions might act all the same.
	Lingers bool `json:",omitempty"`

	Edges  []Edge  `json:",omitempty"`
	Report *Report `json:",omitempty"`
}

// Check implements wire.Checked.
func (a Answer) Check(ranks int) error {
	if int(a.Gone) >= len(departures) {
		return errors.New("an unknown departure")
	}
	err := cmp.Or(a.Failure.Check(ranks), a.Report.Check(ranks), wire.CheckRanks(a.Blamed, ranks))
	for _, edge := range a.Edges {
		err = cmp.Or(err, wire.CheckRanks(edge.To, ranks))
	}
	return err
}

// Edge is a wait, as other ranks see it.
type Edge struct {
	Serial uint64
	To     []int `json:",omitempty"`
	// Any says that one of To would do or, if that is empty, any rank at all.
	Any bool `json:",omitempty"`
	// Room says that To need only accept a message.
	Room     bool `json:",omitempty"`
	Doubtful bool `json:",omitempty"`
}

// edgesLimit keeps an answer within one frame: it counts 12 for an edge, and 1 for
// each rank that it names.
const edgesLimit = 12_000

// Edges turns the waits of a rank, one of the given number, into an Answer's.
func Edges(waits []Wait, self, ranks int) (edges []Edge) {
	type key struct {
		rank           int
		any            uint64
		room, doubtful bool
	}
	seen, size := map[key]bool{}, 0
	fresh := func(k key) bool {
		was := seen[k]
		seen[k] = true
		return !was
	}
	add := func(w *Wait, e Edge) {
		e.Serial, e.Doubtful = w.Serial, w.Doubtful
		if size += 12 + len(e.To); size <= edgesLimit && (e.Any || len(e.To) > 0) {
			edges = append(edges, e)
		}
	}
	for i := range waits {
		w := &waits[i]
		var calls, rooms []int
		for _, rank := range slices.Concat(w.Needs, w.Others) {
			if w.Kind != OnAnyone && rank != self && fresh(key{rank: rank, doubtful: w.Doubtful}) {
				calls = append(calls, rank)
			}
		}
		for _, room := range w.Rooms {
			if fresh(key{rank: room.Rank, room: true, doubtful: w.Doubtful}) {
				rooms = append(rooms, room.Rank)
			}
		}
		if calls != nil {
			add(w, Edge{To: calls})
		}
		if rooms != nil {
			add(w, Edge{To: rooms, Room: true})
		}
		if w.Kind == OnAll || !fresh(key{rank: -int(w.Kind), any: w.Comm.ID, doubtful: w.Doubtful}) {
			continue
		}
		if members := len(w.Comm.Members); w.Kind == OnAnyone || members == ranks {
			add(w, Edge{Any: true})
		} else if members > 1 {
			add(w, Edge{Any: true, To: wire.ClipRanks(w.Comm.others(self))})
		}
	}
	return edges
}

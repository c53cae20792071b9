// Package schedule describes collective algorithms as pure functions from a
// rank's parameters to its steps. The same steps are executed, checked,
// modelled and drawn.
package schedule

import "errors"

// Algorithm produces the steps of one rank. Implement it to run your own
// algorithm through collective.Using, and prove it with [Check].
type Algorithm interface {
	// Name identifies the algorithm among ranks, in logs and in errors.
	Name() string
	// Schedule must depend on p alone. The library cuts a long vector into
	// segments and runs the schedule for a segment's Count on each.
	Schedule(p Params) (Schedule, error)
}

// ErrUnsupported is wrapped by the error of an algorithm that has no schedule
// for the collective asked of it.
var ErrUnsupported = errors.New("no schedule for this collective")

// Collective names what a schedule must compute.
type Collective uint8

// The collectives, with the lengths of Src and Dst for p ranks and Count c.
// "In place" is the overlap of the two that every schedule must tolerate.
const (
	Allreduce     Collective = iota // c, c; in place: the same
	Reduce                          // c, c on Root only; in place: the same
	ReduceScatter                   // pc, c; in place: Dst is the rank's block of Src
	Scan                            // c, c; in place: the same
	ExclusiveScan                   // c, c, left alone on rank 0; in place: the same
	Barrier                         // 0, 0
	Broadcast                       // 0, c, which holds the input on Root
	Allgather                       // c, pc; in place: Src is the rank's block of Dst
	Gather                          // c, pc on Root only; in place: as Allgather
	Scatter                         // pc on Root only, c; in place: as ReduceScatter
	Alltoall                        // pc, pc; in place: the same
	AllgatherV                      // RecvCounts[Rank], their sum; never in place
	GatherV                         // SendCounts[Root], sum of RecvCounts on Root; never in place
	ScatterV                        // sum of SendCounts on Root, RecvCounts[Root]; never in place
	AlltoallV                       // sum of SendCounts, sum of RecvCounts; never in place
)

// Params is what a schedule may depend on. It can gain fields.
type Params struct {
	Collective Collective
	Rank, Size int
	Root       int
	// Count is the number of elements in the vector, or in one rank's block.
	Count int
	// ElemSize is the size of an element in bytes.
	ElemSize int
	// Hosts gives each rank's host, numbered from zero in order of first
	// appearance. Nil means one host.
	Hosts []int
	// SendCounts and RecvCounts replace Count in the uneven collectives: how
	// many elements this rank has for each rank, and gets from each. Blocks lie
	// in rank order without gaps.
	SendCounts, RecvCounts []int
}

// Schedule is the part that one rank plays.
type Schedule struct {
	// Steps take effect in order. A send never waits for its receive, and the
	// messages from one rank to another match in order.
	Steps []Step
	// RankOrder claims that operands are combined in rank order, which ops
	// that do not commute need. All ranks must claim alike.
	RankOrder bool
	// RanksMayDiffer accepts that the ranks of an allreduce associate an element's
	// operands differently, and so round differently. Without it, such a schedule is
	// refused for floating-point sums and products. All ranks must declare alike.
	RanksMayDiffer bool
}

// Buffer names one of a rank's three arrays of elements.
type Buffer uint8

// Partial results may be wider than elements, so they live in Work alone.
// Writing a combined value to Dst finishes it: it is rounded, or divided for a
// mean, and may afterwards be sent or copied to Dst but not combined.
const (
	Src  Buffer = iota // the input; never written
	Dst                // the output
	Work               // scratch, as long as the steps need
)

// Place is where a run of elements begins.
type Place struct {
	Buffer Buffer
	Offset int
}

// Action is what a step does.
type Action uint8

// The actions, where m is the next message from Peer and ⊕ is the op.
const (
	Send      Action = iota // From goes to Peer
	Recv                    // To = m
	RecvLeft                // To = m ⊕ From
	RecvRight               // To = From ⊕ m
	Copy                    // To = From
	Combine                 // To = From ⊕ With
)

// Step applies an action to Count elements. The runs of one step are either
// the same or disjoint. An empty message is still a message: it carries the
// call's signature, by which ranks find that they disagree.
type Step struct {
	Action         Action
	Peer           int
	Count          int
	From, With, To Place
}

// Package subject says what can be timed and by whom: the operations, their
// inputs and right outputs, and the contenders that perform them.
package subject

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti/tutti/collective/schedule"
)

// extent is the length of a buffer, in blocks of Count elements.
type extent int

const (
	none extent = iota
	one
	each // one for each rank
	oneOnRoot
	eachOnRoot
	oneOnPair // on ranks 0 and 1
)

// origin says that a block of output combines the inputs of ranks from to to-1,
// starting at the given block of each.
type origin struct{ from, to, block int }

// Kind groups the subjects that are called alike.
type Kind int

// The kinds of subject.
const (
	Collective Kind = iota
	PointToPoint
	ActiveMessage
)

// Placing says which of the two forms, in place and not, a subject has.
type Placing int

// The placings.
const (
	EitherPlace Placing = iota
	OutOfPlaceOnly
	InPlaceOnly
)

// Spec describes one subject.
type Spec struct {
	Name, Summary string
	Kind          Kind
	// Collective is set if Kind is Collective.
	Collective      schedule.Collective
	Placing         Placing
	Reduces, Rooted bool
	// Type, if set, is the only element type. Bytes, if Fixed, is the only
	// size, and otherwise, if set, the default one.
	Type  string
	Bytes int
	Fixed bool

	src, dst extent
	origin   func(c *Case, block int) origin
	bus      func(ranks float64) float64
}

func fromAll(c *Case, _ int) origin     { return origin{0, c.Size, 0} }
func fromBlock(_ *Case, b int) origin   { return origin{b, b + 1, 0} }
func fromPartner(c *Case, _ int) origin { return origin{1 - c.Rank, 2 - c.Rank, 0} }
func allButOwn(p float64) float64       { return (p - 1) / p }

// Specs lists every subject.
var Specs = withUnevenForms([]*Spec{
	{
		Collective: schedule.Allreduce, Summary: "every rank gets the reduction", Reduces: true,
		src: one, dst: one, origin: fromAll, bus: func(p float64) float64 { return 2 * allButOwn(p) },
	},
	{
		Collective: schedule.Reduce, Summary: "the root gets the reduction", Reduces: true, Rooted: true,
		src: one, dst: oneOnRoot, origin: fromAll,
	},
	{
		Collective: schedule.ReduceScatter, Summary: "each rank gets a block of the reduction", Reduces: true,
		src: each, dst: one, origin: func(c *Case, _ int) origin { return origin{0, c.Size, c.Rank} }, bus: allButOwn,
	},
	{
		Collective: schedule.Scan, Summary: "each rank gets the reduction up to itself", Reduces: true,
		src: one, dst: one, origin: func(c *Case, _ int) origin { return origin{0, c.Rank + 1, 0} },
	},
	{
		Collective: schedule.ExclusiveScan, Summary: "each rank gets the reduction of those before it", Reduces: true,
		src: one, dst: one, origin: func(c *Case, _ int) origin { return origin{0, c.Rank, 0} },
	},
	{Collective: schedule.Barrier, Summary: "all ranks meet", Placing: OutOfPlaceOnly, Type: "int8", Fixed: true},
	{
		Collective: schedule.Broadcast, Summary: "every rank gets the root's vector", Rooted: true, Placing: InPlaceOnly,
		src: oneOnRoot, dst: one, origin: func(c *Case, _ int) origin { return origin{c.Root, c.Root + 1, 0} },
	},
	{Collective: schedule.Allgather, Summary: "every rank gets all blocks", src: one, dst: each, origin: fromBlock, bus: allButOwn},
	{
		Collective: schedule.Gather, Summary: "the root gets all blocks", Rooted: true,
		src: one, dst: eachOnRoot, origin: fromBlock, bus: allButOwn,
	},
	{
		Collective: schedule.Scatter, Summary: "each rank gets a block of the root's", Rooted: true,
		src: eachOnRoot, dst: one, origin: func(c *Case, _ int) origin { return origin{c.Root, c.Root + 1, c.Rank} }, bus: allButOwn,
	},
	{
		Collective: schedule.Alltoall, Summary: "each rank gets a block of every rank's",
		src: each, dst: each, origin: func(c *Case, b int) origin { return origin{b, b + 1, c.Rank} }, bus: allButOwn,
	},
	{
		Name: "sendrecv", Summary: "each rank sends to the next at once", Kind: PointToPoint, Placing: OutOfPlaceOnly,
		src: one, dst: one, origin: func(c *Case, _ int) origin { return origin{c.previous(), c.previous() + 1, 0} },
	},
	pair(Spec{Name: "pingpong", Summary: "one way of a round trip between ranks 0 and 1", Kind: PointToPoint}),
	pair(Spec{
		Name: "hop", Summary: "one way of an active message's round trip; MPI: pingpong",
		Kind: ActiveMessage, Type: "int64", Bytes: 8, Fixed: true,
	}),
	pair(Spec{
		Name: "stream", Summary: "one of 1,024 active messages in a row; MPI: pingpong",
		Kind: ActiveMessage, Type: "int64", Bytes: 8, Fixed: true,
	}),
	pair(Spec{
		Name: "halo", Summary: "a hop of two ints and a []float64; MPI: pingpong",
		Kind: ActiveMessage, Type: "double", Bytes: 32 << 10,
	}),
	{
		Name: "epoch", Summary: "an empty epoch; MPI: an allreduce of 8 bytes", Kind: ActiveMessage, Placing: OutOfPlaceOnly,
		Type: "int64", Bytes: 8, Fixed: true, src: one, dst: one, origin: fromAll,
	},
})

func pair(s Spec) *Spec {
	s.Placing, s.src, s.dst, s.origin = OutOfPlaceOnly, oneOnPair, oneOnPair, fromPartner
	return &s
}

// withUnevenForms names the collectives and adds their uneven forms, which are
// timed with equal blocks.
func withUnevenForms(specs []*Spec) (all []*Spec) {
	uneven := map[schedule.Collective]schedule.Collective{
		schedule.Allgather: schedule.AllgatherV, schedule.Gather: schedule.GatherV,
		schedule.Scatter: schedule.ScatterV, schedule.Alltoall: schedule.AlltoallV,
	}
	for _, s := range specs {
		all = append(all, s)
		if s.Kind != Collective {
			continue
		}
		s.Name = s.Collective.String()
		if v, ok := uneven[s.Collective]; ok {
			twin := *s
			twin.Collective, twin.Name, twin.Summary, twin.Placing = v, v.String(), "the uneven "+s.Name+", on equal blocks", OutOfPlaceOnly
			all = append(all, &twin)
		}
	}
	return all
}

// BusFactor returns nccl-tests' ratio of bus bandwidth to algorithm bandwidth.
func (s *Spec) BusFactor(ranks int) float64 {
	if s.bus == nil {
		return 1
	}
	return s.bus(float64(ranks))
}

// MinRanks returns the fewest ranks that the subject can run on.
func (s *Spec) MinRanks() int {
	if s.src == oneOnPair {
		return 2
	}
	return 1
}

// Blocks returns the number of blocks in the larger buffer, whose size is the subject's.
func (s *Spec) Blocks(ranks int) int {
	if s.src == each || s.src == eachOnRoot || s.dst == each || s.dst == eachOnRoot {
		return ranks
	}
	return 1
}

// Places returns the values of InPlace that the subject has.
func (s *Spec) Places() []bool {
	return [][]bool{EitherPlace: {false, true}, OutOfPlaceOnly: {false}, InPlaceOnly: {true}}[s.Placing]
}

// Find returns the subject of a name. It also knows nccl-tests' names, such as
// all_reduce_perf.
func Find(name string) (*Spec, error) {
	return Pick("subject", strings.TrimSuffix(name, "_perf"), Specs, func(s *Spec) []string { return []string{s.Name} })
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// Pick returns the choice that has the name, in any letter case and with any
// separators, or an error that lists the first name of each.
func Pick[T any](what, name string, choices []T, names func(T) []string) (found T, err error) {
	same := func(other string) bool { return strings.EqualFold(separators.Replace(name), separators.Replace(other)) }
	var valid []string
	for _, choice := range choices {
		if slices.ContainsFunc(names(choice), same) {
			return choice, nil
		}
		valid = append(valid, names(choice)[0])
	}
	return found, fmt.Errorf("unknown %s %q: choose among %s", what, name, strings.Join(valid, ", "))
}

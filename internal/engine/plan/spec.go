// Package plan works out, once, all that the calls of one collective have in common: the
// algorithm, the kernel, the signature and the steps. It does no I/O.
package plan

import (
	"errors"
	"strconv"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
)

// Custom is the Spec.Op of a call that brings its own function.
const Custom kernel.Op = 0xff

// Spec is the part of a call that determines its schedule.
type Spec struct {
	Collective schedule.Collective
	Op         kernel.Op // zero if the collective does not reduce
	// Wave marks the sums that end an epoch.
	Wave bool
	// Rare says that the call is not worth a link between every pair of ranks.
	Rare bool
	// Counted says that the receivers of an uneven collective state their own counts. Each
	// frame then carries the length of its message.
	Counted bool
	// Round, unless zero, makes an AlltoallV one with few partners; see [WithPartners]. Its
	// value only keeps cached programs apart.
	Round uint8
	// Count is schedule.Params.Count.
	Count, Root int
	Type        *element.Layout    // nil for a barrier
	Algorithm   schedule.Algorithm // nil leaves the choice to the library
	// Label, unless nil, is a call of the library's own that the collective serves. It
	// stands for the collective in signatures and errors.
	Label *Label
	// Announces, unless nil, lends the collective its signature.
	Announces *Announcement
}

// Label names a call of the library's own. Plans are cached by its address.
type Label struct {
	Call, Arguments string
	// Element, unless nil, is the type that the program gave the call.
	Element *element.Layout
	// Rooted says that the ranks compare Spec.Root, even in a collective that has none.
	Rooted bool
}

// Announcement is a call that a device runs. The small collectives by which the
// ranks arrange it carry its signature instead of their own.
type Announcement struct {
	Spec
	// Opened tells apart the devices of one rank.
	Opened uint64
}

// Name returns the call's name in errors.
func (s *Spec) Name() string {
	switch {
	case s.Announces != nil:
		return s.Announces.Name()
	case s.Label != nil:
		return s.Label.Call
	default:
		return labels[s.Collective].Call
	}
}

// Internal reports whether the call is the library's own.
func (s *Spec) Internal() bool { return s.Label != nil || s.Announces != nil }

// rounds reports whether a reduction's bits may depend on how its operands associate.
func (s *Spec) rounds() bool {
	return (s.Op == kernel.Sum || s.Op == kernel.Prod || s.Op == kernel.Avg || s.Op == Custom) && s.Type.HasFloats()
}

// LabelOf returns the label of the Go function that runs a collective.
func LabelOf(c schedule.Collective) *Label { return &labels[c] }

var labels = [...]Label{
	schedule.Allreduce: {Call: "Allreduce"}, schedule.Reduce: {Call: "Reduce"}, schedule.ReduceScatter: {Call: "ReduceScatter"},
	schedule.Scan: {Call: "Scan"}, schedule.ExclusiveScan: {Call: "ExclusiveScan"}, schedule.Barrier: {Call: "Barrier"},
	schedule.Broadcast: {Call: "Broadcast"}, schedule.Allgather: {Call: "Allgather"}, schedule.Gather: {Call: "Gather"},
	schedule.Scatter: {Call: "Scatter"}, schedule.Alltoall: {Call: "Alltoall"}, schedule.AllgatherV: {Call: "AllgatherV"},
	schedule.GatherV: {Call: "GatherV"}, schedule.ScatterV: {Call: "ScatterV"}, schedule.AlltoallV: {Call: "AlltoallV"},
}

// describe returns a call's kernel, and what ranks compare of it.
func (s *Spec) describe() (k kernel.Kernel, shape *wire.Shape, err error) {
	shape = &wire.Shape{Call: s.Name(), Uneven: s.Collective.Uneven()}
	if s.Type != nil {
		if err := s.Type.Err(); err != nil {
			return k, nil, err
		}
		k = kernel.Kernel{ElemSize: s.Type.Size(), AccSize: s.Type.Size()}
		shape.Element = wire.ElementOf(s.Type)
	}
	switch {
	case !s.Collective.Reduces():
	case s.Op == 0:
		return k, nil, errors.New("the op is the zero Op")
	case s.Op == Custom:
		shape.Op = "Func"
	default:
		builtIn, err := s.Type.Kernel(s.Op)
		if err != nil {
			return k, nil, err
		}
		k, shape.Op = *builtIn, s.Op.String()
	}
	if l := s.Label; l != nil {
		shape.Arguments, shape.Element, shape.Op = l.Arguments, wire.Element{Hash: shape.Element.Hash}, ""
		if l.Element != nil {
			shape.Element, shape.Uneven = wire.ElementOf(l.Element), true
		}
	}
	if s.Counted {
		shape.Arguments = "with Counts"
	}
	if s.Collective.Rooted() || s.Label != nil && s.Label.Rooted {
		shape.Root = "root " + strconv.Itoa(s.Root)
	}
	if s.Algorithm != nil {
		shape.Algorithm = "using " + wire.Clip(s.Algorithm.Name(), 512)
	}
	if a := s.Announces; a != nil {
		if _, shape, err = a.describe(); err == nil {
			shape.Device, shape.Length = a.Opened|1, a.Count
		}
	}
	return k, shape, err
}

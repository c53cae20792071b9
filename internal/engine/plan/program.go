package plan

import (
	"fmt"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine/machine"
	"github.com/tutti/tutti/internal/engine/team"
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/transport"
)

// Planner compiles one rank's programs for one team.
type Planner struct {
	team    *team.Team
	rank    int // in the team
	machine *machine.Machine
	choice  Choice
	proofs  proofs
	// seatings is nil until a call needs them.
	seatings *seatings
}

// NewPlanner returns the planner of the rank at a position. The machine may change.
func NewPlanner(t *team.Team, position int, m *machine.Machine, choice Choice) *Planner {
	return &Planner{team: t, rank: position, machine: m, choice: choice}
}

// Counts are those of the uneven collectives, as in schedule.Params.
type Counts struct{ Send, Recv []int }

// Program is all that can be worked out once for calls with one Spec.
type Program struct {
	Signature wire.Signature
	// Text explains the signature's shape.
	Text      wire.Text
	Algorithm string
	// Automatic says that nobody named the algorithm.
	Automatic bool

	// Counted is Spec.Counted.
	Counted bool

	Count  int
	Kernel kernel.Kernel
	// Frame is the most elements in one frame.
	Frame int
	// Inputs is how many ranks contribute to this rank's result.
	Inputs int
	// Blocks says that Src or Dst consists of one block for each rank.
	Blocks bool
	// Streaming says that Dst would only flush the caches.
	Streaming bool

	// The call runs Whole for each full segment, and Last for the final one.
	Whole, Last *Plan
	Work        int // bytes of scratch
}

// Compile returns a call's program. stream says that its calls have no numbers.
func (pl *Planner) Compile(s *Spec, counts Counts, stream bool) (*Program, error) {
	if s.Root < 0 || s.Root >= pl.team.Size() {
		return nil, fmt.Errorf("root %d is out of range for %d ranks", s.Root, pl.team.Size())
	}
	k, shape, err := s.describe()
	if err != nil {
		return nil, err
	}
	params := schedule.Params{
		Collective: s.Collective, Rank: pl.rank, Size: pl.team.Size(), Count: s.Count, ElemSize: k.ElemSize,
	}
	if s.Collective.Rooted() {
		params.Root = s.Root
	}
	if s.Round == 0 {
		params.SendCounts, params.RecvCounts = counts.Send, counts.Recv
	}
	frameBytes := transport.MaxPayload
	if pl.team.HostCount() > 1 {
		params.Hosts, frameBytes = pl.team.Hosts(), transport.NetworkPayload
	}
	_, dstLen := params.Lengths()
	p := &Program{
		Signature: wire.Signature{Shape: shape, Count: s.Count}, Text: wire.Describe(shape), Count: s.Count, Kernel: k, Counted: s.Counted,
		Frame: max(frameBytes/max(k.ElemSize, k.AccSize, 1), 1), Inputs: params.Inputs(),
		Streaming: pl.machine.OutgrowsCache(dstLen * k.ElemSize),
	}
	if s.Round != 0 {
		p.Algorithm, p.Whole = schedule.Direct.Name(), partnersPlan(params, counts)
		p.Last = p.Whole
		return p, nil
	}
	p.Blocks = hasBlocks(s.Collective)

	algorithm, segment := pl.choose(s, p, params)
	algorithm, seats := pl.nearby(s, p, algorithm)
	p.Algorithm = algorithm.Name()
	planFor := func(count int) (*Plan, error) {
		params.Count = count
		steps, err := pl.schedule(algorithm, seats, params, s, stream)
		if err != nil {
			return nil, err
		}
		arranged := arrange(steps, params, params.Collective == schedule.Allreduce && slices.Contains(builtin, algorithm))
		p.Work = max(p.Work, arranged.Work*k.AccSize)
		return arranged, nil
	}
	if p.Whole, err = planFor(min(segment, s.Count)); err != nil {
		return nil, err
	}
	p.Last = p.Whole
	if s.Count > segment && s.Count%segment != 0 {
		p.Last, err = planFor(s.Count % segment)
	}
	return p, err
}

// schedule returns this rank's steps, if the algorithm can serve the call.
func (pl *Planner) schedule(a schedule.Algorithm, seats seating, params schedule.Params, call *Spec, stream bool) ([]schedule.Step, error) {
	s, err := seats.schedule(a, params)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", a.Name(), err)
	}
	if call.Op == Custom && !s.RankOrder {
		return nil, fmt.Errorf("algorithm %s does not combine in rank order, which a Func op needs", a.Name())
	}
	divergence, err := pl.proofs.verify(a, params, s)
	if err != nil {
		return nil, fmt.Errorf("algorithm %s is faulty: %w", a.Name(), err)
	}
	if divergence != "" && !s.RanksMayDiffer && call.rounds() {
		return nil, fmt.Errorf("algorithm %s combines in different orders on different ranks, which would get different bits of %v: %s; "+
			"set RanksMayDiffer in its schedule to accept that", a.Name(), call.Type, divergence)
	}
	if stream && (params.Size > 2 || params.Size == 2 && params.Collective != schedule.Allreduce) {
		return withHandshake(s.Steps, params), nil
	}
	return s.Steps, nil
}

// withHandshake has each rank hear from the one before it. A stream's calls
// have no numbers for a probe to compare, so ranks that disagree must meet.
func withHandshake(steps []schedule.Step, p schedule.Params) []schedule.Step {
	sends := 0
	for sends < len(steps) && steps[sends].Action == schedule.Send {
		sends++
	}
	return slices.Concat(
		[]schedule.Step{{Action: schedule.Send, Peer: (p.Rank + 1) % p.Size}},
		steps[:sends],
		[]schedule.Step{{Action: schedule.Recv, Peer: (p.Rank + p.Size - 1) % p.Size, To: schedule.Place{Buffer: schedule.Work}}},
		steps[sends:],
	)
}

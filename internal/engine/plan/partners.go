package plan

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// WithPartners returns the counts of a call that has a Spec.Round. Each list holds a rank
// and a number of elements in turn, in the order of the blocks and of their messages.
func WithPartners(to, from []int) Counts { return Counts{Send: to, Recv: from} }

// partnersPlan takes time in proportion to the partners, however large the team.
func partnersPlan(params schedule.Params, counts Counts) *Plan {
	steps := make([]schedule.Step, 0, (len(counts.Send)+len(counts.Recv))/2)
	from, to := schedule.Place{Buffer: schedule.Src}, schedule.Place{Buffer: schedule.Dst}
	for pair := range slices.Chunk(counts.Send, 2) {
		steps = append(steps, schedule.Step{Action: schedule.Send, Peer: pair[0], Count: pair[1], From: from})
		from.Offset += pair[1]
	}
	for pair := range slices.Chunk(counts.Recv, 2) {
		steps = append(steps, schedule.Step{Action: schedule.Recv, Peer: pair[0], Count: pair[1], To: to})
		to.Offset += pair[1]
	}
	return arrange(steps, params, false)
}

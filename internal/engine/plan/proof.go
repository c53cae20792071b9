package plan

import (
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// CheckedRanks is the largest communicator on which a program's own algorithm
// is proved before it runs. Each rank plays all ranks to do so.
const CheckedRanks = 256

// claim is what one proof covers, on one team.
type claim struct {
	algorithm             string
	collective            schedule.Collective
	count, elemSize, root int
}

// proofs holds the schedules that have been proved, up to proofsLimit.
type proofs struct{ proved map[claim]proof }

// proof is this rank's part of a schedule, and the Divergence of the whole.
type proof struct {
	own        schedule.Schedule
	divergence string
}

const proofsLimit = 512

// IsBuiltin reports whether an algorithm is the library's own, with any parameters, or a
// hierarchy of such. The library's tests prove those.
func IsBuiltin(a schedule.Algorithm) bool {
	if slices.Contains(builtin, a) {
		return true
	}
	named, err := schedule.ByName(a.Name())
	return err == nil && named == a
}

// verify proves a program's algorithm where that is affordable, and otherwise
// checks this rank's steps alone. It returns the schedule.Report's Divergence, if known.
func (p *proofs) verify(a schedule.Algorithm, params schedule.Params, own schedule.Schedule) (divergence string, err error) {
	if IsBuiltin(a) {
		return "", nil
	}
	if params.Size > CheckedRanks || params.Collective.Uneven() {
		return "", own.Validate(params)
	}
	// An algorithm that cannot be compared is compiled for every call. It is known
	// again by its steps: if they have changed on any rank, that rank proves all anew.
	key := claim{a.Name(), params.Collective, params.Count, params.ElemSize, params.Root}
	if proved, ok := p.proved[key]; ok && proved.covers(own) {
		return proved.divergence, nil
	}
	own.Steps = slices.Clone(own.Steps)
	report, err := schedule.Check(a, params)
	if err != nil {
		return "", err
	}
	if p.proved == nil || len(p.proved) == proofsLimit {
		p.proved = map[claim]proof{}
	}
	p.proved[key] = proof{own, report.Divergence}
	return report.Divergence, nil
}

func (p proof) covers(s schedule.Schedule) bool {
	return p.own.RankOrder == s.RankOrder && p.own.RanksMayDiffer == s.RanksMayDiffer && slices.Equal(p.own.Steps, s.Steps)
}

package plan

import (
	"reflect"
	"slices"

	"github.com/tutti/tutti/collective/schedule"
)

// checkedRanks is the largest communicator on which a program's own algorithm
// is proved before it runs. Each rank plays all ranks to do so.
const checkedRanks = 256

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

// verify proves a program's algorithm where that is affordable, and otherwise
// checks this rank's steps alone. The library's tests prove its own algorithms,
// and every hierarchy of them. It returns the schedule.Report's Divergence, if known.
func (p *proofs) verify(a schedule.Algorithm, params schedule.Params, own schedule.Schedule) (divergence string, err error) {
	if slices.Contains(builtin, a) || reflect.TypeOf(a) == reflect.TypeOf(leaders) {
		return "", nil
	}
	if params.Size > checkedRanks || params.Collective.Uneven() {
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

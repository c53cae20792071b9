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
type proofs struct{ proved map[claim]schedule.Schedule }

const proofsLimit = 512

// verify proves a program's algorithm where that is affordable, and otherwise
// checks this rank's steps alone. The library's tests prove its own algorithms,
// and every hierarchy of them.
func (p *proofs) verify(a schedule.Algorithm, params schedule.Params, own schedule.Schedule) error {
	if slices.Contains(builtin, a) || reflect.TypeOf(a) == reflect.TypeOf(leaders) {
		return nil
	}
	if params.Size > checkedRanks || params.Collective.Uneven() {
		return own.Validate(params)
	}
	// An algorithm that cannot be compared is compiled for every call. It is known
	// again by its steps: if they have changed on any rank, that rank proves all anew.
	key := claim{a.Name(), params.Collective, params.Count, params.ElemSize, params.Root}
	if proved, ok := p.proved[key]; ok && proved.RankOrder == own.RankOrder && slices.Equal(proved.Steps, own.Steps) {
		return nil
	}
	own.Steps = slices.Clone(own.Steps)
	if _, err := schedule.Check(a, params); err != nil {
		return err
	}
	if p.proved == nil || len(p.proved) == proofsLimit {
		p.proved = map[claim]schedule.Schedule{}
	}
	p.proved[key] = own
	return nil
}

package health

import (
	"cmp"
	"slices"

	"github.com/tutti/tutti/internal/fault"
)

const (
	// exactRefusals is how many refusals keep an error each. The others share an earlier one's.
	exactRefusals = 128
	// refusalsLimit is how many runs of refused calls a record holds.
	refusalsLimit = 4096
)

// refusals holds runs of refused calls, in ascending order.
type refusals []refusal

type refusal struct {
	first, last uint64
	err         *fault.Error
}

// search returns the first run that does not end before a call.
func (rs refusals) search(call uint64) int {
	i, _ := slices.BinarySearchFunc(rs, call, func(r refusal, call uint64) int { return cmp.Compare(r.last, call) })
	return i
}

func (rs refusals) find(call uint64) *fault.Error {
	if i := rs.search(call); i < len(rs) && rs[i].first <= call {
		return rs[i].err
	}
	return nil
}

// with adds a call that is in no run.
func (rs refusals) with(call uint64, err *fault.Error) refusals {
	i := rs.search(call)
	if len(rs) >= exactRefusals && i > 0 && rs[i-1].last == call-1 {
		rs[i-1].last = call
		return rs
	}
	return slices.Insert(rs, i, refusal{call, call, err})
}

// TakeRefusal returns, once, another rank's refusal of the latest call.
func (r *Record) TakeRefusal() *fault.Error {
	err := r.ahead.find(r.calls)
	r.ahead = r.ahead[r.ahead.search(r.calls+1):]
	if len(r.ahead) == 0 {
		r.ahead = nil
	} else {
		r.ahead[0].first = max(r.ahead[0].first, r.calls+1)
	}
	return err
}

// Refuse records that this rank's latest call had a bad argument.
func (r *Record) Refuse(err *fault.Error) {
	_ = r.TakeRefusal()
	if len(r.refused) == refusalsLimit {
		r.refused = r.refused[1:]
	}
	r.refused = r.refused.with(r.calls, err)
	if old := len(r.refused) - exactRefusals; old > 0 {
		r.refused[old].err = r.refused[0].err
	}
}

// Refusal returns why some rank is known to have refused a call, or nil.
func (r *Record) Refusal(call uint32) *fault.Error {
	return cmp.Or(r.refused.find(r.widen(call)), r.ahead.find(r.widen(call)))
}

// HearRefusal takes another rank's refusal, and reports whether it fails the
// communicator: this rank has made the call, or is too far behind.
func (r *Record) HearRefusal(err *fault.Error, call uint32) (fails bool) {
	if r.Refusal(call) != nil {
		return false
	}
	if r.Begun(call) { // unless this rank's own refusal may have been forgotten
		return len(r.refused) < refusalsLimit || r.widen(call) > r.refused[0].first
	}
	r.ahead = r.ahead.with(r.widen(call), err)
	return len(r.ahead) > refusalsLimit
}

// Package health numbers a communicator's collectives and keeps the record of what
// has gone wrong with them. It does no I/O: the caller spreads the news.
//
// Calls are numbered in 64 bits. Frames carry the low 32, which are taken to mean the
// nearest call that has them.
package health

import (
	"github.com/tutti/tutti/internal/engine/wire"
	"github.com/tutti/tutti/internal/fault"
)

// Record is one rank's record of one communicator. The zero value is healthy.
type Record struct {
	calls   uint64
	history history
	// open says that this rank has more to send for its latest call.
	open bool

	// pending is the failure of call pendingCall on some rank. A rank that lags
	// still completes the calls before that one, as the others did.
	pending     *fault.Error
	pendingCall uint64

	// A call that all ranks refuse sends no frame, and the communicator goes on. ahead
	// holds other ranks' refusals of calls to come, and refused the latest of this rank's.
	ahead, refused refusals
}

// Calls returns the number of the latest call.
func (r *Record) Calls() uint32 { return uint32(r.calls) }

func (r *Record) widen(call uint32) uint64 { return r.calls + uint64(int32(call-uint32(r.calls))) }

// Begun reports whether this rank has begun a call.
func (r *Record) Begun(call uint32) bool { return int32(call-uint32(r.calls)) <= 0 }

// Past reports whether this rank has sent all that it will for a call.
func (r *Record) Past(call uint32) bool { return r.Begun(call) && (call != r.Calls() || !r.open) }

// SetOpen says whether this rank has more to send for its latest call.
func (r *Record) SetOpen(open bool) { r.open = open }

// Count gives a call the next number. Its signature may be unknown.
func (r *Record) Count(s wire.Signature) {
	r.calls++
	r.history.add(s)
}

// CountAgain is Count for a call like the latest.
func (r *Record) CountAgain() {
	r.calls++
	r.history.current.calls++
}

// Replace is Count where calls are not numbered.
func (r *Record) Replace(s wire.Signature) { r.history.current = callRun{s, 1} }

// Recall returns this rank's signature for a call that it has begun, if still known.
func (r *Record) Recall(call uint32) wire.Signature {
	return r.history.back(uint64(r.Calls() - call))
}

// Clear reports that no failure or refusal lies ahead.
func (r *Record) Clear() bool { return r.pending == nil && len(r.ahead) == 0 }

// Pending returns the failure that has been noted, if any, and whether this rank has
// reached the call that failed.
func (r *Record) Pending() (err *fault.Error, reached bool) {
	return r.pending, r.pending != nil && int64(r.pendingCall-r.calls) <= 0
}

// FailsNext reports whether the next call is the one that has failed.
func (r *Record) FailsNext() bool { return r.pending != nil && r.pendingCall == r.calls+1 }

// Note records that a call has failed on some rank. The earliest such call counts.
func (r *Record) Note(err *fault.Error, call uint32) {
	if r.pending == nil || int64(r.widen(call)-r.pendingCall) < 0 {
		r.pending, r.pendingCall = err, r.widen(call)
	}
}

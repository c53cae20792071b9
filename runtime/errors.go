package runtime

import "github.com/tutti/tutti/internal/fault"

// The kinds of error, for [errors.Is].
var (
	// ErrMismatch means that ranks disagree on a call: in its kind, length,
	// element type, op, root or algorithm, or on whether to make it at all.
	ErrMismatch = fault.ErrMismatch
	// ErrPeerFailed means that a rank or one of its handlers failed, or that it
	// returned while others waited for it.
	ErrPeerFailed = fault.ErrPeerFailed
	// ErrCancelled means that a rank's context ended during the call. The error
	// wraps the context's too.
	ErrCancelled = fault.ErrCancelled
	// ErrClosed means that the communicator, object group, epoch or Run is over.
	ErrClosed = fault.ErrClosed
	// ErrArgument means that a rank made a call that cannot work.
	ErrArgument = fault.ErrArgument
	// ErrDeadlock means that ranks wait for each other, or for ranks that have
	// returned, and that nothing else could end those waits. See [WarnAfter].
	ErrDeadlock = fault.ErrDeadlock
)

// Error is the error of a failed call, for [errors.As]. Its fields are:
//
//	Kind   error  // one of the kinds above
//	Call   string // such as "Allreduce"
//	Ranks  []int  // the world ranks at fault, or waited for
//	Detail string // what happened, with the ranks and values
//	Cause  error  // the underlying error, or nil
type Error = fault.Error

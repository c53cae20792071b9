// Package agree lets the ranks of a call that works on files come to one outcome.
package agree

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/fault"
	"github.com/tutti/tutti/runtime"
)

// OnCall fails with ErrMismatch unless all ranks make one call with the same arguments.
func OnCall(ctx context.Context, c *runtime.Comm, call, arguments string) error {
	return (*engine.Comm)(c).Barrier(ctx, &engine.Label{Call: call, Arguments: arguments})
}

// report is what travels of an error.
type report struct {
	Text  string
	Rank  int // in the world
	Kind  int // an index into fault.Kinds, or -1
	Errno syscall.Errno
}

// OnError returns, on all ranks, the error of the lowest rank that has one. That keeps its
// text, the system's error number, and its kind, which is ErrArgument if it had none.
func OnError(ctx context.Context, c *runtime.Comm, call string, own error) error {
	first := []int{c.Size()}
	if own != nil {
		first[0] = c.Rank()
	}
	if err := collective.Allreduce(ctx, c, first, first, collective.Min); err != nil || first[0] == c.Size() {
		return err
	}
	var r report
	if c.Rank() == first[0] {
		refusal, _ := errors.AsType[*fault.Error]((*engine.Comm)(c).BadArgument(call, own))
		r.Text, r.Rank = own.Error(), refusal.Ranks[0]
		r.Kind = slices.IndexFunc(fault.Kinds, func(kind error) bool { return errors.Is(own, kind) })
		r.Errno, _ = errors.AsType[syscall.Errno](own)
	}
	if err := collective.BroadcastValue(ctx, c, &r, first[0]); err != nil {
		return err
	}
	failure := fault.BadArgument(call, r.Rank, "%s", r.Text)
	if r.Kind >= 0 {
		failure.Kind = fault.Kinds[r.Kind]
	}
	if r.Errno != 0 {
		return failure.Also(r.Errno)
	}
	return failure
}

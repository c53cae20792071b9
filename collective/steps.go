package collective

import (
	"context"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/typed"
)

// steps is a call that consists of several collectives, which all bear its signature.
type steps struct {
	comm  *engine.Comm
	label *engine.Label
	root  int
	// invalid, unless nil, has the first of them refused.
	invalid error
}

func (s steps) run(ctx context.Context, call *engine.Call) error {
	call.Label, call.Root = s.label, s.root
	if s.invalid != nil {
		call.Invalid = s.invalid
	}
	return s.comm.Collective(ctx, call)
}

// agree returns once all ranks have made the same call, and found no fault with it.
func (s steps) agree(ctx context.Context) error {
	return s.run(ctx, &engine.Call{Spec: engine.Spec{Collective: schedule.Barrier}})
}

func step[E any](ctx context.Context, s steps, kind schedule.Collective, dst, src []E, op Op) error {
	call := engine.Call{Spec: engine.Spec{Collective: kind, Root: s.root}}
	if s.invalid == nil {
		typed.Slices(&call, s.comm, dst, src, typed.Op(op))
	}
	return s.run(ctx, &call)
}

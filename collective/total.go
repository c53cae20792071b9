package collective

import (
	"context"
	"sync"
	"unsafe"

	"github.com/tutti/tutti/collective/schedule"
	"github.com/tutti/tutti/internal/element"
	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/engine/memory"
	"github.com/tutti/tutti/internal/kernel"
	"github.com/tutti/tutti/internal/typed"
	"github.com/tutti/tutti/runtime"
)

// Total returns on every rank the [StableSum] of all ranks' values. A rank may give any number
// of them, or none. The bits do not depend on the values' order, on how they are divided among
// the ranks, or on the number of ranks.
func Total[T any](ctx context.Context, c *runtime.Comm, values []T, opts ...Option) (total T, err error) {
	layout := element.Of[T]()
	how := totalOf(layout)
	call := engine.Call{Spec: engine.Spec{Op: kernel.StableSum, Type: how.accumulators, Count: 2}}
	aim(&call, schedule.Allreduce, 0, opts)
	var subtotal []byte
	if how.invalid == nil {
		subtotal = how.number.Subtotal(memory.Of(values).Base, len(values))
		call.Src = memory.Memory{Base: memory.Start(subtotal), Len: call.Count}
		call.Dst = call.Src
	}
	if err = (steps{comm: (*engine.Comm)(c), label: how.label, invalid: how.invalid}).run(ctx, &call); err == nil {
		how.number.Total(unsafe.Pointer(&total), subtotal)
	}
	return total, err
}

// totalling is what [Total] works out once for each element type.
type totalling struct {
	number       kernel.Number
	label        *engine.Label
	accumulators *element.Layout
	invalid      error
}

var totallings sync.Map // *element.Layout to *totalling

func totalOf(l *element.Layout) *totalling {
	known, ok := totallings.Load(l)
	if !ok {
		how := &totalling{number: kernel.NumberOf(l.GoType()), label: typed.Label(engine.Label{Call: "Total", Element: l})}
		var k *kernel.Kernel
		if k, how.invalid = l.Kernel(kernel.StableSum); k != nil {
			how.accumulators = element.Accumulators("StableSum of "+l.String(), k)
		}
		known, _ = totallings.LoadOrStore(l, how)
	}
	return known.(*totalling)
}

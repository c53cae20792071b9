package runtime_test

import (
	"context"
	"log"

	"github.com/tutti/tutti/collective"
	"github.com/tutti/tutti/runtime"
)

// With TUTTI_TRACE set, each step is a span around its barrier.
func ExampleSpan() {
	step := func(ctx context.Context, world *runtime.Comm) error {
		defer runtime.Span(ctx, "step")()
		return collective.Barrier(ctx, world)
	}
	if err := runtime.Run(context.Background(), step, runtime.Ranks(2)); err != nil {
		log.Fatal(err)
	}
	// Output:
}

package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

// The four rotations of the problem add up to a plate at 100 degrees throughout, so
// the centre of each is at 25. run itself compares every cell with the serial answer.
func TestAnyNumberOfRanksGivesTheSerialAnswer(t *testing.T) {
	for _, n := range []int{1, 7} {
		for _, ranks := range []int{1, 2, 3, 4, 7, 10} {
			var out strings.Builder
			ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error { return run(ctx, world, n, 1e-6, &out) })
			assert.Regexp(t, fmt.Sprintf(`^%d x %[1]d plate on %d ranks: .* centre 25.00 degrees; equals the serial answer\n$`,
				n, min(n, ranks)), out.String())
		}
	}
}

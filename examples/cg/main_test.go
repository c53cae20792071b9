package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/examples/cg/poisson"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestRanksBeyondTheRowsSitOut(t *testing.T) {
	for _, rows := range []int{1, 4} {
		for _, ranks := range []int{1, 3, 4, 7} {
			var out strings.Builder
			ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error {
				return run(ctx, world, poisson.Problem{N: rows, Tolerance: 1e-10}, &out)
			})
			assert.Regexp(t, fmt.Sprintf(`^%d x %[1]d grid on %d ranks: residual .*\n$`, rows, min(rows, ranks)), out.String())
		}
	}
}

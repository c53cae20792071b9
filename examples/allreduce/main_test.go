package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

func TestBothAlgorithmsSumBothLengths(t *testing.T) {
	for _, ranks := range []int{1, 2, 3} {
		var out strings.Builder
		ranktest.Run(t, ranks, func(ctx context.Context, world *runtime.Comm) error { return run(ctx, world, &out) })
		assert.Regexp(t, `^\d ranks.*
 +2 int32  recursive-doubling .* correct
 +2 int32  rabenseifner .* correct
 65536 int32  recursive-doubling .* correct
 65536 int32  rabenseifner .* correct
$`, out.String())
	}
}

func TestVerifyNoticesAWrongElement(t *testing.T) {
	assert.NoError(t, verify([]int32{6, 12, 18}, 3, 1))
	assert.EqualError(t, verify([]int32{6, 12, 17}, 3, 1), "element 2 is 17, not 18")
}

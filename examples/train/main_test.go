package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tutti/tutti/examples/train/network"
	"github.com/tutti/tutti/internal/ranktest"
	"github.com/tutti/tutti/runtime"
)

var small = network.Config{Width: 8, Batch: 6, Steps: 60, Bucket: 50}

func TestTheLossFalls(t *testing.T) {
	for _, sum := range []network.Sum{network.Float32, network.BFloat16} {
		var out strings.Builder
		ranktest.Run(t, 3, func(ctx context.Context, world *runtime.Comm) error { return run(ctx, world, small, sum, &out) })
		assert.Regexp(t, `^193 weights on 3 ranks: loss fell .* all ranks agree\n$`, out.String())
	}
}

func TestRanksThatDriftApartAreNoticed(t *testing.T) {
	noSum := func(context.Context, *runtime.Comm, []float32) func() error { return func() error { return nil } }
	err := ranktest.Try(t, 2, func(ctx context.Context, world *runtime.Comm) error {
		return run(ctx, world, small, noSum, io.Discard)
	})
	assert.ErrorContains(t, err, "the weights differ from rank 0's")
}
